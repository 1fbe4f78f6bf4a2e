import type { Encoding } from "./encoding.js";
import { floatFromBits, readHalf } from "./half.js";

/** A little-endian number type: a block of one value. */
function plain(name: string, blockBytes: number, read: (data: DataView, at: number) => number): Encoding {
  return {
    name,
    blockValues: 1,
    blockBytes,
    decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
      out[outAt] = read(data, at);
    },
  };
}

/** A sign, 4 bits of exponent biased by 7, and 3 bits of fraction. There is no infinity, and all ones is NaN. */
function e4m3ToFloat(bits: number): number {
  if ((bits & 0x7f) === 0x7f) return Number.NaN;
  const exponent = (bits >> 3) & 15;
  const magnitude = exponent === 0 ? (bits & 7) * 2 ** -9 : (8 + (bits & 7)) * 2 ** (exponent - 10);
  return bits & 0x80 ? -magnitude : magnitude;
}
export const E4M3_VALUES = Float32Array.from(new Uint8Array(256).keys(), e4m3ToFloat);

export const F32 = plain("F32", 4, (data: DataView, at: number): number => data.getFloat32(at, true));
export const F16 = plain("F16", 2, readHalf);
export const BF16 = plain("BF16", 2, (data: DataView, at: number): number =>
  floatFromBits(data.getUint16(at, true) << 16),
);
export const F8_E4M3 = plain("F8_E4M3", 1, (data: DataView, at: number): number => E4M3_VALUES[data.getUint8(at)]);
/** A power of two, which serves only as a scale. */
export const F8_E8M0 = plain("F8_E8M0", 1, (data: DataView, at: number): number => 2 ** (data.getUint8(at) - 127));

// Integers beyond 2^24 are rounded when decoded. Whoever needs them exactly reads the bytes.
export const U8 = plain("U8", 1, (data: DataView, at: number): number => data.getUint8(at));
export const I8 = plain("I8", 1, (data: DataView, at: number): number => data.getInt8(at));
export const I32 = plain("I32", 4, (data: DataView, at: number): number => data.getInt32(at, true));
export const I64 = plain("I64", 8, (data: DataView, at: number): number => Number(data.getBigInt64(at, true)));
