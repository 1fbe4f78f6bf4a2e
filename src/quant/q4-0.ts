import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { splitNibbleAt } from "./nibbles.js";

/**
 * value = scale * (code - 8)
 *
 *   0  f16     scale
 *   2  u8[16]  4-bit codes: byte i holds value i (low nibble) and i + 16
 */
export const Q4_0: Encoding = {
  name: "Q4_0",
  blockValues: 32,
  blockBytes: 18,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let i = 0; i < 32; i++) out[outAt + i] = scale * (splitNibbleAt(data, at + 2, i) - 8);
  },
};
