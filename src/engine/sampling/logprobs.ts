import { logTotal, selectLikeliest } from "./logits.js";

export const MAX_ALTERNATIVES = 20;

/**
 * Pairs of an id and the natural logarithm of its probability: the chosen token, and then the likeliest from the top
 * down. One flat array takes a third of the memory of objects, and a long answer may wait whole for its reader.
 */
export type Logprobs = Float64Array;

// Sampling is synchronous, so every answer of the thread can use the same scratch.
let unchanged = new Float32Array(0);

/** Rates what `choose` picks by the model's own logits, whatever penalties and masks `choose` applies to them. */
export function chooseAndRate(
  logits: Float32Array,
  alternatives: number,
  choose: () => number,
): [token: number, logprobs: Logprobs] {
  if (unchanged.length !== logits.length) unchanged = new Float32Array(logits.length);
  unchanged.set(logits);
  const total = logTotal(logits);
  const likeliest = new Int32Array(Math.min(alternatives, logits.length));
  if (likeliest.length > 0) selectLikeliest(logits, likeliest.length, likeliest);
  const top = Array.from(likeliest).sort((a: number, b: number): number => logits[b] - logits[a] || a - b);
  const token = choose();
  return [token, Float64Array.from([token, ...top].flatMap((id: number): number[] => [id, unchanged[id] - total]))];
}
