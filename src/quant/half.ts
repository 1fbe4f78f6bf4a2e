const LARGEST_HALF = 0x7bff;
const QUIET_NAN = 0x7e00;

const float = new Float32Array(1);
const floatBits = new Uint32Array(float.buffer);

/** The float32 with these bits. */
export function floatFromBits(bits: number): number {
  floatBits[0] = bits;
  return float[0];
}

/** The value of an IEEE 754 binary16: a sign, 5 bits of exponent biased by 15, and 10 bits of fraction. */
export function halfToFloat(bits: number): number {
  const magnitude = bits & 0x7fff;
  if (magnitude < 0x400) return magnitude * (bits & 0x8000 ? -(2 ** -24) : 2 ** -24);
  const rebias = magnitude > LARGEST_HALF ? 255 - 31 : 127 - 15;
  return floatFromBits(((bits & 0x8000) << 16) | ((magnitude << 13) + (rebias << 23)));
}

/** The binary16 nearest to a float32, ties to even. It saturates at ±65504, so that an outlier stays finite. */
export function floatToHalf(value: number): number {
  if (Number.isNaN(value)) return QUIET_NAN;
  float[0] = value;
  const sign = (floatBits[0] >>> 16) & 0x8000;
  const magnitude = floatBits[0] & 0x7fffffff;
  if (magnitude < (127 - 14) << 23) {
    // A float32 between 0.5 and 1 has steps of 2^-24, as a subnormal half does, so the addition does the rounding.
    float[0] = Math.abs(float[0]) + 0.5;
    return sign | (floatBits[0] & 0x7ff);
  }
  const rounded = (magnitude - ((127 - 15) << 23) + 0xfff + ((magnitude >>> 13) & 1)) >>> 13;
  return sign | Math.min(rounded, LARGEST_HALF);
}

export const readHalf = (data: DataView, at: number): number => halfToFloat(data.getUint16(at, true));
