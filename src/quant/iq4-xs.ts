import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { IQ4_LEVELS } from "./iq4-nl.js";
import { decodeNibbles, nibbleAt } from "./nibbles.js";

/**
 * Eight groups of 32. value = scale * (groupScale - 32) * IQ4_LEVELS[code]
 *
 *   0  f16      scale
 *   2  u16      the high 2 bits of each group scale
 *   4  u8[4]    their low 4 bits
 *   8  u8[128]  4-bit codes, each group as in IQ4_NL
 */
export const IQ4_XS: Encoding = {
  name: "IQ4_XS",
  blockValues: 256,
  blockBytes: 136,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    const highBits = data.getUint16(at + 2, true);
    for (let group = 0; group < 8; group++) {
      const groupScale = nibbleAt(data, at + 4, group) | (((highBits >> (2 * group)) & 3) << 4);
      decodeNibbles(data, at + 8 + 16 * group, IQ4_LEVELS, scale * (groupScale - 32), out, outAt + 32 * group);
    }
  },
};
