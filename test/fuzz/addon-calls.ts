// Sound calls of every job, taken down as the kernel suite's cases make them.
import { storedBytes } from "../../src/backends/matrix.js";
import { loadAddon, REGION_SPACING } from "../../src/backends/native/addon.js";
import { Call } from "../../src/backends/native/call.js";
import { NativeBackend } from "../../src/backends/native/index.js";
import { Screen } from "../../src/backends/screen.js";
import { Tensor } from "../../src/backends/tensor.js";
import { ENCODERS } from "../../src/quant/encoders.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { BF16 } from "../../src/quant/plain.js";
import { FP8_32 } from "../../src/quant/scaled.js";
import { attendOnce, SITUATIONS } from "../backends/cases/attention.js";
import { expertsOnce, ROUTING_CASES } from "../backends/cases/experts.js";
import { CODECS, someProducts } from "../backends/cases/lookups.js";
import { POOLING_CASES } from "../backends/cases/pooling.js";
import { columnsFor, product } from "../backends/cases/products.js";
import { convolveOnce, deltaRuleOnce } from "../backends/cases/recurrence.js";
import { ROWWISE_CASES } from "../backends/cases/rowwise.js";
import { selectOnce } from "../backends/cases/selection.js";
import { WEIGHT_ENCODINGS, Workbench } from "../backends/workbench.js";

export const addon = loadAddon();
if (addon instanceof Error) throw addon;
const { list } = new Call(addon);

export function call(name, numbers, ...more) {
  list.set(numbers);
  return addon[name](numbers.length, ...more);
}

/** A copy in a region of exactly its size, so that a sanitiser sees a step of one byte beyond it. */
export function regionOf(content) {
  const handle = call("allocate", [content.length, 0]);
  const bytes = new Uint8Array(call("view", [handle]));
  bytes.set(content);
  return { handle, address: handle * REGION_SPACING, bytes };
}

function otherJobs(bench) {
  const { kernels } = bench;
  const matrix = bench.matrix(BF16, bench.size(40), 64);
  const encoder = bench.pick(ENCODERS.q4, ENCODERS.q8);
  kernels.encode(matrix, encoder, bench.scratch(storedBytes({ ...matrix, encoding: encoder.encoding })));
  kernels.packColumns(bench.reserve(matrix.rows * 128), matrix.rows * 2, 2, matrix);
  const grid = { valueBytes: 4, blockRows: 8, blockCols: 32, matrixRows: 20, firstRow: 0, rowStep: 1 };
  kernels.pack(bench.reserve(20 * 64), 64, bench.matrix(FP8_32, 20, 64), { ...grid, ...bench.reserve(24) });
  const search = { books: bench.input(64, 8), stages: 2, indexBits: 5, beam: 3 };
  kernels.searchCodebooks(Tensor.at(bench.reserve(5 * 32), 5, 8), search, bench.output(1, 5));
  kernels.checksum(bench.reserve(300), 300);
  bench.backend.scan(bench.reserve(1 << 16), 1 << 16);
}

function screenJobs(bench) {
  const matrix = bench.matrix(ENCODINGS.Q8_0, 100, 64);
  const own = new Screen(matrix, 2);
  // The screen's memory moves into the workbench, where each part is a block of its own.
  const moved = ({ rows, cols }) => Tensor.at(bench.scratch(4 * rows * cols), rows, cols);
  const screen = { matrix, spans: own.spans.map((span) => (span.cols ? moved(span) : bench.scratch(100 * 64))) };
  for (const [name, part] of Object.entries(own)) if (part instanceof Tensor) screen[name] = moved(part);
  for (const zeroed of [screen.reference, screen.referenceLogits, screen.inputSum, screen.hints])
    zeroed.floats(0).fill(0);
  const head = { matrix, input: bench.operand(bench.input(2, 64), 2), out: bench.output(2, 100) };
  const { screening } = bench.backend;
  screening.build(screen, 0, 7);
  screening.estimate(screen, head);
  screening.refine(screen, head, 1, 5, bench.pick(screen.hints, undefined));
}

const CASES = [
  ...[...WEIGHT_ENCODINGS, FP8_32].map((encoding) => (bench) => {
    const matrix = bench.matrix(encoding, bench.size(40), columnsFor(bench, encoding, 300));
    bench.kernels.multiply([1, bench.size(9)].map((tokens) => product(bench, matrix, tokens, bench.int(0, 2))));
  }),
  ...CODECS.map((codec, i) => someProducts(codec, i % 3)),
  ...Object.values(ROWWISE_CASES),
  ...Object.values(POOLING_CASES),
  ...Object.values(SITUATIONS).map((situation, i) => attendOnce(situation, i % 2 ? 2 : 4)),
  ...Object.values(ROUTING_CASES),
  expertsOnce(BF16, 0),
  expertsOnce(ENCODINGS.Q4_0, 2),
  selectOnce(() => ({ behind: 300, keySize: 8 })),
  convolveOnce(),
  deltaRuleOnce(true),
  deltaRuleOnce(false),
  otherJobs,
  screenJobs,
];

class Recorder extends Workbench {
  reserve(bytes) {
    const span = super.reserve(bytes);
    this.blocks.push({ offset: span.offset, bytes });
    return span;
  }
}

/**
 * By job: its calls. Each has its arguments, and for those that are addresses, the block's content and the offset in it.
 * They get their regions only when they are used, since the addon has too few for all at once.
 */
export function soundCalls(set, threads) {
  const calls = {};
  let bench: Recorder | undefined;
  const takeDown = (name, numbers) => {
    const blocks = numbers.flatMap((number, index) => {
      const at = number - bench.region.base;
      const block = bench.blocks.findLast(({ offset }) => offset <= at);
      if (!block) return [];
      const content = bench.region.views.bytes.slice(block.offset, block.offset + block.bytes);
      return { index, content, offset: at - block.offset };
    });
    // The kernels of a pass share one export, and are listed apart so that each gets its share of inputs.
    const key = name === "run_job" ? `${name} ${numbers[1]}` : name;
    calls[key] ??= [];
    calls[key].push({ name, numbers, blocks });
  };
  const listen = (name) => (count) => {
    const numbers = [...list.subarray(0, count)];
    if (bench?.blocks && name !== "view" && name !== "pass_jobs") takeDown(name, numbers);
    return call(name, numbers);
  };
  const listener = Object.fromEntries(Object.keys(addon).map((name) => [name, listen(name)]));
  const start = () => new NativeBackend({ ...listener, argument_list: addon.argument_list }, set, threads, threads);
  bench = new Recorder({ name: set.name, start }, threads, 16 << 20);
  for (const seed of [1, 2]) {
    for (const [i, kernelCase] of CASES.entries()) {
      bench.blocks = [];
      bench.begin(seed * 1000 + i);
      kernelCase(bench);
    }
  }
  return calls;
}
