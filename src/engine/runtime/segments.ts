import { TierwiseError } from "../../errors.js";
import type { PassTokens, Run } from "../../layers/layer.js";
import type { LogitsReceiver } from "../../pass/head.js";
import type { PassRows } from "../../policy/heat.js";
import type { MemoryPlan } from "../../policy/plan.js";
import type { LiveSequence } from "./sequence.js";
import type { Segment } from "./types.js";

export interface WantedRow extends LogitsReceiver {
  /** Within the pass. */
  readonly row: number;
}

export interface PassLayout extends PassTokens {
  readonly wanted: readonly WantedRow[];
  readonly rows: PassRows;
}

/** Checks the segments of a pass, and puts their tokens end to end. */
export function layOut(
  segments: readonly Segment[],
  live: ReadonlySet<LiveSequence>,
  { context, chunk }: MemoryPlan,
  vocabulary: number,
): PassLayout {
  const tokens: number[] = [];
  const runs: Run[] = [];
  const wanted: WantedRow[] = [];
  const counts = { decode: 0, prefill: 0, endsPrompt: false };
  for (const segment of segments) {
    const sequence = segment.state as LiveSequence;
    const state = sequence.onCards ?? sequence.state;
    const [firstRow, rows, position] = [tokens.length, segment.tokens.length, sequence.position];
    if (!live.has(sequence) || runs.some((run: Run): boolean => run.state === state)) {
      throw new RangeError("A pass needs distinct, live sequences of its own model.");
    }
    if (firstRow + rows > chunk) throw new RangeError(`A pass takes at most ${chunk} tokens.`);
    if (position + rows > context) {
      throw new TierwiseError(
        `${position + rows} tokens do not fit the context of ${context}. Raise --context, or shorten the text.`,
      );
    }
    for (let index = 0; index < rows; index++) {
      const token = segment.tokens[index];
      if (!(Number.isInteger(token) && token >= 0 && token < vocabulary)) {
        throw new TierwiseError(
          `Token ${token} is not in this model's vocabulary, whose ids run from 0 to ${vocabulary - 1}.`,
        );
      }
      tokens.push(token);
      if (segment.logitsWanted === "all" || (segment.logitsWanted === "last" && index === rows - 1)) {
        const receive: WantedRow["receive"] = (logits, candidates) => segment.onLogits?.(logits, index, candidates);
        wanted.push({ row: firstRow + index, topK: segment.topK, receive });
      }
    }
    counts[segment.kind] += rows;
    counts.endsPrompt ||= segment.kind === "prefill" && segment.logitsWanted === "last";
    if (rows > 0) runs.push({ firstRow, rows, position, state, skipsHead: segment.skipsHead });
  }
  return { tokens: Int32Array.from(tokens), runs, wanted, rows: counts };
}
