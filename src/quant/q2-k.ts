import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";

/**
 * Sixteen groups of 16. value = scale * groupScale * code - minimumScale * groupMinimum
 *
 *    0  u8[16]  each group's scale (low nibble) and minimum
 *   16  u8[64]  2-bit codes: in each half, byte i holds values i, i + 32, i + 64 and i + 96
 *   80  f16     scale
 *   82  f16     minimumScale
 */
export const Q2_K: Encoding = {
  name: "Q2_K",
  blockValues: 256,
  blockBytes: 84,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at + 80);
    const minimumScale = readHalf(data, at + 82);
    for (let group = 0; group < 16; group++) {
      const step = scale * (data.getUint8(at + group) & 15);
      const offset = minimumScale * (data.getUint8(at + group) >> 4);
      const codesAt = at + 16 + 32 * (group >> 3) + 16 * (group & 1);
      for (let i = 0; i < 16; i++) {
        out[outAt + 16 * group + i] = step * ((data.getUint8(codesAt + i) >> (group & 6)) & 3) - offset;
      }
    }
  },
};
