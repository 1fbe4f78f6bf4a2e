import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";

/**
 * value = scale * (code - 1)
 *
 *   0  f16     scale
 *   2  u8[16]  2-bit codes, lowest bits first
 */
export const Q2_0: Encoding = {
  name: "Q2_0",
  blockValues: 64,
  blockBytes: 18,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let i = 0; i < 64; i++)
      out[outAt + i] = scale * (((data.getUint8(at + 2 + (i >> 2)) >> (2 * (i & 3))) & 3) - 1);
  },
};
