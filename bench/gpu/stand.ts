import { codebooksShape } from "../../src/backends/codebooks.js";
import type { Device } from "../../src/backends/gpu/device.js";
import { type Matrix, type MatrixShape, packedBytes, placeMatrix, takesPlanes } from "../../src/backends/matrix.js";
import { advance, Region, roundUp, type Span } from "../../src/backends/memory.js";
import { type Operand, type Planes, quantizedWords } from "../../src/backends/operands.js";
import { Tensor } from "../../src/backends/tensor.js";
import { isVq } from "../../src/quant/vq.js";
import { Noise } from "../noise.js";

const MIB = 2 ** 20;
const REGION_BYTES = 128 * MIB;
/** Three times the largest cache of any card. */
const POOL_REGIONS = 3;
/** Without its second bit, no byte can make a weight of any encoding infinite or NaN. */
const FINITE_BYTES = 0xbfbfbfbf;

/** A device with a pool of noise, which serves as weights of any encoding, and an arena for activations. */
export class Stand {
  /** A CPU that emulates a card gets a sixteenth of each large size. */
  readonly shrink: number;
  readonly pool: Region[];
  private readonly arena: Region;
  private arenaBytes = 0;

  constructor(
    readonly device: Device,
    readonly planes: Planes,
  ) {
    this.shrink = device.card.software ? 16 : 1;
    const bytes = Math.floor(Math.min(REGION_BYTES, device.maxRegionBytes, device.freeBytes / 5) / MIB) * MIB;
    const noise = new Noise();
    const words = Uint32Array.from({ length: MIB / 4 }, (): number => noise.uint32() & FINITE_BYTES);
    const floats = Float32Array.from(words, (word: number): number => (word / 2 ** 32 - 0.4) / 8);
    const filled = (size: number, tile: ArrayBuffer): Region => {
      const region = new Region(size).allocate(device);
      for (let offset = 0; offset < size; offset += MIB) device.upload(new Uint8Array(tile), { region, offset });
      return region;
    };
    this.arena = filled(bytes, floats.buffer);
    const poolBytes = device.card.software ? Math.min(bytes, 16 * MIB) : bytes;
    this.pool = Array.from({ length: POOL_REGIONS }, (): Region => filled(poolBytes, words.buffer));
  }

  /** Places of this size throughout the pool. Work that goes through them in turn finds nothing in a cache. */
  places(bytes: number): Span[] {
    const step = roundUp(bytes, 256);
    return this.pool.flatMap((region: Region): Span[] =>
      Array.from({ length: Math.floor(region.bytes / step) }, (_: unknown, i: number) => ({
        region,
        offset: i * step,
      })),
    );
  }

  /** Sets of matrices of these shapes. */
  matrices(shapes: readonly MatrixShape[]): Matrix[][] {
    const layout = new Region();
    const offsets = shapes.map((shape: MatrixShape): number => layout.reserve(packedBytes(shape)).offset);
    return this.places(layout.bytes).map((span: Span): Matrix[] =>
      shapes.map((shape: MatrixShape, i: number): Matrix => placeMatrix(shape, advance(span, offsets[i]))),
    );
  }

  /** It holds noise, or the results of earlier work. The arena is used round and round. */
  tensor(rows: number, cols: number): Tensor {
    const bytes = roundUp(rows * cols * 4, 256);
    if (this.arenaBytes + bytes > this.arena.bytes) this.arenaBytes = 0;
    this.arenaBytes += bytes;
    return new Tensor(this.arena, this.arenaBytes - bytes, rows, cols);
  }

  /** Small finite numbers, whatever was there before. */
  input(rows: number, cols: number): Tensor {
    const x = this.tensor(rows, cols);
    const values = new Float32Array(rows * cols).map((_: number, i: number): number => (((i * 37) % 101) - 50) / 1000);
    this.device.upload(new Uint8Array(values.buffer), x);
    return x;
  }

  indices(count: number, indexAt: (i: number) => number): Tensor {
    const x = this.tensor(1, count);
    this.device.upload(new Uint8Array(Int32Array.from({ length: count }, (_, i) => indexAt(i)).buffer), x);
    return x;
  }

  operand(rows: number, shape: MatrixShape): Operand {
    const [values, { planes }] = [this.input(rows, shape.cols), this];
    if (isVq(shape)) {
      const { codec } = shape.encoding;
      return { values, planes, codebooks: { codec, entries: this.input(...codebooksShape(codec)) } };
    }
    if (planes === 0 || !takesPlanes(shape)) return { values, planes: 0 };
    const quantized = this.tensor(rows, quantizedWords(shape.cols, planes));
    this.device.kernels.quantize?.(values, planes, quantized);
    return { values, planes, quantized };
  }

  /** The seconds that a step takes when many are queued, which is the card's time or the host's, whichever is more. */
  async time(step: (turn: number) => void | Promise<void>, spanSeconds = 0.015): Promise<number> {
    let turn = 0;
    const run = async (count: number): Promise<number> => {
      const began = performance.now();
      for (let i = 0; i < count; i++) {
        const pending = step(turn++);
        if (pending) await pending;
      }
      await this.device.wait();
      return (performance.now() - began) / 1000;
    };
    await run(1);
    let [count, seconds] = [1, await run(1)];
    while (seconds < spanSeconds) {
      count = Math.ceil(count * Math.min(16, (1.3 * spanSeconds) / seconds));
      seconds = await run(count);
    }
    return (seconds > 10 * spanSeconds ? seconds : Math.min(seconds, await run(count))) / count;
  }

  close(): void {
    for (const region of [this.arena, ...this.pool]) region.free();
  }
}
