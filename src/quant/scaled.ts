// Encodings whose files keep the scales apart from the codes. `gatherBlocks` joins them into ordinary blocks: a scale,
// and then the codes as the file has them. A row's last block may be partial.
import type { Encoding } from "./encoding.js";
import { floatFromBits, readHalf } from "./half.js";
import { MXFP4_HALVED_SCALES, MXFP4_LEVELS } from "./mxfp4.js";
import { nibbleAt } from "./nibbles.js";
import { E4M3_VALUES } from "./plain.js";

interface Scale {
  readonly bytes: number;
  read(data: DataView, at: number): number;
}

const SINGLE: Scale = { bytes: 4, read: (data: DataView, at: number): number => data.getFloat32(at, true) };
const HALF: Scale = { bytes: 2, read: readHalf };
const BFLOAT: Scale = {
  bytes: 2,
  read: (data: DataView, at: number): number => floatFromBits(data.getUint16(at, true) << 16),
};
const HALVED_POWER: Scale = {
  bytes: 1,
  read: (data: DataView, at: number): number => MXFP4_HALVED_SCALES[data.getUint8(at)],
};

/** The value of code `index` of those that start at byte `at`. */
type Code = (data: DataView, at: number, index: number) => number;

function scaled(name: string, blockValues: number, codeBits: number, scale: Scale, code: Code): Encoding {
  return {
    name,
    blockValues,
    blockBytes: scale.bytes + (blockValues * codeBits) / 8,
    scaleBytes: scale.bytes,
    decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
      const factor = scale.read(data, at);
      for (let i = 0; i < blockValues; i++) out[outAt + i] = factor * code(data, at + scale.bytes, i);
    },
  };
}

const scaledFp8 = (blockValues: number): Encoding => ({
  ...scaled(`FP8_${blockValues}`, blockValues, 8, SINGLE, (data, at, i) => E4M3_VALUES[data.getUint8(at + i)]),
  floatCodes: true,
});

/** e4m3 values, with a float32 scale for so many columns. */
export const FP8_128 = scaledFp8(128);
export const FP8_32 = scaledFp8(32);
export const FP8_4 = scaledFp8(4);

/** MXFP4 as safetensors have it: byte i holds value 2i (low nibble) and 2i + 1. */
export const MXFP4_PAIRS = scaled("MXFP4_PAIRS", 32, 4, HALVED_POWER, (data, at, i) => {
  return MXFP4_LEVELS[nibbleAt(data, at, i)];
});

const centredNibble: Code = (data, at, i) => nibbleAt(data, at, i) - 8;

/** The 4-bit integers of compressed-tensors, by the type of their scale. A wider group repeats its scale. */
export const INT4_BF16 = scaled("INT4_BF16", 32, 4, BFLOAT, centredNibble);
export const INT4_F16 = scaled("INT4_F16", 32, 4, HALF, centredNibble);
export const INT4_F32 = scaled("INT4_F32", 32, 4, SINGLE, centredNibble);

function threeBitsAt(data: DataView, at: number, index: number): number {
  const first = at + ((3 * index) >> 3);
  const shift = (3 * index) & 7;
  return ((shift > 5 ? data.getUint16(first, true) : data.getUint8(first)) >> shift) & 7;
}

/** The trunk encodings of WARP's containers: integers, lowest bit first, with a float16 scale for 128 columns. */
export const Q8G = scaled("Q8G", 128, 8, HALF, (data, at, i) => data.getInt8(at + i));
export const Q4G = scaled("Q4G", 128, 4, HALF, centredNibble);
export const Q3G = scaled("Q3G", 128, 3, HALF, (data, at, i) => threeBitsAt(data, at, i) - 4);

/** The bytes that the codes of `cols` values take, without scales or padding. */
export const codeBytes = ({ blockValues, blockBytes, scaleBytes = 0 }: Encoding, cols: number): number =>
  Math.ceil((cols * (blockBytes - scaleBytes)) / blockValues);

/** How a row of scales lies in a file. */
export interface ScaleRow {
  /** Of one scale. Where the block's own is a float32, 2 is a bfloat16, 1 its exponent, and 0 leaves it to `factor`. */
  readonly valueBytes: number;
  /** The columns that share a scale: a multiple of the block, unless that has two levels of scales. */
  readonly blockCols: number;
  /** One for the whole matrix. A block with more than four bytes of scales has this float32, and then its own bytes. */
  readonly factor?: number;
}

export const scaleRowBytes = ({ valueBytes, blockCols }: ScaleRow, cols: number): number =>
  Math.ceil(cols / blockCols) * valueBytes;

/** Fills `out` with the blocks of one row. */
export function gatherBlocks(
  { blockValues, blockBytes, scaleBytes = 0 }: Encoding,
  codes: Uint8Array,
  scales: Uint8Array,
  { valueBytes, blockCols, factor = 1 }: ScaleRow,
  out: Uint8Array,
): void {
  const bodyBytes = blockBytes - scaleBytes;
  const data = new DataView(out.buffer, out.byteOffset, out.length);
  out.fill(0);
  for (let block = 0; block * blockBytes < out.length; block++) {
    const body = block * blockBytes + scaleBytes;
    const scaleAt = Math.floor((block * blockValues) / blockCols) * valueBytes;
    const start = block * blockBytes;
    if (scaleBytes > 4 || valueBytes === 0) {
      data.setFloat32(start, factor, true);
      out.set(scales.subarray(scaleAt, scaleAt + scaleBytes - 4), start + 4);
    } else if (scaleBytes === 4 && valueBytes === 1) data.setUint32(start, scales[scaleAt] << 23, true);
    else out.set(scales.subarray(scaleAt, scaleAt + valueBytes), body - valueBytes);
    out.set(codes.subarray(block * bodyBytes, (block + 1) * bodyBytes), body);
  }
}
