import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { splitNibbleAt } from "./nibbles.js";

/**
 * value = scale * (code - 16)
 *
 *   0  f16     scale
 *   2  u32     the fifth bit of each code
 *   6  u8[16]  the low 4 bits: byte i holds value i (low nibble) and i + 16
 */
export const Q5_0: Encoding = {
  name: "Q5_0",
  blockValues: 32,
  blockBytes: 22,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    const fifthBits = data.getInt32(at + 2, true);
    for (let i = 0; i < 32; i++) {
      const code = splitNibbleAt(data, at + 6, i) | (((fifthBits >> i) & 1) << 4);
      out[outAt + i] = scale * (code - 16);
    }
  },
};
