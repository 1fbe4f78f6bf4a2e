import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";

/**
 * value = scale where its bit is set, and -scale elsewhere
 *
 *   0  f16     scale
 *   2  u8[16]  bits, lowest first
 */
export const Q1_0: Encoding = {
  name: "Q1_0",
  blockValues: 128,
  blockBytes: 18,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let i = 0; i < 128; i++) out[outAt + i] = (data.getUint8(at + 2 + (i >> 3)) >> (i & 7)) & 1 ? scale : -scale;
  },
};
