import { TierwiseError } from "../../errors.js";
import type { PassTokens, Run } from "../../layers/layer.js";
import type { LogitsReceiver } from "../../pass/head.js";
import type { PassRows } from "../../policy/heat.js";
import type { LiveSequence } from "./sequence.js";
import type { Runtime, Segment } from "./types.js";
import type { Vision } from "./vision.js";

export interface WantedRow extends LogitsReceiver {
  /** Within the pass. */
  readonly row: number;
}

export interface PassLayout extends PassTokens {
  readonly wanted: readonly WantedRow[];
  readonly rows: PassRows;
  /** By run: its segment, and how many of its drafts have been accepted so far. */
  readonly segments: readonly Segment[];
  readonly accepted: readonly number[];
}

/** Checks the segments of a pass, and puts their tokens end to end. */
export function layOut(
  segments: readonly Segment[],
  live: ReadonlySet<LiveSequence>,
  { plan, facts, speculation }: Pick<Runtime, "plan" | "facts" | "speculation">,
  vision?: Vision,
): PassLayout {
  const [{ context, chunk }, { vocabulary }, { mostDrafts, mostRows }] = [plan, facts, speculation];
  const tokens: number[] = [];
  const runs: Run[] = [];
  const wanted: WantedRow[] = [];
  const fed: Segment[] = [];
  const accepted: number[] = [];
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
    const run = runs.length;
    const drafts = segment.kind === "verify" ? rows - 1 : 0;
    for (let index = 0; index < rows; index++) {
      const token = segment.tokens[index];
      if (!(Number.isInteger(token) && token >= 0 && token < vocabulary)) {
        throw new TierwiseError(
          `Token ${token} is not in this model's vocabulary, whose ids run from 0 to ${vocabulary - 1}.`,
        );
      }
      tokens.push(token);
      if (segment.logitsWanted === "all" || (segment.logitsWanted === "last" && index === rows - 1)) {
        const receive: WantedRow["receive"] = (logits, candidates) => {
          segment.onLogits?.(logits, index, candidates);
          if (index < drafts && segment.accepts?.(index + 1)) accepted[run]++;
        };
        const isWanted = drafts > 0 ? (): boolean => index === accepted[run] : undefined;
        wanted.push({ row: firstRow + index, topK: segment.topK, isWanted, receive });
      }
    }
    counts[segment.kind === "prefill" ? "prefill" : "decode"] += rows;
    counts.endsPrompt ||= segment.kind === "prefill" && segment.logitsWanted === "last";
    if (rows === 0) continue;
    const pictures = segment.pictures && vision?.forRun(segment.pictures);
    runs.push({ firstRow, rows, drafts, position, state, skipsHead: segment.skipsHead, pictures });
    fed.push(segment);
    accepted.push(0);
  }
  if (runs.some(({ drafts = 0 }: Run): boolean => drafts > 0 && (drafts > mostDrafts || tokens.length > mostRows))) {
    throw new RangeError(
      `A pass takes at most ${mostDrafts} drafts of a sequence, and then at most ${mostRows} tokens.`,
    );
  }
  return { tokens: Int32Array.from(tokens), runs, wanted, rows: counts, segments: fed, accepted };
}

/** A run's tokens, without the drafts that were rejected. */
export function keptTokens({ tokens, runs, accepted }: PassLayout, run: number): Int32Array {
  const { firstRow, rows, drafts = 0 } = runs[run];
  return tokens.subarray(firstRow, firstRow + rows - drafts + accepted[run]);
}
