import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { IQ3_XXS_GRID } from "./iq-grids.js";
import { withParity, writeSigned } from "./iq-points.js";

/**
 * Eight groups of eight grid points of 4 values. value = scale * (groupScale + 0.5) / 2 * ±point
 *
 *    0  f16     scale
 *    2  u8[64]  points
 *   66  u32[8]  for each group, 7 sign bits for each pair of points, and the 4-bit group scale
 */
export const IQ3_XXS: Encoding = {
  name: "IQ3_XXS",
  blockValues: 256,
  blockBytes: 98,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let group = 0; group < 8; group++) {
      const word = data.getInt32(at + 66 + 4 * group, true);
      const step = (scale * ((word >>> 28) + 0.5)) / 2;
      for (let i = 0; i < 8; i++) {
        const signs = withParity(word >> (7 * (i >> 1))) >> (4 * (i & 1));
        const point = data.getUint8(at + 2 + 8 * group + i);
        writeSigned(IQ3_XXS_GRID, 4, point, signs, step, out, outAt + 32 * group + 4 * i);
      }
    }
  },
};
