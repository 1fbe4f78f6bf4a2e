import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { IQ2_XS_GRID } from "./iq-grids.js";
import { withParity, writeSigned } from "./iq-points.js";
import { nibbleAt } from "./nibbles.js";

/**
 * Sixteen groups of two grid points of 8 values. value = scale * (groupScale + 0.5) / 4 * ±point
 *
 *    0  f16      scale
 *    2  u16[32]  a 9-bit point, then 7 sign bits
 *   66  u8[8]    4-bit group scales
 */
export const IQ2_XS: Encoding = {
  name: "IQ2_XS",
  blockValues: 256,
  blockBytes: 74,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let i = 0; i < 32; i++) {
      const word = data.getUint16(at + 2 + 2 * i, true);
      const step = (scale * (nibbleAt(data, at + 66, i >> 1) + 0.5)) / 4;
      writeSigned(IQ2_XS_GRID, 8, word & 511, withParity(word >> 9), step, out, outAt + 8 * i);
    }
  },
};
