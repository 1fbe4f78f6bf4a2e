import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { splitNibbleAt } from "./nibbles.js";

/**
 * value = scale * code + minimum
 *
 *   0  f16     scale
 *   2  f16     minimum
 *   4  u32     the fifth bit of each code
 *   8  u8[16]  the low 4 bits: byte i holds value i (low nibble) and i + 16
 */
export const Q5_1: Encoding = {
  name: "Q5_1",
  blockValues: 32,
  blockBytes: 24,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    const minimum = readHalf(data, at + 2);
    const fifthBits = data.getInt32(at + 4, true);
    for (let i = 0; i < 32; i++) {
      const code = splitNibbleAt(data, at + 8, i) | (((fifthBits >> i) & 1) << 4);
      out[outAt + i] = scale * code + minimum;
    }
  },
};
