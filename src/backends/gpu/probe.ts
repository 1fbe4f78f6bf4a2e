import type { Backend } from "../backend.js";
import { type Matrix, type MatrixShape, PANEL_ROWS, packedBytes, packedRowBytes, placeMatrix } from "../matrix.js";
import { bytesAt, Region, roundUp } from "../memory.js";
import type { Planes } from "../operands.js";
import type { WritingKernels } from "../ops.js";
import { Ops } from "../ops.js";
import type { CardLink } from "./link.js";

const MATRIX_BYTES = 4 << 20;
/** Enough to get past the caches of most processors and cards. */
export const PROBE_BYTES = 128 << 20;
const BATCH_ROWS = 32;
const CALLS = 64;
const ROUNDS = 3;
/** A slow card is given less to do, so that finding it slow takes no longer than this a round. */
const ROUND_SECONDS = 0.03;
/** As a scale or as a weight, this byte makes an ordinary number in every encoding. */
const FILLER = 0x3c;

export interface Speeds {
  /** Of weights, for one token, and for each token of a batch. */
  readonly bytesPerSecond: number;
  readonly batchBytesPerSecond: number;
}

export interface CardSpeeds extends Speeds {
  readonly callSeconds: number;
  readonly waitSeconds: number;
  readonly busBytesPerSecond: number;
}

/** The product to time: one of the model's own encodings and widths, on about this many bytes of weights. */
export interface Trial {
  readonly shape: MatrixShape;
  readonly planes: Planes;
  readonly bytes: number;
}

/** The best of a few rounds, after one that warms up. */
async function seconds(work: () => unknown): Promise<number> {
  let best = Infinity;
  for (let round = 0; round <= ROUNDS; round++) {
    const began = performance.now();
    await work();
    if (round > 0) best = Math.min(best, (performance.now() - began) / 1000);
    if (round > 0 && best > ROUND_SECONDS) break;
  }
  return best;
}

class Bench {
  readonly weights = new Region();
  readonly arena: Region;
  readonly matrices: Matrix[];
  readonly matrixBytes: number;

  constructor(private readonly trial: Trial) {
    const { shape, bytes } = trial;
    const rows = roundUp(Math.min(bytes, MATRIX_BYTES) / packedRowBytes(shape), PANEL_ROWS);
    const own = { ...shape, rows };
    this.matrixBytes = packedBytes(own);
    const length = Math.max(1, Math.floor(bytes / this.matrixBytes));
    this.matrices = Array.from({ length }, (): Matrix => placeMatrix(own, this.weights.reserve(this.matrixBytes)));
    this.arena = new Region(4 * (BATCH_ROWS * (3 * shape.cols + 256) + (BATCH_ROWS + length) * (rows + 16)));
  }

  /** `done` waits for what `ops` was given, and takes `idleSeconds` when that is nothing. */
  async measure(ops: Ops<WritingKernels>, done: () => unknown, idleSeconds: number): Promise<Speeds> {
    const x = ops.upload(
      new Float32Array(BATCH_ROWS * this.trial.shape.cols).map((_, i) => Math.sin(i)),
      this.trial.shape.cols,
    );
    const mark = ops.mark();
    const rate = async (rows: number, count: number): Promise<number> => {
      const taken = await seconds((): unknown => {
        ops.rewind(mark);
        ops.project(x.sliceRows(0, rows), ...this.matrices.slice(0, count));
        return done();
      });
      return (rows * count * this.matrixBytes) / Math.max(taken - idleSeconds, taken / 8);
    };
    const affordable = Math.ceil(((await rate(1, 1)) * ROUND_SECONDS) / this.matrixBytes);
    const count = Math.min(affordable, this.matrices.length);
    return { bytesPerSecond: await rate(1, count), batchBytesPerSecond: await rate(BATCH_ROWS, 1) };
  }

  free(): void {
    this.weights.free();
    this.arena.free();
  }
}

export async function probeHost(cpu: Backend, trial: Trial): Promise<Speeds> {
  const bench = new Bench(trial);
  try {
    bytesAt({ region: bench.weights.allocate(cpu), offset: 0 }, bench.weights.bytes).fill(FILLER);
    return await bench.measure(new Ops(cpu.kernels, bench.arena.allocate(cpu), trial.planes), (): void => {}, 0);
  } finally {
    bench.free();
  }
}

export async function probeCard(link: CardLink, trial: Trial): Promise<CardSpeeds> {
  const { device } = link;
  const bench = new Bench({ ...trial, bytes: Math.min(trial.bytes, device.maxRegionBytes) });
  try {
    bench.weights.allocate(device);
    const ops = new Ops(link.kernels, bench.arena.allocate(device), trial.planes);
    const filler = new Uint8Array(bench.matrixBytes).fill(FILLER);
    for (const matrix of bench.matrices) await link.stage(filler, matrix);
    const busSeconds = await seconds(async (): Promise<void> => {
      await link.stage(filler, bench.matrices[0]);
      return link.finish();
    });
    const small = ops.tensor(1, 16);
    const afterCalls = (calls: number): Promise<void> => {
      for (let i = 0; i < calls; i++) ops.add(small, small);
      link.download(small, new Uint8Array(4));
      return link.wait();
    };
    const waitSeconds = await seconds(() => afterCalls(1));
    const callSeconds = Math.max((await seconds(() => afterCalls(1 + CALLS))) - waitSeconds, 0) / CALLS;
    const speeds = await bench.measure(ops, () => afterCalls(0), waitSeconds);
    return { ...speeds, callSeconds, waitSeconds, busBytesPerSecond: filler.length / busSeconds };
  } finally {
    bench.free();
  }
}
