import { logTotal, selectLikeliest } from "./logits.js";

export const MAX_ALTERNATIVES = 20;

export interface Odds {
  id: number;
  logprob: number;
}

/** A chosen token's natural logarithm of probability, and the likeliest tokens' from the top down. */
export interface Logprobs {
  logprob: number;
  top: Odds[];
}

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
  const top = Array.from(likeliest, (id: number): Odds => ({ id, logprob: logits[id] - total }));
  top.sort((a: Odds, b: Odds): number => b.logprob - a.logprob || a.id - b.id);
  const token = choose();
  return [token, { logprob: unchanged[token] - total, top }];
}
