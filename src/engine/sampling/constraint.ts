import { TierwiseError } from "../../errors.js";
import { SAVED_STATE_BYTES, StateCache } from "./constraint-cache.js";
import { GRAMMAR_BYTES, type Grammar } from "./constraint-grammar.js";
import { Matcher } from "./constraint-matcher.js";

/** A mask takes 30 KiB with 250,000 tokens. */
const KEPT_MASKS = 64;

/** The most that one answer's constraint holds in the engine's thread: its copy of the grammar, and its state. */
export const CONSTRAINT_BYTES = GRAMMAR_BYTES + SAVED_STATE_BYTES;

/** The most that all constraints of a thread share, however many there are: the matchers' states, and the masks. */
export const constraintCacheBytes = (vocabulary: number): number =>
  StateCache.BYTES + KEPT_MASKS * 4 * Math.ceil(vocabulary / 32);

/** A bit for each token that is allowed, by matcher and outlook. Inside a string, one mask serves every token. */
const masks = new Map<string, Int32Array>();

/** Takes over the mask that has gone unused longest, which is the first, since a map keeps its order of insertion. */
function emptyMask(words: number): Int32Array {
  if (masks.size < KEPT_MASKS) return new Int32Array(words);
  const [[key, oldest]] = masks;
  masks.delete(key);
  return oldest.length === words ? oldest.fill(0) : new Int32Array(words);
}

const deadEnd = (): TierwiseError =>
  new TierwiseError(
    "No token of this model can continue the answer within the schema. Loosen the schema's patterns or lengths.",
  );

/** Holds one answer to a grammar. */
export class Constraint {
  readonly #grammar: Grammar;
  readonly #endTokens: readonly number[];
  readonly #matcher: Matcher;

  constructor(grammar: Grammar, endTokens: readonly number[]) {
    this.#grammar = grammar;
    this.#endTokens = endTokens;
    this.#matcher = new Matcher(grammar);
  }

  /** Rules out the tokens that may not come next. */
  mask(logits: Float32Array): void {
    const key = `${this.#matcher.id} ${this.#matcher.outlook(this.#grammar.spellings.longestBytes)}`;
    const allowed = masks.get(key) ?? this.#findAllowed(logits.length);
    masks.delete(key);
    masks.set(key, allowed);
    for (let word = 0; word < allowed.length; word++) {
      // Writes beyond the last logit are ignored.
      for (let barred = ~allowed[word]; barred !== 0; barred &= barred - 1) {
        logits[32 * word + 31 - Math.clz32(barred & -barred)] = -Infinity;
      }
    }
  }

  /** Takes a token that `mask` left. */
  accept(token: number): void {
    if (this.#endTokens.includes(token)) return;
    const matcher = this.#matcher;
    const { bytes, starts } = this.#grammar.spellings;
    if (!matcher.readToken(token) && !matcher.readBytes(bytes, starts[token], starts[token + 1])) throw deadEnd();
  }

  #findAllowed(vocabulary: number): Int32Array {
    const { spellings, tags } = this.#grammar;
    const { bytes, starts } = spellings;
    const matcher = this.#matcher;
    const allowed = emptyMask(Math.ceil(vocabulary / 32));
    for (let token = 0, count = Math.min(vocabulary, starts.length - 1); token < count; token++) {
      const start = starts[token];
      const end = starts[token + 1];
      if (end > start && matcher.allows(bytes, start, end)) allowed[token >> 5] |= 1 << token;
    }
    const set = (token: number, isAllowed: boolean): void => {
      if (token >= vocabulary) return;
      if (isAllowed) allowed[token >> 5] |= 1 << token;
      else allowed[token >> 5] &= ~(1 << token);
    };
    for (const token of tags) set(token, false);
    for (const token of this.#endTokens) set(token, matcher.isComplete);
    for (const token of matcher.awaitedTokens) set(token, true);
    if (allowed.every((word) => word === 0)) throw deadEnd();
    return allowed;
  }
}
