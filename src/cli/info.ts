import { cpus } from "node:os";
import { bestBackendName, listBackends } from "../backends/select.js";
import { describeModel } from "../engine/runtime.js";
import type { ModelFacts } from "../engine/runtime-types.js";
import { formatBytes } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { locateModel } from "../library/locate.js";
import { cpuCores } from "../platform/cores.js";
import { homeFolder } from "../platform/home.js";
import { memoryLimits } from "../platform/memory.js";
import type { OutputFlags } from "./flags.js";
import { formatCount, printJson, printRows, type Row } from "./output.js";
import { showProgress } from "./progress.js";

type ModelInfo = ModelFacts & Pick<Checkpoint, "name" | "path" | "fingerprint"> & { format: string };

async function describe(model: string): Promise<ModelInfo> {
  const checkpoint = await locateModel(model, { onProgress: showProgress });
  const { name, path, format, fingerprint, checksums } = checkpoint;
  return { name, path, format: checksums ? "packed" : format, fingerprint, ...describeModel(checkpoint) };
}

function modelRows(model: ModelInfo): Row[] {
  const encodings = Object.entries(model.encodings).sort(([, a], [, b]) => b - a);
  return [
    ["Model", `${model.name} (${model.format})`],
    ["Path", model.path],
    ["Architecture", model.architecture],
    [
      "Parameters",
      new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format(model.parameters),
    ],
    ["Layers", `${model.layers}, of width ${model.hidden}`],
    ["Experts", model.expertsPerLayer > 0 && `${model.expertsPerLayer} a layer; a token uses ${model.expertsPerToken}`],
    ["Vocabulary", model.vocabulary],
    ["Longest context", model.maxContext],
    ["Weights", encodings.map(([name, bytes]) => `${formatBytes(bytes)} ${name}`).join(", ")],
  ];
}

export async function info(model: string | undefined, flags: OutputFlags): Promise<void> {
  const facts = model === undefined ? undefined : await describe(model);
  const machine = {
    backend: bestBackendName(),
    backends: listBackends(),
    cpu: cpus()[0]?.model.trim() ?? process.arch,
    threads: cpuCores().threads,
    memory: memoryLimits(),
    home: homeFolder(),
  };

  if (flags.json) return printJson({ ...machine, ...facts });
  const { totalBytes, availableBytes } = machine.memory;
  printRows([
    ["CPU", `${machine.cpu}, ${formatCount(machine.threads, "thread")}`],
    ["Memory", `${formatBytes(availableBytes)} available, of ${formatBytes(totalBytes)}`],
    ["Backend", machine.backend],
    ...machine.backends.map(
      ({ name, usable, reason }): Row => [`  ${name}`, usable ? "usable" : `unusable: ${reason}`],
    ),
    ["Home folder", machine.home],
    ...(facts ? modelRows(facts) : []),
  ]);
}
