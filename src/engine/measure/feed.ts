import { setImmediate } from "node:timers/promises";
import type { Runtime, Segment } from "../runtime/types.js";
import type { Progress } from "../scheduler/caller.js";
import { Cancelled } from "../scheduler/caller.js";

export interface FeedObserver {
  cancelled(): boolean;
  /** Called after each pass. */
  fed?(tokens: number): void;
}

export async function runPass(runtime: Runtime, segments: readonly Segment[], observer: FeedObserver): Promise<void> {
  if (observer.cancelled() || !(await runtime.forward(segments, observer.cancelled))) throw new Cancelled();
  observer.fed?.(segments.reduce((sum: number, { tokens }: Segment): number => sum + tokens.length, 0));
  // Settled promises alone never let the event loop turn, and background reads finish there.
  await setImmediate();
}

/** Feeds any number of tokens, a chunk at a time. `onLogits` gets indices into all of them. */
export async function feed(
  runtime: Runtime,
  { kind, tokens, state, logitsWanted, topK, onLogits, onDraftLogits }: Segment & { tokens: readonly number[] },
  observer: FeedObserver,
): Promise<void> {
  for (let start = 0; start < tokens.length; start += runtime.plan.chunk) {
    const end = Math.min(start + runtime.plan.chunk, tokens.length);
    const segment: Segment = {
      kind,
      tokens: tokens.slice(start, end),
      state,
      logitsWanted: logitsWanted === "last" && end < tokens.length ? "none" : logitsWanted,
      topK,
      onDraftLogits,
      onLogits: (logits, index, candidates) => onLogits?.(logits, start + index, candidates),
    };
    await runPass(runtime, [segment], observer);
  }
}

/** An observer that adds up the passes of several feeds. */
export function countingObserver(
  total: number,
  cancelled: () => boolean,
  report: (progress: Progress) => void,
): FeedObserver {
  let done = 0;
  report({ done, total });
  return {
    cancelled,
    fed(tokens: number): void {
      done += tokens;
      report({ done, total });
    },
  };
}
