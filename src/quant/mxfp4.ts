import type { Encoding } from "./encoding.js";
import { decodeNibbles } from "./nibbles.js";

/** Twice the values of a 4-bit float, which makes them integers. */
export const MXFP4_LEVELS = Int8Array.of(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12);
export const MXFP4_HALVED_SCALES = Float32Array.from(
  new Uint8Array(256).keys(),
  (exponent: number): number => 2 ** (exponent - 128),
);

/**
 * value = 2^(exponent - 127) * e2m1(code)
 *
 *   0  u8      exponent
 *   1  u8[16]  4-bit floats: byte i holds value i (low nibble) and i + 16
 */
export const MXFP4: Encoding = {
  name: "MXFP4",
  blockValues: 32,
  blockBytes: 17,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    decodeNibbles(data, at + 1, MXFP4_LEVELS, MXFP4_HALVED_SCALES[data.getUint8(at)], out, outAt);
  },
};
