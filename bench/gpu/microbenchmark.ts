// Times any device's kernels, its queue and its bus, and gives the figures as tables.
import type { Device } from "../../src/backends/gpu/device.js";
import type { KernelCall } from "../../src/backends/kernels.js";
import { type MatrixShape, packedBytes } from "../../src/backends/matrix.js";
import type { Region } from "../../src/backends/memory.js";
import type { Planes } from "../../src/backends/operands.js";
import { Tensor } from "../../src/backends/tensor.js";
import type { Encoding } from "../../src/quant/encoding.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { VQ3R, VQ4P, type VqCodec, vqEncoding } from "../../src/quant/vq.js";
import { rowPrinter } from "../report.js";
import { Stand } from "./stand.js";
import { HIDDEN, layerParts, products, type Workload } from "./workloads.js";

type Row = Record<string, string>;

const NOT_WEIGHTS = ["F8_E4M3", "U8", "I8", "I32", "I64"];
const WEIGHT_ENCODINGS = [
  ...Object.values(ENCODINGS).filter(({ name }: Encoding): boolean => !NOT_WEIGHTS.includes(name)),
  ...[VQ3R, VQ4P].map((codec: VqCodec): Encoding => vqEncoding(codec, (): Float32Array => new Float32Array())),
];
/** The calls of one layer of a decoded token. */
const LAYER_CALLS = 25;

const figure = (value: number): string => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
const micros = (seconds: number): string => figure(seconds * 1e6);
const gigabytes = (bytes: number, seconds: number): string => figure(bytes / seconds / 1e9);

/** The seconds of one call. NaN if the device lacks something for it, or has no room. */
async function timeCalls(stand: Stand, { calls }: Workload): Promise<number> {
  if (calls.length === 0 || stand.device.lacks(calls[0])) return Number.NaN;
  const kernels = stand.device.kernels as Record<string, (...args: KernelCall["args"]) => void>;
  return stand.time((turn: number): void => {
    const { kernel, args } = calls[turn % calls.length];
    kernels[kernel](...args);
  });
}

/** Bytes read plus bytes written in a second, by a kernel that copies one region of the pool to another. */
async function copyBandwidth(stand: Stand): Promise<number> {
  const [cols, { pool, device }] = [4096, stand];
  const whole = pool.map((region: Region): Tensor => new Tensor(region, 0, region.bytes / cols / 4, cols));
  const row = stand.input(1, cols);
  const copy = (turn: number): void => void device.kernels.mix?.(whole[turn % 3], 1, row, 0, whole[(turn + 2) % 3]);
  return (2 * pool[0].bytes) / (await stand.time(copy, 0.1));
}

async function productRow(stand: Stand, encoding: Encoding, copyBytesPerSecond: number): Promise<Row | undefined> {
  const usual: MatrixShape = { encoding, rows: 8192 / stand.shrink, cols: HIDDEN };
  const one = await timeCalls(stand, products(stand, [usual], 1));
  if (Number.isNaN(one)) return undefined;
  const batchRows = 512 / stand.shrink;
  const tallRows = (0.95 * stand.pool[0].bytes * usual.rows) / packedBytes(usual) / Math.sqrt(stand.shrink);
  const tall = { ...usual, rows: 64 * Math.floor(tallRows / 64) };
  const tallSeconds = await timeCalls(stand, products(stand, [tall], 1));
  const few = await timeCalls(stand, products(stand, [usual], 4));
  const batch = await timeCalls(stand, products(stand, [usual], batchRows));
  return {
    Encoding: encoding.name,
    "Tall, GB/s": gigabytes(packedBytes(tall), tallSeconds),
    "Of copy": `${((100 * packedBytes(tall)) / tallSeconds / copyBytesPerSecond).toFixed(0)} %`,
    [`${usual.rows} x ${HIDDEN}, GB/s`]: gigabytes(packedBytes(usual), one),
    "1 row, µs": micros(one),
    "4 rows, µs": micros(few),
    [`${batchRows} rows, µs`]: micros(batch),
    "TFLOP/s": figure((2 * batchRows * usual.rows * usual.cols) / batch / 1e12),
    "Against one at a time": `${figure((batchRows * one) / batch)}x`,
  };
}

