import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { writeShifted } from "./iq-points.js";

/**
 * Eight groups of four grid points of 8 values. value = scale * (2 * groupScale + 1) * (point ± 1/8)
 *
 *    0  f16     scale
 *    2  u8[32]  the low 8 bits of each point
 *   34  u16[8]  for each group, the high 3 bits of each point, the 3-bit group scale, and the sign of the shift
 */
export const IQ1_S: Encoding = {
  name: "IQ1_S",
  blockValues: 256,
  blockBytes: 50,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at);
    for (let i = 0; i < 32; i++) {
      const word = data.getUint16(at + 34 + 2 * (i >> 2), true);
      const point = data.getUint8(at + 2 + i) | (((word >> (3 * (i & 3))) & 7) << 8);
      writeShifted(point, word >> 15, scale * (2 * ((word >> 12) & 7) + 1), out, outAt + 8 * i);
    }
  },
};
