import { decode, type Encoding } from "../src/quant/encoding.js";
import { ENCODINGS, ggmlEncoding } from "../src/quant/encodings.js";
import type { TensorSource } from "./gguf-writer.js";
import { Noise } from "./noise.js";

export interface NoiseBlocks {
  weights: number;
  bytes: number;
  /** Turns a block of random bytes into zero-mean weights with the given deviation. */
  scale(block: Buffer, deviation: number, noise: Noise): void;
}

/** An encoding that a GGUF can hold, with its number there. */
export interface BlockType extends NoiseBlocks {
  id: number;
}

/** The float16 bits of a positive number. */
function half(x: number): number {
  const exponent = Math.max(Math.floor(Math.log2(x)), -14);
  return ((exponent + 14) << 10) + Math.round(x * 2 ** (10 - exponent));
}

export const Q4_K: BlockType = {
  id: 12,
  weights: 256,
  bytes: 144,
  scale(block: Buffer, deviation: number, noise: Noise): void {
    block.writeUInt16LE(half(deviation / 200), 0);
    block.writeUInt16LE(half((7.5 * deviation) / 200), 2);
    // Each group's minimum equals its scale, which centres the nibbles on 7.5.
    for (let i = 0; i < 4; i++) {
      block[4 + i] = block[8 + i] = 0xa0 | (noise.uint32() & 15);
      block[12 + i] = (noise.uint32() & 15) * 17;
    }
  },
};

export const Q6_K: BlockType = {
  id: 14,
  weights: 256,
  bytes: 210,
  scale(block: Buffer, deviation: number): void {
    block.writeUInt16LE(half(deviation / 1365), 208);
  },
};

export const Q8_0: BlockType = {
  id: 8,
  weights: 32,
  bytes: 34,
  scale(block: Buffer, deviation: number): void {
    block.writeUInt16LE(half(deviation / 74), 0);
  },
};

/** Where the one float16 scale lies, in encodings whose random codes average about zero. */
const SCALE_OFFSETS = {
  Q3_K: 108,
  IQ4_XS: 0,
  IQ4_NL: 0,
  IQ3_S: 0,
  IQ3_XXS: 0,
  IQ2_S: 0,
  IQ2_XS: 0,
  IQ2_XXS: 0,
  IQ1_S: 0,
  Q2_0: 0,
  Q1_0: 0,
};
export type OtherEncoding = keyof typeof SCALE_OFFSETS;
export const OTHER_ENCODINGS = Object.keys(SCALE_OFFSETS);

/** The deviation of random blocks whose scale is 1. */
function unitDeviation(encoding: Encoding, scaleAt: number): number {
  const [noise, blocks] = [new Noise(), 256];
  const bytes = Buffer.alloc(blocks * encoding.blockBytes).map((): number => noise.uint32());
  const data = new DataView(bytes.buffer, bytes.byteOffset);
  for (let at = scaleAt; at < bytes.length; at += encoding.blockBytes) data.setUint16(at, half(1), true);
  const values = new Float32Array(blocks * encoding.blockValues);
  decode(encoding, data, 0, values);
  return Math.sqrt(values.reduce((sum: number, value: number): number => sum + value ** 2, 0) / values.length);
}

export function blockTypeOf(name: OtherEncoding): BlockType {
  const [encoding, scaleAt] = [ENCODINGS[name], SCALE_OFFSETS[name]];
  const unit = unitDeviation(encoding, scaleAt);
  let id = 0;
  while (ggmlEncoding(id) !== encoding) id++;
  return {
    id,
    weights: encoding.blockValues,
    bytes: encoding.blockBytes,
    scale(block: Buffer, deviation: number, noise: Noise): void {
      // A random sign takes away what mean the levels have.
      block.writeUInt16LE(half(deviation / unit) | (noise.uint32() & 0x8000), scaleAt);
    },
  };
}

const RUN_BYTES = 2 ** 20;
const POOL_BYTES = 16 * RUN_BYTES;

export const count = (shape: number[]): number => shape.reduce((a: number, b: number): number => a * b);

/** A list of tensors whose values are drawn as they are written. */
export class NoiseTensors {
  readonly list: TensorSource[] = [];
  private readonly pools = new Map<string, Buffer>();

  /** Takes the place of Q4_K and Q6_K. */
  substitute?: BlockType;

  constructor(private readonly noise: Noise) {}

  quantized(name: string, shape: number[], usual: BlockType, deviation: number = shape[0] ** -0.5): void {
    const type = usual === Q8_0 ? usual : (this.substitute ?? usual);
    const blocks = count(shape) / type.weights;
    const data = (): Iterable<Buffer> => this.runs(type, deviation, blocks);
    this.list.push({ name, shape, typeId: type.id, bytes: blocks * type.bytes, data });
  }

  floats(name: string, shape: number[], value: (index: number) => number): void {
    const length = count(shape);
    const data = (): Iterable<Buffer> => [
      Buffer.from(Float32Array.from({ length }, (_: unknown, index: number): number => value(index)).buffer),
    ];
    this.list.push({ name, shape, typeId: 0, bytes: length * 4, data });
  }

  /** Random stretches of one pool of blocks, since drawing every byte would take far longer than writing it. */
  *runs(type: NoiseBlocks, deviation: number, blocks: number): Generator<Buffer> {
    const pool = this.pool(type, deviation);
    const runBlocks = Math.floor(RUN_BYTES / type.bytes);
    for (let left = blocks; left > 0; left -= runBlocks) {
      const at = (this.noise.uint32() % (pool.length / type.bytes - runBlocks)) * type.bytes;
      yield pool.subarray(at, at + Math.min(left, runBlocks) * type.bytes);
    }
  }

  private pool(type: NoiseBlocks, deviation: number): Buffer {
    const key = `${type.weights}/${type.bytes}/${deviation}`;
    const known = this.pools.get(key);
    if (known) return known;
    const words = new Uint32Array(Math.floor(POOL_BYTES / type.bytes / 4) * type.bytes);
    const pool = Buffer.from(words.map((): number => this.noise.uint32()).buffer);
    for (let at = 0; at < pool.length; at += type.bytes) {
      type.scale(pool.subarray(at, at + type.bytes), deviation, this.noise);
    }
    this.pools.set(key, pool);
    return pool;
  }
}
