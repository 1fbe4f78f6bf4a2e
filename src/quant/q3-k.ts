import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";

/**
 * Sixteen groups of 16. value = scale * (groupScale - 32) * (code - 4)
 *
 *     0  u8[32]  the third bit of each code: bit b of byte i belongs to value 32b + i
 *    32  u8[64]  the low 2 bits, as in Q2_K
 *    96  u8[8]   the low 4 bits of the group scales: byte g holds group g (low nibble) and g + 8
 *   104  u8[4]   their high 2 bits: byte g holds groups g, g + 4, g + 8 and g + 12
 *   108  f16     scale
 */
export const Q3_K: Encoding = {
  name: "Q3_K",
  blockValues: 256,
  blockBytes: 110,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at + 108);
    for (let group = 0; group < 16; group++) {
      const scaleLow = (data.getUint8(at + 96 + (group & 7)) >> (4 * (group >> 3))) & 15;
      const scaleHigh = (data.getUint8(at + 104 + (group & 3)) >> (2 * (group >> 2))) & 3;
      const step = scale * ((scaleLow | (scaleHigh << 4)) - 32);
      const thirdAt = at + 16 * (group & 1);
      const lowAt = thirdAt + 32 + 32 * (group >> 3);
      for (let i = 0; i < 16; i++) {
        const low = (data.getUint8(lowAt + i) >> (group & 6)) & 3;
        const third = (data.getUint8(thirdAt + i) >> (group >> 1)) & 1;
        out[outAt + 16 * group + i] = step * ((low | (third << 2)) - 4);
      }
    }
  },
};
