import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";
import { decodeNibbles } from "./nibbles.js";

/** Unevenly spaced levels, as ggml defines them. */
export const IQ4_LEVELS = Int8Array.of(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);

/**
 * value = scale * IQ4_LEVELS[code]
 *
 *   0  f16     scale
 *   2  u8[16]  4-bit codes: byte i holds value i (low nibble) and i + 16
 */
export const IQ4_NL: Encoding = {
  name: "IQ4_NL",
  blockValues: 32,
  blockBytes: 18,
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
    decodeNibbles(data, at + 2, IQ4_LEVELS, readHalf(data, at), out, outAt);
  },
};
