import type { PictureSpan } from "../../formats/pictures/views.js";
import type { TopK } from "../../pass/head.js";
import { cacheKeys } from "../prefix/keys.js";
import { Constraint } from "../sampling/constraint.js";
import type { Grammar } from "../sampling/constraint-grammar.js";
import { chooseAndRate, type Logprobs } from "../sampling/logprobs.js";
import { Sampler, type Sampling } from "../sampling/sampler.js";
import { Steering, type SteeringRules } from "../sampling/steering.js";
import type { Caller, Progress } from "./caller.js";

/** Within a pass, a prompt's progress is reported in steps of at least this size. */
const REPORT_TOKENS = 16;

export interface Prompt {
  tokens: number[];
  /** Where messages end, in order. A later prompt is likely to part from this one there. */
  boundaries: number[];
  /** In order. */
  pictures?: PictureSpan[];
}

export interface GenerationRequest {
  prompt: Prompt;
  sampling: Sampling;
  endTokens: number[];
  /** The context limits the answer too. */
  maxTokens: number;
  /** Rates each token, and this many alternatives. */
  logprobs?: number;
  /** With `logprobs`, rates the prompt's tokens too, from the second on. */
  ratesPrompt?: boolean;
  /** Reuses no cached prefix. */
  startsAfresh?: boolean;
  grammar?: Grammar;
  steering?: SteeringRules;
}

/** The drafts that were verified so far, and those of them that the sampler chose too. */
export interface DraftCounts {
  draftedTokens: number;
  acceptedTokens: number;
}

export type GenerationEvent =
  | { type: "start"; cachedTokens: number }
  | ({ type: "prompt" } & Progress)
  | { type: "promptToken"; logprobs: Logprobs }
  /** `seconds` count from the start. An end token is sent like any other. */
  | ({ type: "token"; token: number; seconds: number; logprobs?: Logprobs } & DraftCounts);

/** One answer: it turns logits into tokens until an end token or a limit, and tells its caller. */
export class Generation {
  readonly prompt: Prompt;
  /** The prompt, and then the answer so far. */
  readonly tokens: number[];
  /** The same, as the prefix cache compares them. */
  readonly keys: number[];
  readonly cancelled: () => boolean;
  ended: boolean;
  /** Its own sampling or pictures failed, as when no token fits its schema. That is no fault of the engine. */
  hasFailedItself = false;
  /** Absent where sampling needs every logit. */
  readonly topK?: TopK;
  readonly draftCounts: DraftCounts = { draftedTokens: 0, acceptedTokens: 0 };
  readonly #request: GenerationRequest;
  readonly #caller: Caller<GenerationEvent>;
  readonly #sampler: Sampler;
  readonly #constraint?: Constraint;
  readonly #steering?: Steering;
  readonly #mostTokens: number;
  #reportedPosition = 0;
  #cachedTokens = 0;
  /** How many of the prompt's tokens need no more rating. */
  #ratedTokens: number;
  #startMs = 0;
  /** What the pass under way takes the next tokens to be. */
  #drafts: number[] = [];

