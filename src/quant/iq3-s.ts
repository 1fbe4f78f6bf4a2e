import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { IQ3_S_GRID } from "./iq-grids.js";
import { writeSigned } from "./iq-points.js";
import { nibbleAt } from "./nibbles.js";

/**
 * Eight groups of eight grid points of 4 values. value = scale * (2 * groupScale + 1) * ±point
 *
 *     0  f16     scale
 *     2  u8[64]  the low 8 bits of each point
 *    66  u8[8]   the ninth bit of each point
 *    74  u8[32]  a sign bit for each value
 *   106  u8[4]   4-bit group scales
 */
export const IQ3_S: Encoding = {
  name: "IQ3_S",
  blockValues: 256,
  blockBytes: 110,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let i = 0; i < 64; i++) {
      const ninth = (data.getUint8(at + 66 + (i >> 3)) >> (i & 7)) & 1;
      const point = data.getUint8(at + 2 + i) | (ninth << 8);
      const step = scale * (2 * nibbleAt(data, at + 106, i >> 3) + 1);
      writeSigned(IQ3_S_GRID, 4, point, nibbleAt(data, at + 74, i), step, out, outAt + 4 * i);
    }
  },
};
