// `npm run bench`: times tierwise and its peers in turn. README.md has the method.
import { availableParallelism, cpus, totalmem } from "node:os";
import { Command } from "commander";
import { countFrom } from "../src/cli/flags.js";
import { TierwiseError } from "../src/errors.js";
import { bigMoe, sampledTierwise } from "./big-moe.js";
import { type Contender, PHASES, type Phase, type Speeds, type Workload } from "./contender.js";
import { LlamaBench } from "./llama-bench.js";
import {
  diskBytesPerSecond,
  dropFromPageCache,
  limitMemory,
  type ModelFile,
  modelFiles,
  ramBytesPerSecond,
} from "./machine.js";
import { coldStartTable, type Limits, median, phaseTable, type Rounds } from "./report.js";
import { runScript } from "./script.js";
import { tierwise } from "./tierwise.js";
import { waste } from "./waste.js";

interface Options extends Omit<Workload, "model" | "prompt"> {
  prompt?: number;
  rounds: number;
  precision: string;
  backend: string;
  flags?: string;
  peer?: string[];
  pin?: string;
  pinDecode?: string;
  waste?: string;
  bigMoe?: string;
  bigMoeFlags: string;
  memoryLimit?: number;
  cold?: boolean;
}

function contenders(workload: Workload, options: Options): Contender[] {
  const flags = ["--backend", options.backend, ...(options.flags?.match(/\S+/g) ?? [])];
  const settings = { prefill: options.pin ?? "", decode: options.pinDecode ?? options.pin ?? "" };
  const ours = options.bigMoe ? sampledTierwise : tierwise;
  return [
    ...options.precision.split(",").map((precision: string): Contender => ours(workload, precision, flags)),
    ...(options.peer ?? []).map((program: string): Contender => new LlamaBench(program, workload, settings)),
    ...(options.waste ? [waste(options.waste, workload)] : []),
    ...(options.bigMoe ? [bigMoe(options.bigMoe, workload, options.bigMoeFlags.match(/\S+/g) ?? [])] : []),
  ];
}

/** Takes turns, so that a machine whose speed drifts treats all programs alike. */
async function alternate<T>(
  all: Contender[],
  rounds: number,
  measure: (who: Contender) => T | Promise<T>,
  show: (result: T) => string,
): Promise<Rounds<T>> {
  const results: Rounds<T> = new Map();
  for (let round = 1; round <= rounds; round++) {
    for (const contender of all) {
      const result = await measure(contender);
      results.set(contender, [...(results.get(contender) ?? []), result]);
      console.error(`round ${round}  ${contender.name}: ${show(result)}`);
    }
  }
  return results;
}

/** Readings of one of the machine's limits. Where it cannot be measured, the comparison stands without it. */
class Gauge {
  private readonly readings: number[] = [];
  private failure = "";

  constructor(
    private readonly name: string,
    private readonly measure: () => number | Promise<number>,
  ) {}

  async read(): Promise<void> {
    try {
      this.readings.push(await this.measure());
    } catch (error) {
      if (!(error instanceof TierwiseError)) throw error;
      this.failure = error.message;
    }
  }

  /** Prints the readings and gives their median. */
  report(): number | undefined {
    const speed = median(this.readings);
    const gigabytes = (value: number): string => (value / 1e9).toFixed(2);
    const all = this.readings.map(gigabytes).join(", ");
    if (speed) console.log(`${this.name} read: ${gigabytes(speed)} GB/s, the median of ${all}`);
    else if (this.failure) console.log(`${this.name} read: not measured. ${this.failure}`);
    return speed;
  }
}

async function compareSpeeds(all: Contender[], workload: Workload, files: ModelFile[], rounds: number): Promise<void> {
  const show = (speeds: Speeds): string =>
    PHASES.flatMap((phase: Phase): string | [] =>
      speeds[phase] ? `${phase} ${speeds[phase].tokensPerSecond.toFixed(2)}` : [],
    ).join(", ");
  const ram = new Gauge("RAM", (): number => ramBytesPerSecond(workload.threads));
  const disk = new Gauge("Disk", (): Promise<number> => diskBytesPerSecond(files[0]));
  // On a shared machine the limits drift too, so they are read after each of our runs.
  async function measure(contender: Contender): Promise<Speeds> {
    const speeds = contender.measure();
    if (!contender.isPeer) await ram.read();
    if (PHASES.some((phase: Phase) => speeds[phase]?.diskBytesPerToken)) await disk.read();
    return speeds;
  }
  const results = await alternate(all, rounds, measure, show);
  const limits: Limits = { ram: ram.report(), disk: disk.report() };
  const { prompt, generate, depth } = workload;
  if (prompt > 0) console.log(`\nPrompt of ${prompt} at depth ${depth}\n\n${phaseTable(results, "prefill", limits)}`);
  if (generate > 0) console.log(`\nDecoding ${generate} at depth ${depth}\n\n${phaseTable(results, "decode", limits)}`);
}

