import { setImmediate } from "node:timers/promises";
import { spansWithin } from "../../formats/pictures/views.js";
import { Pacer } from "../../policy/pacing.js";
import type { Stop } from "../../policy/snapshots.js";
import type { PrefixCache } from "../prefix/cache.js";
import type { CachedSequence } from "../prefix/cached-sequence.js";
import type { Runtime, Segment } from "../runtime/types.js";
import { rowsWithPictures } from "../runtime/vision.js";
import type { Drafter } from "../speculation/drafter.js";
import type { Speculator } from "../speculation/speculator.js";
import { Cancelled } from "./caller.js";
import type { Generation } from "./generation.js";

/** The prediction head reads only this much of a prompt's end, which bounds what it adds to the wait for an answer. */
const HEAD_PROMPT_TOKENS = 2048;

/** The vision tower lets the other answers have a token this often. */
const ENCODING_PAUSE_MS = 200;

/** An answer that has a sequence. */
export interface Member {
  readonly generation: Generation;
  readonly sequence: CachedSequence;
  readonly drafters: readonly Drafter[];
  failure?: { error: unknown };
  /** It shared a pass that failed. It runs alone until its next token, which shows whether it was the cause. */
  suspect?: boolean;
}

/** A member's part of one pass. */
interface Share {
  readonly member: Member;
  readonly from: number;
  readonly rows: number;
  readonly stop?: Stop;
}

const unfedTokens = ({ generation, sequence }: Member): number => generation.tokens.length - sequence.state.position;
const isDecoding = (member: Member): boolean =>
  unfedTokens(member) === 1 && member.generation.tokens.length > member.generation.prompt.tokens.length;

export const isOver = ({ generation, failure }: Member): boolean =>
  failure !== undefined || generation.ended || generation.cancelled();

function segmentOf({ member, from, rows }: Share, drafts: readonly number[] = []): Segment {
  const { generation, sequence } = member;
  const tokens = [...generation.tokens.slice(from, from + rows), ...drafts];
  generation.expect(drafts);
  return {
    kind: drafts.length > 0 ? "verify" : isDecoding(member) ? "decode" : "prefill",
    tokens,
    state: sequence.state,
    pictures: generation.prompt.pictures,
    logitsWanted: generation.isRating || drafts.length > 0 ? "all" : rows === unfedTokens(member) ? "last" : "none",
    topK: generation.topK,
    headReadsFrom: generation.prompt.tokens.length - HEAD_PROMPT_TOKENS,
    accepts: (index: number): boolean => !member.failure && generation.goesOnFrom(from + index, tokens[index]),
    onLogits(logits: Float32Array, index: number, candidates?: Int32Array): void {
      member.suspect = false;
      try {
        const position = from + index + 1;
        if (position < generation.prompt.tokens.length) generation.rate(logits, position);
        else if (!generation.ended) generation.receive(logits, candidates);
      } catch (error) {
        member.failure = { error };
      }
    },
  };
}

/** Runs passes that several answers share: a token of each that is being decoded, and either its drafts or a part of each prompt. */
export class Batch {
  readonly #runtime: Runtime;
  readonly #cache: PrefixCache;
  readonly #pacer: Pacer;
  readonly #speculator?: Speculator;

  constructor(runtime: Runtime, cache: PrefixCache, speculator?: Speculator) {
    this.#runtime = runtime;
    this.#cache = cache;
    this.#speculator = speculator;
    this.#pacer = new Pacer(runtime.plan);
  }

