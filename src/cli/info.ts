import { cpus } from "node:os";
import { type Card, cardName, GPU_APIS, type GpuApi } from "../backends/gpu/device.js";
import { TESTED_ON } from "../backends/gpu/record.js";
import { API_NAMES, listCards } from "../backends/gpu/select.js";
import { bestBackendName, listBackends } from "../backends/select.js";
import type { ModelFacts } from "../engine/planning/facts.js";
import { describeModel } from "../engine/runtime/load.js";
import { formatBytes } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { type Inspected, inspectModel } from "../library/inspect.js";
import { cpuCores } from "../platform/cores.js";
import { homeFolder } from "../platform/home.js";
import { memoryLimits } from "../platform/memory.js";
import type { OutputFlags } from "./flags.js";
import { formatCount, printJson, printRows, type Row } from "./output.js";
import { showNotice } from "./progress.js";

interface ModelInfo extends ModelFacts, Pick<Checkpoint, "name" | "path"> {
  format: string;
  /** It comes from the weights, so a model that is still on the hub has none. */
  fingerprint: string | null;
  downloadBytes: number;
}

function describe({ checkpoint, download }: Inspected): ModelInfo {
  const { name, format, checksums } = checkpoint;
  return {
    name,
    path: (download ?? checkpoint).path,
    format: checksums ? "packed" : format,
    fingerprint: download ? null : checkpoint.fingerprint,
    downloadBytes: download?.bytes ?? 0,
    ...describeModel(checkpoint),
  };
}

interface GpuInfo {
  api: GpuApi;
  tested: string;
  cards: (Omit<Card, "open"> & { name: string })[];
  /** Why there are none. */
  reason?: string;
}

async function describeGpus(api: GpuApi): Promise<GpuInfo> {
  const found = await listCards(api, false);
  const tested = TESTED_ON[api];
  if (typeof found === "string") return { api, tested, cards: [], reason: found };
  const cards = found.map((card: Card) => {
    const { index, model, busId, totalBytes, unified, software } = card;
    return { api, index, name: cardName(card), model, busId, totalBytes, unified, software };
  });
  return { api, tested, cards };
}

function gpuRows({ api, tested, cards, reason }: GpuInfo): Row[] {
  const kind = ({ software, unified }: GpuInfo["cards"][number]): string =>
    software ? ", a software adapter" : unified ? ", shared with the CPU" : "";
  return [
    [API_NAMES[api], `this backend ${tested}`],
    ["  no card", reason],
    ...cards.map(
      (card): Row => [`  ${api}:${card.index}`, `${card.name}, ${formatBytes(card.totalBytes)}${kind(card)}`],
    ),
  ];
}

function modelRows(model: ModelInfo): Row[] {
  const encodings = Object.entries(model.encodings).sort(([, a], [, b]) => b - a);
  return [
    ["Model", `${model.name} (${model.format})`],
    model.downloadBytes > 0 ? ["Download", formatBytes(model.downloadBytes)] : ["Path", model.path],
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
  const facts =
    model === undefined ? undefined : await inspectModel(model, "tensors", { onNotice: showNotice }, describe);
  const machine = {
    backend: bestBackendName(),
    backends: listBackends(),
    gpus: await Promise.all(GPU_APIS.map(describeGpus)),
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
    ...machine.gpus.flatMap(gpuRows),
    ["Home folder", machine.home],
    ...(facts ? modelRows(facts) : []),
  ]);
}
