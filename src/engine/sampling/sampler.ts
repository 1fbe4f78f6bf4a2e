import { argmax, selectLikeliest } from "./logits.js";
import { seededRandom } from "./random.js";

export interface Sampling {
  /** 0 always takes the likeliest token. */
  temperature: number;
  /** Keeps this many of the likeliest tokens; 0 keeps all. */
  topK: number;
  /** Keeps the fewest likeliest tokens that have this share of the probability. */
  topP: number;
  /** Drops tokens whose probability is below this share of the likeliest one's. */
  minP: number;
  /** Divides the logit of each token of the prompt or the answer, as transformers does; 1 is off. */
  repetitionPenalty: number;
  /** Limits that penalty to this many of the latest tokens. */
  repetitionWindow?: number;
  /** Subtracted from the logit of each token that the answer already has. */
  presencePenalty: number;
  /** Subtracted for each time that the answer has it. */
  frequencyPenalty: number;
  seed: number;
}

/** Below e^-30 of the likeliest, a million tokens together weigh less than float32 can add to it. */
const NEGLIGIBLE_LOG_WEIGHT = -30;

// Sampling is synchronous, so every sampler of the thread can use the same scratch.
let candidates = new Int32Array(0);
let weights = new Float32Array(0);

/** Chooses the tokens of one answer. Steps come in transformers' order: penalties, temperature, top-k, top-p, min-p. */
export class Sampler {
  readonly #settings: Sampling;
  readonly #random: () => number;
  /** The tokens that penalties apply to, and how often the answer has each. */
  readonly #seen = new Map<number, number>();
  /** For a repetition penalty with a window: each token's latest position, and the next position. */
  readonly #lastAt = new Map<number, number>();
  #position = 0;

  constructor(settings: Sampling, prompt: readonly number[]) {
    this.#settings = settings;
    this.#random = seededRandom(settings.seed);
    if (settings.repetitionPenalty !== 1) for (const token of prompt) this.#note(token, 0);
  }

  /** How many of the largest logits a token depends on, once penalties have been applied. 0 stands for all. */
  get topK(): number {
    return this.#settings.temperature === 0 ? 1 : this.#settings.topK;
  }

  get adjustsLogits(): boolean {
    const { repetitionPenalty, presencePenalty, frequencyPenalty } = this.#settings;
    return repetitionPenalty !== 1 || presencePenalty !== 0 || frequencyPenalty !== 0;
  }

  get raisesLogits(): boolean {
    const { repetitionPenalty, presencePenalty, frequencyPenalty } = this.#settings;
    return repetitionPenalty < 1 || presencePenalty < 0 || frequencyPenalty < 0;
  }

  adjusts(token: number): boolean {
    return this.#seen.has(token);
  }

  /** Marks the tokens whose logits it will adjust, as `TopK.hint` asks. */
  hint(hints: Float32Array): void {
    const mark = this.raisesLogits ? 1 : -1;
    for (const token of this.#seen.keys()) hints[token] = mark;
  }

  /** Changes `logits`. With `among`, only those tokens have any, and they include the top k. */
  next(logits: Float32Array, among?: Int32Array): number {
    const { temperature, repetitionPenalty, presencePenalty, frequencyPenalty } = this.#settings;
    const penalised = this.adjustsLogits;
    if (penalised) {
      const windowStart = this.#position - (this.#settings.repetitionWindow ?? Infinity);
      this.#seen.forEach((count, token) => {
        const factor = (this.#lastAt.get(token) ?? 0) >= windowStart ? repetitionPenalty : 1;
        const scaled = logits[token] > 0 ? logits[token] / factor : logits[token] * factor;
        logits[token] = scaled - (count > 0 ? presencePenalty + count * frequencyPenalty : 0);
      });
    }
    const eligible = among ? gather(logits, among) : logits;
    const index = temperature === 0 ? argmax(eligible) : this.#draw(eligible);
    const token = among ? among[index] : index;
    if (penalised) this.#note(token, (this.#seen.get(token) ?? 0) + 1);
    return token;
  }

  #note(token: number, count: number): void {
    this.#seen.set(token, count);
    if (this.#settings.repetitionWindow !== undefined) this.#lastAt.set(token, this.#position++);
  }

  #draw(logits: Float32Array): number {
    const { temperature, topK, topP, minP } = this.#settings;
    if (candidates.length < logits.length) {
      candidates = new Int32Array(logits.length);
      weights = new Float32Array(logits.length);
    }
    const limited = topK > 0 && topK < logits.length;
    const count = limited ? topK : logits.length;
    const top = logits[limited ? selectLikeliest(logits, topK, candidates) : argmax(logits)];
    // In order of token, so that a seed draws the same one whichever other logits were computed.
    if (limited) candidates.subarray(0, count).sort();

    let total = 0;
    let kept = 0;
    for (let i = 0; i < count; i++) {
      const token = limited ? candidates[i] : i;
      const logWeight = (logits[token] - top) / temperature;
      if (logWeight < NEGLIGIBLE_LOG_WEIGHT) continue;
      const weight = Math.fround(Math.exp(logWeight));
      total += weight;
      if (weight < minP) continue;
      candidates[kept] = token;
      weights[kept++] = weight;
    }
    return candidates[this.#drawFromNucleus(kept, topP * total)];
  }

  /**
   * Top-p by rejection, which needs no sorting. A draw stands if the candidates that outweigh it are less than the
   * nucleus. If not, neither it nor anything lighter belongs, so the next draw is among the heavier ones.
   */
  #drawFromNucleus(count: number, nucleus: number): number {
    let floor = 0;
    let mass = massAbove(floor, count);
    for (;;) {
      let chosen = 0;
      for (let i = 0, left = this.#random() * mass; i < count && left >= 0; i++) {
        if (weights[i] <= floor) continue;
        chosen = i;
        left -= weights[i];
      }
      floor = weights[chosen];
      mass = massAbove(floor, count);
      if (mass < nucleus || mass === 0) return chosen;
    }
  }
}

function gather(logits: Float32Array, tokens: Int32Array): Float32Array {
  const gathered = new Float32Array(tokens.length);
  for (let i = 0; i < tokens.length; i++) gathered[i] = logits[tokens[i]];
  return gathered;
}

function massAbove(floor: number, count: number): number {
  let mass = 0;
  for (let i = 0; i < count; i++) if (weights[i] > floor) mass += weights[i];
  return mass;
}