  /** One pass for these answers, or only for those that are being decoded. What fails becomes a member's `failure`. */
  async pass(members: readonly Member[], withPrompts: boolean): Promise<void> {
    const live = members.filter((member: Member): boolean => !isOver(member) && (withPrompts || isDecoding(member)));
    const suspect = live.find((member: Member): boolean => member.suspect === true);
    const chosen = suspect ? [suspect] : live;
    const decoders = chosen.filter(isDecoding);
    const granted = this.#sharePrompts(
      chosen.filter((member) => !isDecoding(member)),
      decoders.length,
    );
    for (const share of granted) await this.#encodePictures(share, decoders);
    const prompts = granted.filter(({ member }: Share): boolean => !isOver(member));
    const decoding = decoders
      .filter((member: Member): boolean => !isOver(member) && isDecoding(member))
      .map((member): Share => ({ member, from: member.sequence.state.position, rows: 1 }));
    const shares = [...decoding, ...prompts];
    if (shares.length === 0) return;

    const startMs = performance.now();
    if (!(await this.#forward(shares, prompts.length === 0 ? this.#speculator : undefined))) return;
    const promptRows = prompts.reduce((sum: number, { rows }: Share): number => sum + rows, 0);
    this.#pacer.record(promptRows, decoding.length, performance.now() - startMs);
    for (const { member, from, stop } of prompts) {
      try {
        member.generation.fed(member.sequence.state.position);
        await this.#cache.advanced(member.sequence, from, stop);
      } catch (error) {
        member.failure = { error };
      }
    }
  }

  async #encodePictures({ member, from, rows }: Share, decoders: readonly Member[]): Promise<void> {
    const { generation } = member;
    const spans = spansWithin(generation.prompt.pictures ?? [], from, from + rows);
    if (spans.length === 0) return;
    let pausedMs = performance.now();
    const pause = async (): Promise<void> => {
      if (generation.cancelled()) throw new Cancelled();
      if (performance.now() - pausedMs < ENCODING_PAUSE_MS) return;
      await this.pass(decoders, false);
      await setImmediate();
      pausedMs = performance.now();
    };
    try {
      await this.#runtime.encodePictures(spans, pause);
    } catch (error) {
      if (error instanceof Cancelled) return;
      generation.hasFailedItself = true;
      member.failure = { error };
    }
  }

  #sharePrompts(members: readonly Member[], decoders: number): Share[] {
    const { sight } = this.#runtime;
    const wishes = members.map((member: Member): Share => {
      const from = member.sequence.state.position;
      const stop = this.#cache.nextStop(member.sequence);
      const { pictures } = member.generation.prompt;
      const rows = stop ? stop.position - from : unfedTokens(member);
      const hasPictures = pictures && sight.kind !== "none";
      return {
        member,
        from,
        stop,
        rows: hasPictures ? rowsWithPictures(pictures, from, rows, sight.mostTokens) : rows,
      };
    });
    const granted = this.#pacer.divide(
      wishes.map(({ rows }: Share): number => rows),
      decoders,
    );
    return wishes.map((wish, index): Share => ({ ...wish, rows: granted[index] })).filter(({ rows }) => rows > 0);
  }

  async #forward(shares: readonly Share[], speculator?: Speculator): Promise<boolean> {
    // A pass that ends half-way costs every recurrent member its state, so it goes on while anyone wants it.
    const allCancelled = (shareDone = 0): boolean => {
      for (const { member, from, rows } of shares) member.generation.feeding(from + Math.floor(shareDone * rows));
      return shares.every(({ member }: Share): boolean => member.generation.cancelled());
    };
    try {
      const answers = shares.map(({ member }) => ({ drafters: member.drafters, room: member.generation.draftRoom }));
      const drafts = (await speculator?.draft(answers)) ?? [];
      const segments = shares.map((share: Share, index: number): Segment => segmentOf(share, drafts[index]));
      const startMs = performance.now();
      if (await this.#runtime.forward(segments, allCancelled)) {
        speculator?.record(drafts, performance.now() - startMs);
        return true;
      }
    } catch (error) {
      if (shares.length === 1) shares[0].member.failure = { error };
      else for (const { member } of shares) member.suspect = true;
    }
    for (const { member, from } of shares) member.sequence.rewind(from);
    return false;
  }
}
