import type { Encoding } from "./encoding.js";
import { floatToHalf, halfToFloat } from "./half.js";
import { Q4_0 } from "./q4-0.js";
import { Q8_0 } from "./q8-0.js";

/** A way to make blocks of 32 values with a float16 scale. native/kernels/shared/encode.h gives the same bytes. */
export interface Encoder {
  readonly encoding: Encoding;
  readonly bits: 4 | 8;
  /** The codes that a block's largest value is tried as. The scale that leaves the least error wins. */
  readonly peakCodes: readonly number[];
}

export const ENCODERS = {
  q8: { encoding: Q8_0, bits: 8, peakCodes: [127] },
  q4: { encoding: Q4_0, bits: 4, peakCodes: [-8, -7, -7.5, -8.5, -9] },
} as const satisfies Record<string, Encoder>;

/** How a trunk's float matrices are held: as they are stored, or quantised. */
export type TrunkForm = "keep" | keyof typeof ENCODERS;

const { fround } = Math;
/** A float32 of this size has no fraction, so adding it rounds to the nearest integer, ties to even. */
const ROUNDER = 1.5 * 2 ** 23;
/** Float16 has no scale for values this small. */
const NEGLIGIBLE = 2 ** -30;

function codeOf(value: number, inverse: number, bits: number): number {
  const scaled = Math.min(Math.max(fround(value * inverse), -(2 ** (bits - 1))), 2 ** (bits - 1) - 1);
  return fround(scaled + ROUNDER) - ROUNDER;
}

const divideUnlessTiny = (a: number, b: number): number => (Math.abs(b) < NEGLIGIBLE ? 0 : fround(a / b));

function bestScale(values: Float32Array, { bits, peakCodes }: Encoder): number {
  const peak = values.reduce((a: number, b: number): number => (Math.abs(b) > Math.abs(a) ? b : a), 0);
  let [best, bestGain] = [0, 0];
  for (const peakCode of peakCodes) {
    const inverse = divideUnlessTiny(peakCode, peak);
    let [cross, squares] = [0, 0];
    for (const value of values) {
      const code = codeOf(value, inverse, bits);
      cross = fround(cross + fround(value * code));
      squares += code * code;
    }
    const scale = divideUnlessTiny(cross, squares);
    const gain = fround(scale * cross);
    // Written so that NaN wins, and damaged weights stay visible.
    if (!(gain <= bestGain)) [best, bestGain] = [scale, gain];
  }
  return best;
}

/** Writes 32 values as the block at byte `at`. */
export function encodeBlock(encoder: Encoder, values: Float32Array, data: DataView, at: number): void {
  const half = floatToHalf(bestScale(values, encoder));
  const inverse = divideUnlessTiny(1, halfToFloat(half));
  const code = (i: number): number => codeOf(values[i], inverse, encoder.bits);
  data.setUint16(at, half, true);
  for (let i = 0; i < 4 * encoder.bits; i++) {
    data.setUint8(at + 2 + i, encoder.bits === 8 ? code(i) : code(i) + 8 + 16 * (code(i + 16) + 8));
  }
}
