// Times the host's share of a token that is decoded on a CUDA card. The driver does nothing, so no card is needed, and
// all that remains is the engine's own work: filling inputs, writing launches, noting the routing, and sampling.
import { Command } from "commander";
import { CudaDevice } from "../src/backends/cuda/device.js";
import type { Argument, Driver, FunctionName } from "../src/backends/cuda/driver.js";
import { SHORTLIST, SHORTLIST_TOKENS } from "../src/backends/gpu/card-kernels.js";
import type { Card, Device } from "../src/backends/gpu/device.js";
import type { Span } from "../src/backends/memory.js";
import { countFrom } from "../src/cli/flags.js";
import { loadRuntime } from "../src/engine/runtime/load.js";
import { seededRandom } from "../src/engine/sampling/random.js";
import { Sampler } from "../src/engine/sampling/sampler.js";
import { openCheckpoint } from "../src/formats/open.js";
import { runScript } from "./script.js";

const CARD_BYTES = 2 ** 40;
const [WARMING_TOKENS, ROUNDS] = [1000, 5];
const SAMPLING = { temperature: 0.8, topK: 40, topP: 0.95, minP: 0, seed: 1 };
const NO_PENALTIES = { repetitionPenalty: 1, presencePenalty: 0, frequencyPenalty: 0 };

/** Every handle and address that it gives is large and new. `calls` counts what it was asked. */
function idleDriver(calls: Map<FunctionName, number>): Driver {
  let next = CARD_BYTES;
  return {
    attempt(name: FunctionName, ...args: Argument[]): number {
      calls.set(name, (calls.get(name) ?? 0) + 1);
      for (const out of args) if (Array.isArray(out)) out[0] = next += 2 ** 34;
      if (name === "cuModuleGetGlobal_v2") (args[1] as number[])[0] = 1 << 20;
      return 0;
    },
    explain: (name: FunctionName): string => name,
    view: (_: number, bytes: number): ArrayBuffer => new ArrayBuffer(bytes),
  };
}

/** What a card would send: choices spread over the experts, and the shortlist of normal logits. */
function plausibleDownloads(experts: number, vocabulary: number): { choices: Uint8Array; list: Uint8Array } {
  const random = seededRandom(1);
  const normal = (): number => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const logits = Float32Array.from({ length: vocabulary }, (): number => 3 * normal());
  const { classes, depth } = SHORTLIST;
  const tokens = Array.from({ length: classes }, (_: unknown, first: number): number[] =>
    Array.from({ length: Math.floor(vocabulary / classes) }, (_: unknown, i: number): number => first + i * classes)
      .sort((a: number, b: number): number => logits[b] - logits[a])
      .slice(0, depth),
  ).flat();
  const list = new Float32Array(2 * SHORTLIST_TOKENS);
  list.set(tokens.map((token: number): number => logits[token]));
  new Int32Array(list.buffer).set(tokens, SHORTLIST_TOKENS);
  const choices = Int32Array.from({ length: 1 << 16 }, (_: unknown, i: number): number => (i * 37) % experts);
  return { choices: new Uint8Array(choices.buffer), list: new Uint8Array(list.buffer) };
}

async function run(model: string, { tokens }: { tokens: number }): Promise<void> {
  const calls = new Map<FunctionName, number>();
  const filling: Uint8Array[] = [];
  let sent: ReturnType<typeof plausibleDownloads> | undefined;
  const facts = {
    api: "cuda",
    index: 0,
    model: "Idle",
    totalBytes: CARD_BYTES,
    unified: false,
    software: false,
  } as const;
  const card: Card = {
    ...facts,
    async open(): Promise<Device> {
      const hardware = {
        handle: 0,
        multiprocessors: 28,
        coherent: false,
        tensorCores: true,
        defersWork: false,
        launchWork: Infinity,
      };
      const device = CudaDevice.open(idleDriver(calls), card, hardware);
      const [download, wait] = [device.download.bind(device), device.wait.bind(device)];
      device.download = (from: Span, into: Uint8Array): void => {
        download(from, into);
        filling.push(into);
      };
      device.wait = async (): Promise<void> => {
        await wait();
        for (const into of filling.splice(0)) {
          if (sent) into.set(into.length === sent.list.length ? sent.list : sent.choices.subarray(0, into.length));
        }
      };
      return device;
    },
  };
  const context = WARMING_TOKENS + ROUNDS * tokens;
  const options = { heat: "off", gpu: [card], place: "all", draft: "off", context } as const;
  const runtime = await loadRuntime(openCheckpoint(model), options, {});
  const { layers, expertsPerLayer, vocabulary } = runtime.facts;
  sent = plausibleDownloads(expertsPerLayer, vocabulary);
  const [state, sampler] = [runtime.createSequence(), new Sampler({ ...SAMPLING, ...NO_PENALTIES }, [])];
  let token = 0;
  const onLogits = (logits: Float32Array, _: number, candidates?: Int32Array): void => {
    token = sampler.next(logits, candidates);
  };
  const decode = async (count: number): Promise<void> => {
    const step = { kind: "decode", state, logitsWanted: "last", topK: { k: SAMPLING.topK }, onLogits } as const;
    for (let i = 0; i < count; i++) await runtime.forward([{ ...step, tokens: [token] }]);
  };

  await decode(WARMING_TOKENS);
  console.log(
    "| µs a layer | µs of sampling | Waits | Graphs | Plain launches |\n| ---: | ---: | ---: | ---: | ---: |",
  );
  for (let round = 0; round < ROUNDS; round++) {
    calls.clear();
    const startMs = performance.now();
    const { sampling } = await runtime.profile((): Promise<void> => decode(tokens));
    const layerMs = (performance.now() - startMs - sampling) / layers;
    const counts = (["cuStreamSynchronize", "cuGraphLaunch", "cuLaunchKernel"] as const).map(
      (name) => calls.get(name) ?? 0,
    );
    const row = [1000 * layerMs, 1000 * sampling, ...counts].map((total: number): string =>
      (total / tokens).toFixed(1),
    );
    console.log(`| ${row.join(" | ")} |`);
  }
  await runtime.close();
}

const command = new Command("card-host")
  .argument("<model>")
  .option("--tokens <n>", "in each round", countFrom(1), 500)
  .parse();
await runScript((): Promise<void> => run(command.args[0], command.opts()));
