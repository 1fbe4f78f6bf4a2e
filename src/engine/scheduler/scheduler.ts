import { setImmediate, setTimeout } from "node:timers/promises";
import { landmarksOf } from "../../policy/snapshots.js";
import type { PrefixCache } from "../prefix/cache.js";
import type { CachedSequence } from "../prefix/cached-sequence.js";
import type { Runtime } from "../runtime/types.js";
import type { Speculator } from "../speculation/speculator.js";
import { Batch, isOver, type Member } from "./batch.js";
import { Cancelled } from "./caller.js";
import type { Generation } from "./generation.js";

/** Reading a saved state lets the other answers have a token this often. */
const READING_PAUSE_MS = 100;
/** With nothing else to do, an answer ends only once its state is on disk, unless that takes longer than this. */
const SAVING_WAIT_MS = 250;

/** Running totals since the model was loaded. */
export interface TokenTotals {
  prompt: number;
  /** Those of the prompts' tokens that were not computed again. */
  cached: number;
  generated: number;
  /** Drafts that were verified, and those of them that were right. */
  drafted: number;
  accepted: number;
}

export interface SchedulerStatus {
  /** Answers that have a sequence, and answers that wait for one. */
  running: number;
  waiting: number;
  tokens: TokenTotals;
}

interface Outcome {
  resolve(): void;
  reject(error: unknown): void;
}

interface WaitingAnswer extends Outcome {
  readonly generation: Generation;
}

/** Other work on the model. It runs between passes, once this many sequences are idle. */
interface Chore {
  readonly sequences: number;
  run(): Promise<void>;
}

/** Gives answers their sequences in the order of their arrival, and runs passes for as long as there is work. */
export class Scheduler {
  readonly #cache: PrefixCache;
  readonly #batch: Batch;
  readonly #speculator?: Speculator;
  /** A pass must have a row for each. */
  readonly #mostRunning: number;
  readonly #waiting = new Set<WaitingAnswer | Chore>();
  #running: (Member & Outcome)[] = [];
  readonly #tokens: TokenTotals = { prompt: 0, cached: 0, generated: 0, drafted: 0, accepted: 0 };
  #isWorking = false;

  /** Without a `speculator`, each pass gives an answer one token. */
  constructor(runtime: Runtime, cache: PrefixCache, speculator?: Speculator) {
    this.#cache = cache;
    this.#batch = new Batch(runtime, cache, speculator);
    this.#speculator = speculator;
    this.#mostRunning = Math.min(runtime.plan.sequences, runtime.plan.chunk);
  }

  status(): SchedulerStatus {
    const waiting = [...this.#waiting].filter((item) => "generation" in item);
    const tokens = { ...this.#tokens };
    for (const { generation } of this.#running) addAnswer(tokens, generation);
    return { running: this.#running.length, waiting: waiting.length, tokens };
  }

  /** Resolves when the answer has ended or was cancelled. */
  generate(generation: Generation): Promise<void> {
    return new Promise((resolve, reject) => this.#enqueue({ generation, resolve, reject }));
  }

  /** Runs `work` while no pass runs, and at least this many sequences are idle. Later answers wait for it. */
  between<T>(sequences: number, work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => this.#enqueue({ sequences, run: () => work().then(resolve, reject) }));
  }

  #enqueue(item: WaitingAnswer | Chore): void {
    this.#waiting.add(item);
    if (!this.#isWorking) void this.#work();
  }

  /** A failure here is a bug that leaves the state unknown, so it is left to end the thread. */
  async #work(): Promise<void> {
    this.#isWorking = true;
    while (this.#waiting.size + this.#running.length > 0) {
      await this.#admit();
      await this.#batch.pass(this.#running, true);
      await this.#retire();
      // Settled promises alone never let the event loop turn. Calls arrive there, and background reads and writes end.
      await setImmediate();
    }
    this.#isWorking = false;
  }

  async #admit(): Promise<void> {
    let isBlocked = false;
    for (const item of this.#waiting) {
      if (!("generation" in item)) {
        isBlocked ||= item.sequences > this.#cache.idleSequences;
        if (isBlocked && item.sequences > 0) continue;
        this.#waiting.delete(item);
        await item.run();
      } else if (item.generation.ended || item.generation.cancelled()) {
        this.#waiting.delete(item);
        item.resolve();
      } else {
        isBlocked ||= this.#running.length === this.#mostRunning;
        if (!isBlocked && !this.#cache.willShare(item.generation.keys)) await this.#start(item);
      }
    }
  }

  async #start(answer: WaitingAnswer): Promise<void> {
    const { generation } = answer;
    const { tokens, boundaries } = generation.prompt;
    const startMs = performance.now();
    const sequence = await this.#cache.claim(generation.keys);
    let pausedMs = startMs;
    const pause = async (): Promise<void> => {
      if (generation.cancelled()) throw new Cancelled();
      if (performance.now() - pausedMs < READING_PAUSE_MS) return;
      await this.#batch.pass(this.#running, false);
      await setImmediate();
      pausedMs = performance.now();
    };
    try {
      const landmarks = landmarksOf(tokens.length, boundaries);
      await this.#cache.resume(sequence, generation.keys, generation.reusableTokens, landmarks, pause);
      generation.start(sequence.state.position, startMs);
      this.#tokens.prompt += tokens.length;
      this.#tokens.cached += sequence.state.position;
      const drafters = this.#speculator?.draftersFor(generation.tokens, sequence.state) ?? [];
      this.#running.push({ ...answer, sequence, drafters });
    } catch (error) {
      this.#cache.release(sequence);
      if (error instanceof Cancelled) answer.resolve();
      else answer.reject(error);
    }
    this.#waiting.delete(answer);
  }

  async #retire(): Promise<void> {
    for (const member of this.#running.filter(isOver)) {
      const { generation, sequence, failure, resolve, reject } = member;
      this.#running = this.#running.filter((other: Member): boolean => other !== member);
      addAnswer(this.#tokens, generation);
      if (failure) reject(failure.error);
      else await this.#saveEnd(sequence).then(resolve, reject);
      this.#cache.release(sequence);
    }
  }

  async #saveEnd(sequence: CachedSequence): Promise<void> {
    await this.#cache.saveEnd(sequence);
    if (this.#waiting.size + this.#running.length > 0) return;
    await Promise.race([sequence.reclaim(), setTimeout(SAVING_WAIT_MS, undefined, { ref: false })]);
  }
}

function addAnswer(totals: TokenTotals, { tokens, prompt, draftCounts }: Generation): void {
  totals.generated += tokens.length - prompt.tokens.length;
  totals.drafted += draftCounts.draftedTokens;
  totals.accepted += draftCounts.acceptedTokens;
}
