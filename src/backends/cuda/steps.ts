// The kernels that native/cuda/modules/steps.cu runs.
import type { DeviceKernels } from "../gpu/device.js";
import { cacheRowValues, type Gate, gateNumbers, type KvCache, type Planes } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { type ComputeQueue, MAX_STEP_THREADS, WARP } from "./compute-queue.js";
import { addressOf, type RecordWriter } from "./records.js";

const STEP_KINDS = {
  copy: 0,
  quantize: 1,
  norm: 2,
  mix: 3,
  gate: 4,
  rotate: 5,
  center: 6,
  agreement: 7,
  decay: 8,
  blend: 9,
  sumRows: 10,
  convolve: 11,
  storeKeys: 12,
} as const;
/** The kinds of choices.ts. */
export const CHOOSING_KINDS = { route: 13, shortlist: 14, writeJobs: 15 } as const;

/** The numbers that a thread loads at once. */
const BATCH = 4;
/** The most threads' work that is done sooner by one block, in a chain, than by a launch of its own. */
const CHAINED_THREADS = MAX_STEP_THREADS;
const CHUNK_COLS = 128;
const BLOCK_THREADS = 256;
const BLOCKS_PER_MULTIPROCESSOR = 16;
const CONVOLVED_TOKENS = 8;

export const ceilLog2 = (n: number): number => 32 - Math.clz32(Math.max(n, 1) - 1);

/** Begins a step with work for so many threads, up to its `whole` numbers. A block has whole teams. */
export function begin(
  queue: ComputeQueue,
  kind: number,
  rows: number,
  work: number,
  teamBits = 0,
  records = 1,
): RecordWriter {
  const isSmall = work <= CHAINED_THREADS;
  const threads = Math.max(isSmall ? 1 << ceilLog2(work) : BLOCK_THREADS, 1 << teamBits, WARP);
  const mostBlocks = BLOCKS_PER_MULTIPROCESSOR * queue.context.hardware.multiprocessors;
  const blocks = isSmall ? 1 : Math.min(Math.ceil(work / threads), mostBlocks);
  if (kind !== STEP_KINDS.copy) queue.counters.dispatches++;
  return queue
    .step(blocks, threads, records)
    .whole(kind | (teamBits << 16))
    .whole(rows)
    .whole(work);
}

export function numbers(record: RecordWriter, a = 0, b = 0, c = 0, first = 0, second = 0): RecordWriter {
  return record.whole(a).whole(b).whole(c).real(first).real(second);
}

export function copyStep(queue: ComputeQueue, from: number, to: number, bytes: number): void {
  numbers(begin(queue, STEP_KINDS.copy, 1, Math.ceil(bytes / 4 / BATCH)))
    .rows(to, bytes / 4, 0)
    .rows(from, 0, 0);
}

type StepKernels = Pick<DeviceKernels, Exclude<keyof typeof STEP_KINDS, "copy">>;

export function stepKernels(queue: ComputeQueue): StepKernels {
  const eachFour = (kind: number, { rows, cols }: Tensor): RecordWriter =>
    begin(queue, kind, rows, rows * Math.ceil(cols / BATCH));
  /** A team's size depends on the width alone, and with it the order of the sums. */
  function eachRun(kind: number, { rows, cols }: Tensor, width: number): RecordWriter {
    const teamBits = ceilLog2(Math.min(Math.max(Math.ceil(width / BATCH), WARP), MAX_STEP_THREADS));
    return begin(queue, kind, rows, rows * Math.ceil(cols / width) * (1 << teamBits), teamBits);
  }

  return {
    quantize(x: Tensor, planes: Planes, out: Tensor): void {
      numbers(eachRun(STEP_KINDS.quantize, x, CHUNK_COLS), planes)
        .tensor(out)
        .tensor(x);
    },
    norm(x: Tensor, weight: Tensor, width: number, epsilon: number, out: Tensor): void {
      const record = numbers(eachRun(STEP_KINDS.norm, x, width), width, x.cols / width, 0, epsilon, 1 / width);
      record.tensor(out).tensor(x).tensor(weight);
    },
    mix(a: Tensor, aScale: number, b: Tensor, bScale: number, out: Tensor): void {
      numbers(eachFour(STEP_KINDS.mix, out), b.rows, 0, 0, aScale, bScale).tensor(out).tensor(a).tensor(b);
    },
    gate(kind: Gate, gate: Tensor, x: Tensor, out: Tensor): void {
      const [number, first, second] = gateNumbers(kind);
      const record = numbers(eachFour(STEP_KINDS.gate, out), number, 0, 0, first, second);
      record.tensor(out).tensor(gate).tensor(x);
    },
    rotate(x: Tensor, angles: Tensor, headSize: number, adjacent: boolean): void {
      const pairs = (x.rows * Math.ceil(x.cols / headSize) * angles.cols) / 2;
      numbers(begin(queue, STEP_KINDS.rotate, x.rows, pairs), headSize, Number(adjacent))
        .tensor(x)
        .tensor(angles);
    },
    center(x: Tensor, out: Tensor): void {
      numbers(eachRun(STEP_KINDS.center, x, x.cols))
        .tensor(out)
        .tensor(x);
    },
    agreement(a: Tensor, b: Tensor, out: Tensor): void {
      numbers(eachRun(STEP_KINDS.agreement, a, a.cols / out.cols))
        .tensor(out)
        .tensor(a)
        .tensor(b);
    },
    decay(x: Tensor, bias: Tensor, rate: Tensor, out: Tensor, floor = 0): void {
      numbers(begin(queue, STEP_KINDS.decay, x.rows, x.rows * x.cols), 0, 0, 0, floor)
        .tensor(out)
        .tensor(x)
        .tensor(bias)
        .tensor(rate);
    },
    blend(x: Tensor, probe: Tensor, epsilon: number, out: Tensor): void {
      numbers(eachRun(STEP_KINDS.blend, out, out.cols), 0, 0, 0, epsilon)
        .tensor(out)
        .tensor(x)
        .tensor(probe);
    },
    sumRows(x: Tensor, rows: Tensor, weights: Tensor, out: Tensor): void {
      const record = eachFour(STEP_KINDS.sumRows, out);
      numbers(record, x.rows).tensor(out).tensor(x).tensor(rows).tensor(weights);
    },
    convolve(x: Tensor, weight: Tensor, history: Tensor, out: Tensor): void {
      const tokens = Math.max(CONVOLVED_TOKENS, history.rows);
      const record = begin(queue, STEP_KINDS.convolve, x.rows, Math.ceil(x.rows / tokens) * x.cols);
      numbers(record, weight.rows, tokens).tensor(out).tensor(x).tensor(weight).tensor(history);
    },
    storeKeys(x: Tensor, cache: KvCache, position: number, at: number): void {
      numbers(begin(queue, STEP_KINDS.storeKeys, x.rows, x.rows * x.cols), cache.capacity, position, cache.valueBytes)
        .rows(addressOf(cache) + at * cache.valueBytes, x.cols / cache.heads, cacheRowValues(cache))
        .tensor(x);
    },
  };
}
