import { TierwiseError } from "../../errors.js";
import { checkContext, checkTokens } from "../runtime/limits.js";
import type { Runtime, Sequence } from "../runtime/types.js";
import { argmax, logProbability } from "../sampling/logits.js";
import type { Caller, Progress } from "../scheduler/caller.js";
import { countingObserver, feed } from "./feed.js";
import { withLogitsFile } from "./logits-file.js";

export interface TokensRequest {
  tokens: number[];
  /** How many tokens to add, each the likeliest. */
  greedy: number;
  logitsFile?: string;
}

export interface Score {
  /** Absent when no token was scored. */
  perplexity?: number;
  scoredTokens: number;
}

class Scorer {
  #total = 0;
  #count = 0;

  add(logits: Float32Array, token: number): void {
    this.#total -= logProbability(logits, token);
    this.#count++;
  }

  get score(): Score {
    return { perplexity: this.#count > 0 ? Math.exp(this.#total / this.#count) : undefined, scoredTokens: this.#count };
  }
}

/** Feeds exactly these tokens from an empty context, and continues greedily past any end token. */
export async function evaluateTokens(
  runtime: Runtime,
  state: Sequence,
  { tokens, greedy: count, logitsFile }: TokensRequest,
  caller: Caller<Progress>,
): Promise<Score & { greedy: number[] }> {
  checkTokens(tokens, runtime.facts.vocabulary);
  // The last greedy token is never fed.
  const total = tokens.length + Math.max(count - 1, 0);
  checkContext(runtime, total, count > 1 ? "The input with its greedy continuation" : "The input");
  const observer = countingObserver(total, caller.cancelled, caller.emit);
  const scorer = new Scorer();
  const greedy: number[] = [];
  const pick = (logits: Float32Array): void => {
    if (greedy.length < count) greedy.push(argmax(logits));
  };

  await withLogitsFile(logitsFile, (write) => {
    const onLogits = (logits: Float32Array, index: number): void => {
      write(logits);
      if (index + 1 < tokens.length) scorer.add(logits, tokens[index + 1]);
      else pick(logits);
    };
    return feed(runtime, { kind: "prefill", tokens, state, logitsWanted: "all", onLogits }, observer);
  });
  while (greedy.length < count) {
    await feed(
      runtime,
      { kind: "decode", tokens: greedy.slice(-1), state, logitsWanted: "last", onLogits: pick },
      observer,
    );
  }
  return { greedy, ...scorer.score };
}

export interface PerplexityRequest {
  tokens: number[];
  /** Scores as llama-perplexity does: only whole windows of this length, and only their second halves. */
  window?: number;
  /** Takes the first place of each such window. */
  startToken?: number;
  logitsFile?: string;
}

function cutWindows({ tokens, window, startToken }: PerplexityRequest, context: number): number[][] {
  const length = window ?? context;
  const shortest = window ?? 2;
  if (tokens.length < shortest) {
    throw new TierwiseError(`The text has ${tokens.length} tokens, and scoring needs ${shortest}. Give a longer text.`);
  }
  const windows: number[][] = [];
  for (let start = 0; start + shortest <= tokens.length; start += length) {
    const part = tokens.slice(start, start + length);
    if (window !== undefined && startToken !== undefined) part[0] = startToken;
    windows.push(part);
  }
  return windows;
}

/** Scores a text in independent windows. */
export async function measurePerplexity(
  runtime: Runtime,
  state: Sequence,
  request: PerplexityRequest,
  caller: Caller<Progress>,
): Promise<Score & { windows: number }> {
  checkTokens(request.tokens, runtime.facts.vocabulary);
  checkContext(runtime, request.window ?? 2, "A window");
  const windows = cutWindows(request, runtime.plan.context);
  const unscored = Math.floor((request.window ?? 0) / 2);
  const total = windows.reduce((sum, window) => sum + window.length, 0);
  const observer = countingObserver(total, caller.cancelled, caller.emit);
  const scorer = new Scorer();

  await withLogitsFile(request.logitsFile, async (write) => {
    for (const window of windows) {
      const tokens = window.slice(unscored);
      const onLogits = (logits: Float32Array, index: number): void => {
        write(logits);
        if (index + 1 < tokens.length) scorer.add(logits, tokens[index + 1]);
      };
      state.truncate(0);
      await feed(
        runtime,
        { kind: "prefill", tokens: window.slice(0, unscored), state, logitsWanted: "none" },
        observer,
      );
      await feed(runtime, { kind: "prefill", tokens, state, logitsWanted: "all", onLogits }, observer);
    }
  });
  return { windows: windows.length, ...scorer.score };
}
