import type { Encoding } from "./encoding.js";
import { groupOffset, groupStep } from "./q4-k.js";

/**
 * Q4_K with a fifth bit in each code.
 *
 *    0  u8[16]   scales and minimums, as in Q4_K
 *   16  u8[32]   fifth bits: bit g of byte i belongs to value i of group g
 *   48  u8[128]  the low 4 bits, as in Q4_K
 */
export const Q5_K: Encoding = {
  name: "Q5_K",
  blockValues: 256,
  blockBytes: 176,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    for (let group = 0; group < 8; group++) {
      const step = groupStep(data, at, group);
      const offset = groupOffset(data, at, group);
      for (let i = 0; i < 32; i++) {
        const low = (data.getUint8(at + 48 + 32 * (group >> 1) + i) >> (4 * (group & 1))) & 15;
        const fifth = (data.getUint8(at + 16 + i) >> group) & 1;
        out[outAt + 32 * group + i] = step * (low | (fifth << 4)) - offset;
      }
    }
  },
};
