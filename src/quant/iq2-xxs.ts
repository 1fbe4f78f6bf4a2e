import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { IQ2_XXS_GRID } from "./iq-grids.js";
import { withParity, writeSigned } from "./iq-points.js";

/**
 * Eight groups of four grid points of 8 values. value = scale * (groupScale + 0.5) / 4 * ±point
 *
 *   0  f16  scale
 *   2  for each group, u8[4] points, then a u32: 7 sign bits for each point, and the 4-bit group scale
 */
export const IQ2_XXS: Encoding = {
  name: "IQ2_XXS",
  blockValues: 256,
  blockBytes: 66,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let group = 0; group < 8; group++) {
      const groupAt = at + 2 + 8 * group;
      const word = data.getInt32(groupAt + 4, true);
      const step = (scale * ((word >>> 28) + 0.5)) / 4;
      for (let i = 0; i < 4; i++) {
        const signs = withParity(word >> (7 * i));
        writeSigned(IQ2_XXS_GRID, 8, data.getUint8(groupAt + i), signs, step, out, outAt + 32 * group + 8 * i);
      }
    }
  },
};