async function compareColdStarts(
  all: Contender[],
  { prompt }: Workload,
  files: ModelFile[],
  rounds: number,
): Promise<void> {
  function coldSeconds(contender: Contender): number {
    dropFromPageCache(files);
    const startMs = performance.now();
    contender.firstToken();
    return (performance.now() - startMs) / 1000;
  }
  const results = await alternate(all, rounds, coldSeconds, (seconds: number): string => `${seconds.toFixed(2)} s`);
  console.log(`\nFirst token after a prompt of ${prompt}, from a cold start\n\n${coldStartTable(results)}`);
}

async function compare(model: string, options: Options): Promise<void> {
  const { cold, memoryLimit, rounds, threads } = options;
  const workload = { ...options, model, prompt: options.prompt ?? (cold ? 16 : options.bigMoe ? 0 : 512) };
  if (options.bigMoe && workload.prompt + workload.depth > 0)
    throw new TierwiseError("--big-moe times decoding alone. Drop --prompt, --depth and --cold.");
  if (cold && workload.prompt === 0) throw new TierwiseError("--cold needs a --prompt of at least 1.");
  const files = modelFiles(model);
  const all = contenders(workload, options);
  const releaseMemory = memoryLimit ? await limitMemory(memoryLimit) : undefined;
  const memory = memoryLimit ? `${memoryLimit} GiB of memory` : "no memory limit";
  console.log(`${model} on ${cpus()[0]?.model}, ${threads} threads, ${memory}, median of ${rounds}`);
  try {
    if (cold) return await compareColdStarts(all, workload, files, rounds);
    if (options.pin === undefined && options.pinDecode === undefined) {
      const modelBytes = files.reduce((sum: number, file: ModelFile): number => sum + file.bytes, 0);
      const modelFits = modelBytes < (memoryLimit ? memoryLimit * 2 ** 30 : totalmem());
      for (const contender of all) if (contender instanceof LlamaBench) contender.tune(modelFits);
    }
    await compareSpeeds(all, workload, files, rounds);
  } finally {
    releaseMemory?.();
  }
}

const append = (value: string, earlier: string[] = []): string[] => [...earlier, value];

await runScript(async (): Promise<void> => {
  await new Command("npm run bench --")
    .argument("<model>", "a local file or folder")
    .option("--prompt <tokens>", "0 skips the phase (default: 512, or 16 with --cold)", countFrom(0))
    .option("--generate <tokens>", "0 skips the phase", countFrom(0), 128)
    .option("--depth <tokens>", "tokens in the context before each phase", countFrom(0), 0)
    .option("--threads <count>", "for every program", countFrom(1), availableParallelism())
    .option("--rounds <count>", "runs of each program", countFrom(1), 3)
    .option("--memory-limit <GiB>", "leave only this much memory, page cache included", countFrom(2))
    .option("--cold", "time the first token from a cold start instead")
    .option("--precision <names>", "one or several, with commas between them", "high")
    .option("--backend <name>", "tierwise's backend", "auto")
    .option("--ram <size>", "tierwise's --ram, and WARP's --budget")
    .option("--flags <flags>", 'more flags for tierwise, such as "--chunk 1024"')
    .option("--peer <llama-bench>", "a build of llama.cpp or ik_llama.cpp; may be repeated", append)
    .option("--pin <flags>", 'run each llama-bench with these, such as "-rtr 1 -fa 1", and try no others')
    .option("--pin-decode <flags>", "the same, for decoding alone")
    .option("--waste <waste>", "WARP's program, for a .waste model")
    .option("--big-moe <bmoe-cli>", "BigMoeOnEdge's program, for a model larger than memory")
    .option("--big-moe-flags <flags>", "its cache and readers", "--cache-mb 5900 --io-threads 4")
    .action(compare)
    .parseAsync();
});