/** What the host pays for a call and for a wait, and what the bus carries. Each gives its figure with the unit. */
function queueCosts(stand: Stand): Record<string, () => Promise<string>> {
  const { device } = stand;
  const [x, sink] = [stand.input(1, HIDDEN), stand.tensor(4096 / stand.shrink, 1024)];
  const [small, large] = [new Uint8Array(64), new Uint8Array(sink.rows * sink.cols * 4)];
  const call = (): unknown => device.kernels.mix?.(x, 1, x, 0, x);
  const roundTrip = (calls: number) => (): Promise<void> => {
    device.upload(small, x);
    for (let i = 0; i < calls; i++) call();
    device.download(x, small);
    device.flush();
    return device.wait();
  };
  async function issuing(): Promise<string> {
    let leastMs = Number.POSITIVE_INFINITY;
    await stand.time((): Promise<void> => {
      const began = performance.now();
      for (let i = 0; i < LAYER_CALLS; i++) call();
      device.flush();
      leastMs = Math.min(leastMs, performance.now() - began);
      return device.wait();
    }, 0.1);
    return `${micros(leastMs / 1000 / LAYER_CALLS)} µs`;
  }
  const timed = (step: () => Promise<void>) => async () => `${micros(await stand.time(step, 0.1))} µs`;
  const bus = (step: () => void) => async () => `${gigabytes(large.length, await stand.time(step, 0.05))} GB/s`;
  return {
    "host: issuing a call, with its share of a flush": issuing,
    "host: upload, 1 call, download and wait": timed(roundTrip(1)),
    [`host: upload, ${LAYER_CALLS} calls, download and wait`]: timed(roundTrip(LAYER_CALLS)),
    "bus: upload": bus((): void => device.upload(large, sink)),
    "bus: stage": bus((): void => {
      device.stage(large, sink);
      device.join();
    }),
    "bus: download": bus((): void => device.download(sink, large)),
  };
}

/** Prints the figures whose names match `only`. A product's name is `multiply` and its encoding. */
export async function microbenchmark(
  device: Device,
  planes: Planes,
  only: RegExp,
  print: (text: string) => void,
): Promise<void> {
  const stand = new Stand(device, planes);
  async function printTable<T>(named: Record<string, T>, measure: (name: string, item: T) => Promise<Row | undefined>) {
    const printRow = rowPrinter(print);
    let hasRows = false;
    for (const [name, item] of Object.entries(named)) {
      const row = only.test(name) ? await measure(name, item) : undefined;
      if (row) printRow(row);
      hasRows ||= row !== undefined;
    }
    if (hasRows) print("");
  }
  try {
    const encodings = Object.fromEntries(WEIGHT_ENCODINGS.map((encoding) => [`multiply ${encoding.name}`, encoding]));
    const copy = await copyBandwidth(stand);
    print(`Copy bandwidth: ${gigabytes(copy, 1)} GB/s, read plus written by a kernel\n`);
    await printTable(encodings, (_: string, encoding: Encoding) => productRow(stand, encoding, copy));
    await printTable(layerParts(stand), async (name: string, make: () => Workload): Promise<Row | undefined> => {
      const workload = make();
      const seconds = await timeCalls(stand, workload);
      return Number.isNaN(seconds)
        ? undefined
        : { Part: name, µs: micros(seconds), "GB/s": gigabytes(workload.bytes, seconds) };
    });
    await printTable(queueCosts(stand), async (name, measure) => ({ Queue: name, Cost: await measure() }));
  } finally {
    stand.close();
  }
}
