import type { Encoding } from "./encoding.js";
import { halfToFloat } from "./half.js";
import { writeShifted } from "./iq-points.js";
import { nibbleAt } from "./nibbles.js";

/**
 * Sixteen groups of two grid points of 8 values. value = scale * (2 * groupScale + 1) * (point ± 1/8)
 *
 *    0  u8[32]  the low 8 bits of each point
 *   32  u8[16]  a nibble for each point: its high 3 bits, and the sign of its shift
 *   48  u16[4]  four 3-bit group scales, then a nibble of the f16 scale, lowest first
 */
export const IQ1_M: Encoding = {
  name: "IQ1_M",
  blockValues: 256,
  blockBytes: 56,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    let scaleBits = 0;
    for (let i = 0; i < 4; i++) scaleBits |= (data.getUint16(at + 48 + 2 * i, true) >> 12) << (4 * i);
    const scale = halfToFloat(scaleBits);
    for (let i = 0; i < 32; i++) {
      const groupScale = (data.getUint16(at + 48 + 2 * (i >> 3), true) >> (3 * ((i >> 1) & 3))) & 7;
      const nibble = nibbleAt(data, at + 32, i);
      const point = data.getUint8(at + i) | ((nibble & 7) << 8);
      writeShifted(point, nibble >> 3, scale * (2 * groupScale + 1), out, outAt + 8 * i);
    }
  },
};
