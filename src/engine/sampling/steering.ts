import type { Spellings } from "./constraint-grammar.js";

/** Text as bytes, in which a tag's token is one unit: this plus its id. */
export const TAG_UNIT = 256;

/** A reply that has not opened its thinking after this many tokens has none. */
const MOST_OPENING_TOKENS = 8;

export interface ThinkingBudget {
  tokens: number;
  /** The units that open the thinking, unless the prompt has opened it, and those that close it. */
  opening?: number[];
  closing: number[];
  /** The tokens that are written for the model once the budget is spent. */
  forced: number[];
  spellings: Spellings;
}

/** What a request changes in the choice of tokens, beside its sampling settings and its grammar. */
export interface SteeringRules {
  /** Added to the tokens' logits. */
  biases?: Map<number, number>;
  /** Tokens that may not come before the answer has this many. */
  barredUntil?: Map<number, number>;
  /** In rising order. No other token may come. */
  allowedTokens?: Int32Array;
  thinkingBudget?: ThinkingBudget;
}

/** Follows an answer through its thinking, and ends that when its budget is spent. */
class ThinkingMeter {
  #phase: "before" | "thinking" | "after";
  /** Tokens in this phase. */
  #count = 0;
  /** Those of the budget's forced tokens that have been written. */
  #written = 0;
  #recent: number[] = [];

  constructor(private readonly budget: ThinkingBudget) {
    this.#phase = budget.opening ? "before" : "thinking";
  }

  /** The token that must come next, if any. */
  get due(): number | undefined {
    const { tokens, forced } = this.budget;
    return this.#phase === "thinking" && this.#count >= tokens ? forced[this.#written] : undefined;
  }

  accept(token: number): void {
    if (this.#phase === "after") return;
    if (token === this.due) {
      if (++this.#written === this.budget.forced.length) this.#phase = "after";
      return;
    }
    const { opening = [], closing } = this.budget;
    this.#count++;
    if (this.#phase === "thinking") {
      if (this.#written > 0 || this.#completes(closing, token)) this.#phase = "after";
    } else if (this.#completes(opening, token)) {
      [this.#phase, this.#count] = ["thinking", 0];
    } else if (this.#count >= Math.max(MOST_OPENING_TOKENS, opening.length + 2)) {
      this.#phase = "after";
    }
  }

  #completes(mark: readonly number[], token: number): boolean {
    const { bytes, starts } = this.budget.spellings;
    const units = mark.includes(TAG_UNIT + token)
      ? [TAG_UNIT + token]
      : bytes.subarray(starts[token], starts[token + 1]);
    const recent = [...this.#recent.slice(-mark.length), ...units];
    this.#recent = recent;
    return recent.some((_, start) => mark.every((unit, index) => recent[start + index] === unit));
  }
}

/** Applies one answer's `SteeringRules`. */
export class Steering {
  readonly #rules: SteeringRules;
  readonly #thinking?: ThinkingMeter;
  #length = 0;

  constructor(rules: SteeringRules) {
    this.#rules = rules;
    this.#thinking = rules.thinkingBudget && new ThinkingMeter(rules.thinkingBudget);
  }

  /** Changes the logits, after any grammar has. */
  apply(logits: Float32Array): void {
    for (const [token, bias] of this.#rules.biases ?? []) logits[token] += bias;
    this.#mask(logits);
  }

  /** Adds what `apply` will do to the marks that `TopK.hint` asks for. */
  hint(hints: Float32Array): void {
    for (const [token, bias] of this.#rules.biases ?? []) {
      if (hints[token] !== -Infinity && (bias > 0 || hints[token] === 0)) hints[token] = Math.sign(bias);
    }
    this.#mask(hints);
  }

  accept(token: number): void {
    this.#length++;
    this.#thinking?.accept(token);
  }

  #mask(scores: Float32Array): void {
    const { barredUntil = [], allowedTokens } = this.#rules;
    for (const [token, length] of barredUntil) if (this.#length < length) scores[token] = -Infinity;
    if (allowedTokens) keepOnly(scores, allowedTokens);
    const due = this.#thinking?.due;
    // A grammar bars it in the middle of a character, and then it waits.
    if (due !== undefined && scores[due] !== -Infinity) keepOnly(scores, [due]);
  }
}

function keepOnly(scores: Float32Array, tokens: Iterable<number>): void {
  let start = 0;
  for (const token of tokens) {
    scores.fill(-Infinity, start, token);
    start = token + 1;
  }
  scores.fill(-Infinity, start);
}
