import type { Prompt } from "../chat/format.js";
import { formatBytes } from "../errors.js";
import { ANSWER_TOKEN_BYTES, ratedTokenBytes } from "../library/memory.js";
import { sum } from "../numbers.js";
import { HttpError } from "./errors.js";
import { answerShareBytes } from "./memory.js";
import type { ModelFacts } from "./model.js";
import type { PreparedRequest } from "./request.js";

export interface Reservation {
  /** Rejects if the client leaves first. */
  readonly granted: Promise<void>;
  release(): void;
}

/**
 * The memory of replies. The engine does not wait for a slow reader, and a plain reply is sent only at its end, so a
 * request reserves room for all that it may generate. It waits until there is that room, in the order of arrival.
 */
export class ReplyMemory {
  #usedBytes = 0;
  readonly #waiting = new Set<() => boolean>();

  /** `extraBytes` are beside the share that the plan has for each sequence. */
  constructor(private readonly extraBytes: number) {}

  /** What a request must reserve. One that sets no length gets the most that fits, and one that sets more is refused. */
  plan(
    { prompts, options, steering, keepsAnswers }: PreparedRequest,
    { context }: ModelFacts,
  ): { maxTokens: number; bytes: number } {
    const tokenBytes = options.logprobs === undefined ? ANSWER_TOKEN_BYTES : ratedTokenBytes(options.logprobs);
    const mostBytes = this.extraBytes + answerShareBytes(context);
    const ratedOf = ({ tokens }: Prompt): number => (steering?.ratesPrompt ? tokens.length : 0);
    const held = (lengths: number[]): number => (keepsAnswers ? sum(lengths) : Math.max(...lengths));
    const answerTokens = Math.max(mostBytes / tokenBytes - held(prompts.map(ratedOf)), 0);
    const fittingTokens = Math.floor(answerTokens / (keepsAnswers ? prompts.length : 1));
    const maxTokens = options.maxTokens ?? fittingTokens;
    const lengths = prompts.map((prompt) => ratedOf(prompt) + Math.min(maxTokens, context - prompt.tokens.length));
    const bytes = tokenBytes * held(lengths);
    if (bytes <= mostBytes) return { maxTokens, bytes };
    throw new HttpError(
      400,
      `The reply could take ${formatBytes(bytes)} of memory, and one may take ${formatBytes(mostBytes)}. Ask for at most ${fittingTokens} tokens, or for fewer answers or log probabilities, or start with a larger --max-body.`,
    );
  }

  reserve(bytes: number, { context, parallel }: ModelFacts, signal: AbortSignal): Reservation {
    const totalBytes = this.extraBytes + parallel * answerShareBytes(context);
    let tryToStart = (): boolean => false;
    const granted = new Promise<void>((resolve, reject) => {
      tryToStart = (): boolean => {
        if (this.#usedBytes + bytes > totalBytes) return false;
        this.#usedBytes += bytes;
        resolve();
        return true;
      };
      signal.addEventListener("abort", () => reject(signal.reason));
    });
    this.#waiting.add(tryToStart);
    this.#startWaiting();
    const release = (): void => {
      if (!this.#waiting.delete(tryToStart)) this.#usedBytes -= bytes;
      this.#startWaiting();
    };
    return { granted, release };
  }

  #startWaiting(): void {
    for (const tryToStart of this.#waiting) {
      if (!tryToStart()) return;
      this.#waiting.delete(tryToStart);
    }
  }
}
