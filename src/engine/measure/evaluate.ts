import { TierwiseError } from "../../errors.js";
import { checkContext, checkTokens } from "../runtime/limits.js";
import type { Runtime, Sequence } from "../runtime/types.js";
import { argmax, logProbability } from "../sampling/logits.js";
import type { Caller, Progress } from "../scheduler/caller.js";
import type { DraftCounts } from "../scheduler/generation.js";
import { countingObserver, feed } from "./feed.js";
import { withLogitsFile } from "./logits-file.js";
import { speculate } from "./speculate.js";

export interface TokensRequest {
  tokens: number[];
  /** How many tokens to add, each the likeliest. */
  greedy: number;
  /** Whether those are decoded with drafts. */
  speculates?: boolean;
  logitsFile?: string;
  /** Takes the prediction head's logits, for every token but the first. */
  draftLogitsFile?: string;
}

export type Continuation = Score & Partial<DraftCounts> & { greedy: number[] };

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
  { tokens, greedy: count, speculates, logitsFile, draftLogitsFile }: TokensRequest,
  caller: Caller<Progress>,
): Promise<Continuation> {
  if (draftLogitsFile !== undefined && !runtime.speculation.hasHead) {
    throw new TierwiseError(
      "This model has no prediction head, so it has no draft logits. Give one with --draft-model.",
    );
  }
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
    const segment = { kind: "prefill", tokens, state, logitsWanted: "all", onLogits } as const;
    if (draftLogitsFile === undefined) return feed(runtime, segment, observer);
    return withLogitsFile(draftLogitsFile, (onDraftLogits) => feed(runtime, { ...segment, onDraftLogits }, observer));
  });
  if (speculates) {
    const text = [...tokens, ...greedy];
    const decoding = {
      state,
      tokens: text,
      count: count - greedy.length,
      choose: (logits: Float32Array) => argmax(logits),
    };
    const counts = await speculate(runtime, decoding, observer);
    return { greedy: text.slice(tokens.length), ...scorer.score, ...counts };
  }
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
