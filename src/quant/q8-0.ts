import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";

/**
 * value = scale * code
 *
 *   0  f16     scale
 *   2  i8[32]  codes
 */
export const Q8_0: Encoding = {
  name: "Q8_0",
  blockValues: 32,
  blockBytes: 34,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let i = 0; i < 32; i++) out[outAt + i] = scale * data.getInt8(at + 2 + i);
  },
};
