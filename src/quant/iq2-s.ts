import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { IQ2_S_GRID } from "./iq-grids.js";
import { writeSigned } from "./iq-points.js";
import { nibbleAt } from "./nibbles.js";

/**
 * Sixteen groups of two grid points of 8 values. value = scale * (groupScale + 0.5) / 4 * ±point
 *
 *    0  f16     scale
 *    2  u8[32]  the low 8 bits of each point
 *   34  u8[32]  a sign bit for each value
 *   66  u8[8]   the high 2 bits of each point
 *   74  u8[8]   4-bit group scales
 */
export const IQ2_S: Encoding = {
  name: "IQ2_S",
  blockValues: 256,
  blockBytes: 82,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let i = 0; i < 32; i++) {
      const high = (data.getUint8(at + 66 + (i >> 2)) >> (2 * (i & 3))) & 3;
      const point = data.getUint8(at + 2 + i) | (high << 8);
      const step = (scale * (nibbleAt(data, at + 74, i >> 1) + 0.5)) / 4;
      writeSigned(IQ2_S_GRID, 8, point, data.getUint8(at + 34 + i), step, out, outAt + 8 * i);
    }
  },
};