  constructor(request: GenerationRequest, context: number, caller: Caller<GenerationEvent>) {
    const { prompt, sampling, maxTokens } = request;
    this.prompt = prompt;
    this.tokens = prompt.tokens.slice();
    this.keys = prompt.pictures ? cacheKeys(prompt.tokens, prompt.pictures) : this.tokens;
    this.cancelled = caller.cancelled;
    this.#request = request;
    this.#caller = caller;
    this.#sampler = new Sampler(sampling, prompt.tokens);
    this.#constraint = request.grammar && new Constraint(request.grammar, request.endTokens);
    this.#steering = request.steering && new Steering(request.steering);
    this.#ratedTokens = request.ratesPrompt ? 1 : prompt.tokens.length;
    if (request.logprobs === undefined && this.#sampler.topK > 0) {
      const adjusts = this.#sampler.adjustsLogits || this.#constraint || this.#steering;
      const onlyLowers = !(this.#sampler.raisesLogits || this.#constraint || this.#steering);
      this.topK = {
        k: this.#sampler.topK,
        hint: adjusts ? (hints: Float32Array): void => this.#hint(hints) : undefined,
        lowers: adjusts && onlyLowers ? (token: number): boolean => this.#sampler.adjusts(token) : undefined,
      };
    }
    this.#mostTokens = Math.min(prompt.tokens.length + maxTokens, context);
    this.ended = this.tokens.length === this.#mostTokens && !this.isRating;
  }

  /** Whether it still needs the logits of positions within the prompt. */
  get isRating(): boolean {
    return this.#ratedTokens < this.prompt.tokens.length;
  }

  /** How many of the prompt's tokens may come from the cache. No logits are kept, so the last never does. */
  get reusableTokens(): number {
    return this.isRating || this.#request.startsAfresh ? 0 : this.prompt.tokens.length - 1;
  }

  /** `startMs` is when it stopped waiting. */
  start(cachedTokens: number, startMs: number): void {
    this.#cachedTokens = cachedTokens;
    this.#startMs = startMs;
    this.#caller.emit({ type: "start", cachedTokens });
    this.fed(cachedTokens);
  }

  /** Reports a pass that is under way as the tokens that its work amounts to, since one pass can take minutes. */
  feeding(position: number): void {
    if (position >= this.#reportedPosition + REPORT_TOKENS) this.fed(position);
  }

  /** Reports progress through the prompt. */
  fed(position: number): void {
    this.#reportedPosition = position;
    const { length } = this.prompt.tokens;
    if (this.tokens.length > length || position < this.#cachedTokens) return;
    this.#caller.emit({ type: "prompt", done: position - this.#cachedTokens, total: length - this.#cachedTokens });
  }

  /** Takes the logits that predict the prompt's token at `position`. A pass that is run again gives some twice. */
  rate(logits: Float32Array, position: number): void {
    if (position !== this.#ratedTokens) return;
    const [, logprobs] = chooseAndRate(logits, this.#request.logprobs ?? 0, (): number => this.tokens[position]);
    this.#ratedTokens++;
    this.ended = this.tokens.length === this.#mostTokens && !this.isRating;
    this.#caller.emit({ type: "promptToken", logprobs });
  }

  /** The most drafts that it has a use for: the token after the last of them must still be wanted. */
  get draftRoom(): number {
    return this.#mostTokens - this.tokens.length - 1;
  }

  /** Comes before each pass that it is in. */
  expect(drafts: readonly number[]): void {
    this.#drafts = [...drafts];
    this.draftCounts.draftedTokens += drafts.length;
  }

  /** Whether it chose this token at this position, and needs the logits that follow it. */
  goesOnFrom(position: number, token: number): boolean {
    const isLast = position === this.tokens.length - 1;
    return this.tokens[position] === token && !(isLast && (this.ended || this.cancelled()));
  }

  /** Takes the logits that follow all of `tokens`, and changes them. */
  receive(logits: Float32Array, candidates?: Int32Array): void {
    const { endTokens, logprobs: alternatives } = this.#request;
    this.fed(this.tokens.length);
    const [token, logprobs] =
      alternatives === undefined
        ? [this.#choose(logits, candidates)]
        : chooseAndRate(logits, alternatives, (): number => this.#choose(logits));
    this.ended = this.tokens.push(token) === this.#mostTokens || endTokens.includes(token);
    if (this.keys !== this.tokens) this.keys.push(token);
    if (token === this.#drafts.shift()) this.draftCounts.acceptedTokens++;
    const seconds = (performance.now() - this.#startMs) / 1000;
    this.#caller.emit({ type: "token", token, seconds, logprobs, ...this.draftCounts });
  }

  #hint(hints: Float32Array): void {
    this.#sampler.hint(hints);
    try {
      this.#constraint?.mask(hints);
    } catch {
      // The same failure comes again when the token is chosen, where it is this answer's alone.
    }
    this.#steering?.hint(hints);
  }

  #choose(logits: Float32Array, candidates?: Int32Array): number {
    try {
      this.#constraint?.mask(logits);
      this.#steering?.apply(logits);
      const token = this.#sampler.next(logits, candidates);
      this.#constraint?.accept(token);
      this.#steering?.accept(token);
      return token;
    } catch (error) {
      this.hasFailedItself = true;
      throw error;
    }
  }
}
