// NVIDIA's 4-bit floats. Each 16 share an e4m3 scale, and a matrix usually has a float32 factor as well. In memory
// every block of 128 repeats that factor, so that an expert's matrices are whole by themselves.
import type { Encoding } from "./encoding.js";
import { MXFP4_LEVELS } from "./mxfp4.js";
import { nibbleAt } from "./nibbles.js";
import { E4M3_VALUES } from "./plain.js";

/** The columns that share an e4m3 scale. */
export const NVFP4_GROUP = 16;

/** Halved, as the levels are doubled. Like ggml, this ignores the sign, and reads the two NaNs as 0 and 480. */
const HALVED_SCALES = E4M3_VALUES.map((value: number, bits: number): number =>
  Number.isNaN(value) ? (bits === 0x7f ? 0 : 240) : Math.abs(value) / 2,
);

function decodeGgmlBlock(data: DataView, at: number, factor: number, out: Float32Array, outAt: number): void {
  for (let i = 0; i < 64; i++) {
    const group = i >> 4;
    const code = (data.getUint8(at + 4 + 8 * group + (i & 7)) >> (i & 8 ? 4 : 0)) & 15;
    out[outAt + i] = factor * HALVED_SCALES[data.getUint8(at + group)] * MXFP4_LEVELS[code];
  }
}

/**
 * value = e4m3(scale) * e2m1(code)
 *
 *   0  u8[4]     scales
 *   4  u8[4][8]  4-bit floats: of each 16, byte i holds value i (low nibble) and i + 8
 */
export const NVFP4: Encoding = {
  name: "NVFP4",
  blockValues: 64,
  blockBytes: 36,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    decodeGgmlBlock(data, at, 1, out, outAt);
  },
};

/**
 * A GGUF's, joined with its `.scale` tensor.
 *
 *   0  f32        factor
 *   4  NVFP4[2]
 */
export const NVFP4_SCALED: Encoding = {
  name: "NVFP4_SCALED",
  blockValues: 128,
  blockBytes: 76,
  scaleBytes: 4,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const factor = data.getFloat32(at, true);
    for (const half of [0, 1]) decodeGgmlBlock(data, at + 4 + 36 * half, factor, out, outAt + 64 * half);
  },
};

/**
 * As safetensors have it, in three tensors.
 *
 *    0  f32     factor
 *    4  u8[8]   scales
 *   12  u8[64]  4-bit floats: byte i holds value 2i (low nibble) and 2i + 1
 */
export const NVFP4_PAIRS: Encoding = {
  name: "NVFP4_PAIRS",
  blockValues: 128,
  blockBytes: 76,
  scaleBytes: 12,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const factor = data.getFloat32(at, true);
    for (let i = 0; i < 128; i++) {
      const scale = HALVED_SCALES[data.getUint8(at + 4 + (i >> 4))];
      out[outAt + i] = factor * scale * MXFP4_LEVELS[nibbleAt(data, at + 12, i)];
    }
  },
};
