import type { Runtime, Segment, Sequence } from "../runtime/types.js";
import type { DraftCounts } from "../scheduler/generation.js";
import type { Drafter } from "../speculation/drafter.js";
import { HeadDrafter, HeadRecord } from "../speculation/head.js";
import { Speculator } from "../speculation/speculator.js";
import { type FeedObserver, runPass } from "./feed.js";

export interface Decoding extends Pick<Segment, "state" | "topK"> {
  /** It grows by `count`. The state must hold what comes before its last token. */
  readonly tokens: number[];
  readonly count: number;
  choose(logits: Float32Array, candidates?: Int32Array): number;
  /** In place of the model's own. */
  readonly drafters?: readonly Drafter[];
}

/** Decodes one sequence with drafts. With `--draft N` the last few tokens get none, so that every round has N. */
export async function speculate(runtime: Runtime, decoding: Decoding, observer: FeedObserver): Promise<DraftCounts> {
  const { state, tokens, topK, choose } = decoding;
  const speculator = new Speculator(runtime);
  const { drafters = speculator.draftersFor(tokens, state) } = decoding;
  const { draft, mostDrafts } = runtime.speculation;
  const end = tokens.length + decoding.count;
  const counts = { draftedTokens: 0, acceptedTokens: 0 };
  while (tokens.length < end) {
    const from = tokens.length - 1;
    const left = end - tokens.length;
    const wanted = draft === "auto" ? left - 1 : left >= mostDrafts ? mostDrafts : 0;
    const room = Math.min(wanted, runtime.plan.context - state.position - 1);
    const [drafts] = await speculator.draft([{ drafters, room }]);
    const fed = [tokens[from], ...drafts];
    const segment: Segment = {
      kind: drafts.length > 0 ? "verify" : "decode",
      tokens: fed,
      state,
      topK,
      logitsWanted: "all",
      onLogits(logits: Float32Array, index: number, candidates?: Int32Array): void {
        tokens.push(choose(logits, candidates));
        if (tokens.at(-1) === drafts[index]) counts.acceptedTokens++;
      },
      accepts: (index: number): boolean => tokens[from + index] === fed[index] && from + index + 1 < end,
    };
    const startMs = performance.now();
    await runPass(runtime, [segment], { cancelled: observer.cancelled });
    speculator.record([drafts], performance.now() - startMs);
    counts.draftedTokens += drafts.length;
    observer.fed?.(tokens.length - 1 - from);
  }
  return counts;
}

/**
 * Runs the prediction head, if there is one, and then replaces its drafts. Each is the token that `text` has there with
 * this `chance`, and otherwise another. `tokens` is the start of `text`.
 */
export function simulatedDrafter(
  runtime: Runtime,
  state: Sequence,
  { tokens, text }: { tokens: readonly number[]; text: readonly number[] },
  chance: number,
  random: () => number,
): Drafter {
  const { vocabulary } = runtime.facts;
  const otherThan = (token: number): number => (token + 1 + Math.floor(random() * (vocabulary - 1))) % vocabulary;
  return new HeadDrafter(tokens, new HeadRecord(), async (most: number): Promise<number[]> => {
    const { hasHead } = runtime.speculation;
    const count = hasHead ? (await runtime.predict(state, tokens[tokens.length - 1], most)).length : most;
    const coming = text.slice(tokens.length, tokens.length + count);
    return coming.map((token: number): number => (random() < chance ? token : otherThan(token)));
  });
}
