import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";

/**
 * Sixteen groups of 16. value = scale * groupScale * (code - 32)
 *
 *     0  u8[128]  the low 4 bits: in each half, byte i holds value i (low nibble) and i + 64
 *   128  u8[64]   the high 2 bits: in each half, byte i holds values i, i + 32, i + 64 and i + 96
 *   192  i8[16]   group scales
 *   208  f16      scale
 */
export const Q6_K: Encoding = {
  name: "Q6_K",
  blockValues: 256,
  blockBytes: 210,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    const scale = readHalf(data, at + 208);
    for (let group = 0; group < 16; group++) {
      const step = scale * data.getInt8(at + 192 + group);
      const lowAt = at + 64 * (group >> 3) + 16 * (group & 3);
      const highAt = at + 128 + 32 * (group >> 3) + 16 * (group & 1);
      for (let i = 0; i < 16; i++) {
        const low = (data.getUint8(lowAt + i) >> (group & 4)) & 15;
        const high = (data.getUint8(highAt + i) >> (group & 6)) & 3;
        out[outAt + 16 * group + i] = step * ((low | (high << 4)) - 32);
      }
    }
  },
};
