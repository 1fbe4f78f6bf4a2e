import type { SpanKey } from "../../formats/pictures/views.js";

/** 52 bits, which a number holds exactly. */
const DIGITS = 13;
const PIECES = 4;

/**
 * Tokens as the prefix cache compares them. All pictures have the same ids, so each token of one becomes a piece of its
 * hash, as a negative number that no text can have.
 */
export function cacheKeys(tokens: readonly number[], spans: readonly SpanKey[] = []): number[] {
  const keys = tokens.slice();
  for (const { start, tokens: count, hash } of spans) {
    for (let i = 0; i < count; i++) {
      const at = DIGITS * (i % PIECES);
      keys[start + i] = -1 - Number.parseInt(hash.slice(at, at + DIGITS), 16);
    }
  }
  return keys;
}
