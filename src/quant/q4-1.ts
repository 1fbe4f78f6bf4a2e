import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { splitNibbleAt } from "./nibbles.js";

/**
 * value = scale * code + minimum
 *
 *   0  f16     scale
 *   2  f16     minimum
 *   4  u8[16]  4-bit codes: byte i holds value i (low nibble) and i + 16
 */
export const Q4_1: Encoding = {
  name: "Q4_1",
  blockValues: 32,
  blockBytes: 20,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    const minimum = readHalf(data, at + 2);
    for (let i = 0; i < 32; i++) out[outAt + i] = scale * splitNibbleAt(data, at + 4, i) + minimum;
  },
};
