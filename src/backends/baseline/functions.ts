import { sum } from "../../numbers.js";

export const sigmoid = (x: number): number => 1 / (1 + Math.exp(-x));
export const silu = (x: number): number => x * sigmoid(x);
export const gelu = (x: number): number => (x / 2) * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)));
export const softBound = (x: number, bound: number): number => bound * Math.tanh(x / bound);
export const softplus = (x: number): number => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));

export function dot(a: Float32Array, b: Float32Array): number {
  let total = 0;
  for (let i = 0; i < a.length; i++) total += a[i] * b[i];
  return total;
}

export function softmax(logits: Float32Array | readonly number[]): number[] {
  const peak = Array.from(logits).reduce((a: number, b: number): number => Math.max(a, b));
  const powers = Array.from(logits, (logit: number): number => Math.exp(logit - peak));
  const total = sum(powers);
  return powers.map((power: number): number => power / total);
}

/** The `length` whole numbers from `first` on. */
export const range = (first: number, length: number): number[] => Array.from({ length }, (_, i: number) => first + i);
