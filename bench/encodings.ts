// Times products with every encoding: one token on weights far larger than the caches, and a prompt on one matrix.
import { Command } from "commander";
import type { Backend } from "../src/backends/backend.js";
import { type Matrix, packedBytes, placeMatrix, storedBytes, storedRowBytes } from "../src/backends/matrix.js";
import { Region } from "../src/backends/memory.js";
import type { Planes } from "../src/backends/operands.js";
import { Ops } from "../src/backends/ops.js";
import { chooseBackend } from "../src/backends/select.js";
import { countFrom } from "../src/cli/flags.js";
import { ARITHMETIC } from "../src/engine/planning/host-plan.js";
import { PRECISIONS } from "../src/engine/planning/options.js";
import { TierwiseError } from "../src/errors.js";
import { cpuCores } from "../src/platform/cores.js";
import type { Encoding } from "../src/quant/encoding.js";
import { ENCODINGS } from "../src/quant/encodings.js";
import { Noise } from "./noise.js";
import { runScript } from "./script.js";

interface Options {
  backend: string;
  precision: (typeof PRECISIONS)[number];
  threads: number;
  rounds: number;
}

const [ROWS, COLS, PROMPT_TOKENS] = [4096, 2048, 512];
const WEIGHT_BYTES = 512 << 20;
const ARENA_BYTES = 32 << 20;
const WEIGHT_ENCODINGS = Object.values(ENCODINGS).filter(
  ({ name, blockValues }: Encoding): boolean => blockValues > 1 || /^B?F\d+$/.test(name),
);

function bestSeconds(rounds: number, work: () => void): number {
  const once = (): number => {
    const start = performance.now();
    work();
    return (performance.now() - start) / 1000;
  };
  return Math.min(...Array.from({ length: rounds }, once));
}

/** The weights are random bytes. No kernel branches on a weight, so their values do not change the time. */
class Bench {
  private readonly stored: Region;
  private readonly weights: Region;
  private readonly arena: Region;
  private readonly input: Float32Array;

  constructor(
    private readonly backend: Backend,
    private readonly planes: Planes,
    private readonly rounds: number,
  ) {
    const noise = new Noise();
    this.stored = new Region(ROWS * COLS * 4).allocate(backend);
    this.weights = new Region(WEIGHT_BYTES).allocate(backend);
    this.arena = new Region(ARENA_BYTES).allocate(backend);
    this.stored.views.ints.set(this.stored.views.ints.map((): number => noise.uint32()));
    this.input = new Float32Array(PROMPT_TOKENS * COLS).map((): number => noise.normal());
  }

  /** GB/s and G weights/s for one token, G weights/s for the prompt, and GB/s of packing. */
  measure(encoding: Encoding): number[] {
    const { kernels } = this.backend;
    const shape = { encoding, rows: ROWS, cols: COLS };
    const matrices = Array.from({ length: Math.floor(WEIGHT_BYTES / packedBytes(shape)) }, (_, i: number): Matrix => {
      return placeMatrix(shape, { region: this.weights, offset: i * packedBytes(shape) });
    });
    const packing = bestSeconds(1, (): void => {
      for (const matrix of matrices) kernels.pack({ region: this.stored, offset: 0 }, storedRowBytes(shape), matrix);
    });
    const decoding = this.timeProducts(1, matrices);
    const prompt = this.timeProducts(PROMPT_TOKENS, matrices.slice(0, 1));
    const [bytes, weights] = [matrices.length * storedBytes(shape), ROWS * COLS];
    const rates = [bytes / decoding, (matrices.length * weights) / decoding, (PROMPT_TOKENS * weights) / prompt];
    return [...rates, bytes / packing].map((rate: number): number => rate / 1e9);
  }

  private timeProducts(tokens: number, matrices: readonly Matrix[]): number {
    const ops = new Ops(this.backend.kernels, this.arena, this.planes);
    const x = ops.upload(this.input.subarray(0, tokens * COLS), COLS);
    const mark = ops.mark();
    return bestSeconds(this.rounds, (): void => {
      for (const matrix of matrices) {
        ops.linear(x, matrix);
        ops.rewind(mark);
      }
    });
  }
}

function named<T>(name: string, choices: readonly T[], nameOf: (choice: T) => string): T {
  const choice = choices.find((candidate: T): boolean => nameOf(candidate) === name);
  if (choice === undefined) throw new TierwiseError(`${name} is not one of ${choices.map(nameOf).join(", ")}.`);
  return choice;
}

function run(names: string[], { backend: wanted, precision, threads, rounds }: Options): void {
  const encodings = names.map((name: string): Encoding => named(name, WEIGHT_ENCODINGS, (encoding) => encoding.name));
  const { planes } = ARITHMETIC[named(precision, PRECISIONS, String)];
  const backend = chooseBackend(wanted).start(threads, threads);
  const bench = new Bench(backend, planes, rounds);
  // The first use of the memory also maps it.
  bench.measure(ENCODINGS.Q8_0);
  console.log(`${backend.name}, ${threads} threads, precision ${precision}, best of ${rounds}\n`);
  console.log(
    `| Encoding | 1 token, GB/s | 1 token, G weights/s | ${PROMPT_TOKENS} tokens, G weights/s | Packing, GB/s |`,
  );
  console.log("| --- | ---: | ---: | ---: | ---: |");
  for (const encoding of encodings.length > 0 ? encodings : WEIGHT_ENCODINGS) {
    const figures = bench.measure(encoding).map((figure: number): string => figure.toFixed(figure < 100 ? 1 : 0));
    console.log(`| ${[encoding.name, ...figures].join(" | ")} |`);
  }
  backend.close();
}

await runScript((): void => {
  new Command("encodings")
    .argument("[encodings...]", "such as Q4_K or IQ2_XXS (default: all)")
    .option("--backend <name>", "", "auto")
    .option("--precision <name>", PRECISIONS.join(", "), "high")
    .option("--threads <count>", "", countFrom(1), cpuCores().threads)
    .option("--rounds <count>", "", countFrom(1), 5)
    .action(run)
    .parse();
});
