import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";

/**
 * Groups 0 to 3 have their scales in the low 6 bits of bytes 0 to 3, and their minimums in bytes 4 to 7. Groups 4 to 7
 * take their top 2 bits from what is left of those bytes, and the rest from a nibble of bytes 8 to 11.
 */
function sixBits(data: DataView, at: number, group: number, field: 0 | 1): number {
  const first = data.getUint8(at + 4 * field + (group & 3));
  if (group < 4) return first & 63;
  return ((data.getUint8(at + 4 + group) >> (4 * field)) & 15) | ((first >> 6) << 4);
}

/** What a group's codes are multiplied by, in a Q4_K or Q5_K block. */
export const groupStep = (data: DataView, at: number, group: number): number =>
  readHalf(data, at) * sixBits(data, at + 4, group, 0);

/** What is subtracted from a group's values, in a Q4_K or Q5_K block. */
export const groupOffset = (data: DataView, at: number, group: number): number =>
  readHalf(data, at + 2) * sixBits(data, at + 4, group, 1);

/**
 * Eight groups of 32. value = scale * groupScale * code - minimumScale * groupMinimum
 *
 *    0  f16      scale
 *    2  f16      minimumScale
 *    4  u8[12]   6-bit group scales and minimums
 *   16  u8[128]  4-bit codes: each 32 bytes hold one group in their low nibbles and the next in their high ones
 */
export const Q4_K: Encoding = {
  name: "Q4_K",
  blockValues: 256,
  blockBytes: 144,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    for (let group = 0; group < 8; group++) {
      const step = groupStep(data, at, group);
      const offset = groupOffset(data, at, group);
      const codesAt = at + 16 + 32 * (group >> 1);
      const shift = 4 * (group & 1);
      for (let i = 0; i < 32; i++) {
        out[outAt + 32 * group + i] = step * ((data.getUint8(codesAt + i) >> shift) & 15) - offset;
      }
    }
  },
};
