import { IQ1_GRID } from "./iq-grids.js";

const IQ1_SHIFT = 1 / 8;

/** Eight sign bits from the low seven of `bits`. The eighth makes the number of negative values even. */
export function withParity(bits: number): number {
  const seven = bits & 127;
  let parity = seven ^ (seven >> 4);
  parity ^= parity >> 2;
  parity ^= parity >> 1;
  return seven | ((parity & 1) << 7);
}

/** Writes a grid point of `width` values, times `step`. Bit i of `signs` negates value i. */
export function writeSigned(
  grid: Int8Array,
  width: 4 | 8,
  point: number,
  signs: number,
  step: number,
  out: Float32Array,
  outAt: number,
): void {
  for (let i = 0; i < width; i++) out[outAt + i] = step * (grid[width * point + i] * (1 - 2 * ((signs >> i) & 1)));
}

/** Writes the 8 values of an IQ1 point, shifted up, or down when `signBit` is 1, times `step`. */
export function writeShifted(point: number, signBit: number, step: number, out: Float32Array, outAt: number): void {
  const shift = signBit ? -IQ1_SHIFT : IQ1_SHIFT;
  for (let i = 0; i < 8; i++) out[outAt + i] = step * (IQ1_GRID[8 * point + i] + shift);
}
