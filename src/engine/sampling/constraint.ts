import { TierwiseError } from "../../errors.js";
import type { Grammar, Spellings } from "./constraint-grammar.js";
import { Matcher, REFUSED } from "./constraint-matcher.js";

/** A mask takes 30 KiB with 250,000 tokens. */
const KEPT_MASKS = 32;

function allowText(matcher: Matcher, state: number, spellings: Spellings, count: number, allowed: Int32Array): void {
  const { bytes, starts } = spellings;
  for (let token = 0; token < count; token++) {
    const start = starts[token];
    const end = starts[token + 1];
    if (end > start && matcher.afterBytes(state, bytes, start, end) !== REFUSED) allowed[token >> 5] |= 1 << token;
  }
}

/** Holds one answer to a grammar. */
export class Constraint {
  readonly #grammar: Grammar;
  readonly #endTokens: readonly number[];
  readonly #matcher: Matcher;
  #state: number;
  /** A bit for each token that is allowed, by outlook. Inside a string or free text, one mask serves every token. */
  readonly #masks = new Map<string, Int32Array>();

  constructor(grammar: Grammar, endTokens: readonly number[]) {
    this.#grammar = grammar;
    this.#endTokens = endTokens;
    this.#matcher = new Matcher(grammar.rules);
    this.#state = this.#matcher.start(grammar.root);
  }

  /** Rules out the tokens that may not come next. */
  mask(logits: Float32Array): void {
    const outlook = this.#matcher.outlook(this.#state, this.#grammar.spellings.longestBytes);
    const allowed = this.#masks.get(outlook) ?? this.#findAllowed(logits.length);
    // A map keeps its order of insertion, so the first is the one that has gone unused longest.
    this.#masks.delete(outlook);
    if (this.#masks.size === KEPT_MASKS) this.#masks.delete(this.#masks.keys().next().value as string);
    this.#masks.set(outlook, allowed);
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
    const { bytes, starts } = this.#grammar.spellings;
    const next = this.#matcher.awaitedTokens(this.#state).includes(token)
      ? this.#matcher.afterToken(this.#state, token)
      : this.#matcher.afterBytes(this.#state, bytes, starts[token], starts[token + 1]);
    this.#state = this.#matcher.tidy(next);
  }

  #findAllowed(vocabulary: number): Int32Array {
    const { spellings, tags } = this.#grammar;
    const [matcher, state] = [this.#matcher, this.#state];
    const allowed = new Int32Array(Math.ceil(vocabulary / 32));
    const set = (token: number, isAllowed: boolean): void => {
      if (token >= vocabulary) return;
      if (isAllowed) allowed[token >> 5] |= 1 << token;
      else allowed[token >> 5] &= ~(1 << token);
    };
    allowText(matcher, state, spellings, Math.min(vocabulary, spellings.starts.length - 1), allowed);
    for (const token of tags) set(token, false);
    for (const token of this.#endTokens) set(token, matcher.isComplete(state));
    for (const token of matcher.awaitedTokens(state)) set(token, true);
    if (allowed.every((word) => word === 0)) {
      throw new TierwiseError(
        "No token of this model can continue the answer within the schema. Loosen the schema's patterns or lengths.",
      );
    }
    return allowed;
  }
}
