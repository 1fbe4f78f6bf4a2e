import { openCheckpoint } from "../../formats/open.js";
import { tidyHeap } from "../../platform/garbage.js";
import { type BenchmarkRequest, type BenchmarkResult, benchmark } from "../measure/benchmark.js";
import {
  evaluateTokens,
  measurePerplexity,
  type PerplexityRequest,
  type Score,
  type TokensRequest,
} from "../measure/evaluate.js";
import type { RuntimeOptions } from "../planning/options.js";
import { PrefixCache } from "../prefix/cache.js";
import type { Conversation } from "../prefix/session-file.js";
import { loadSession, type Residence, saveSession } from "../prefix/sessions.js";
import { openPrefixStore } from "../prefix/store.js";
import { checkPrompt } from "../runtime/limits.js";
import { loadRuntime } from "../runtime/load.js";
import type { Runtime, Sequence } from "../runtime/types.js";
import type { Caller, Progress } from "../scheduler/caller.js";
import { Generation, type GenerationEvent, type GenerationRequest } from "../scheduler/generation.js";
import { Scheduler } from "../scheduler/scheduler.js";
import type { Status } from "./status.js";

/** Heat is also saved at close, but a process may end without closing. */
const HEAT_SAVE_INTERVAL_MS = 60_000;
/** Each report wakes the calling thread, and a model has tens of thousands of pieces. */
const LOAD_REPORTS = 200;

export interface LoadRequest {
  path: string;
  /** What the model is called, where its path does not say. */
  name?: string;
  options: RuntimeOptions;
  /** An automatic context is raised to this many tokens, as far as the model allows. */
  leastContext?: number;
  /** The most that saved prefixes may take on disk. Without it, none are read or written. */
  prefixDiskBytes?: number | "auto";
}

/** What a model was loaded as. */
export type Loaded = Pick<
  Runtime,
  "facts" | "plan" | "gpu" | "backend" | "threads" | "precision" | "trunk" | "directIo"
>;

/** The worker's methods. `load` comes first, and the others may overlap. */
export class EngineService {
  readonly #notice: (message: string) => void;
  #loading?: Promise<unknown>;
  #residence?: Residence & { scheduler: Scheduler };
  #heatSavedMs = -Infinity;

  constructor(notice: (message: string) => void) {
    this.#notice = notice;
  }

  load(request: LoadRequest, caller: Caller<Progress>): Promise<Loaded> {
    const loading = this.#load(request, caller);
    this.#loading = loading.catch((): void => {});
    return loading;
  }

  async generate(request: GenerationRequest, caller: Caller<GenerationEvent>): Promise<void> {
    const { runtime, scheduler } = this.#loaded;
    checkPrompt(runtime, request.prompt.tokens);
    try {
      await scheduler.generate(new Generation(request, runtime.plan.context, caller));
    } finally {
      if (performance.now() - this.#heatSavedMs > HEAT_SAVE_INTERVAL_MS) {
        runtime.saveHeat();
        this.#heatSavedMs = performance.now();
      }
      tidyHeap();
    }
  }

  status(_: undefined): Status {
    const { runtime, cache, scheduler } = this.#loaded;
    const { plan } = runtime;
    return {
      ...scheduler.status(),
      prefixes: cache.status(),
      backend: runtime.backend,
      plan,
      counters: runtime.counters(),
      tiers: runtime.tiers(),
    };
  }

  saveSession({ path, ...conversation }: Conversation & { path: string }): Promise<void> {
    const residence = this.#loaded;
    return residence.scheduler.between(0, () => saveSession(residence, path, conversation));
  }

  async loadSession(path: string): Promise<Conversation> {
    const residence = this.#loaded;
    const { stale, ...conversation } = await residence.scheduler.between(1, () => loadSession(residence, path));
    if (stale) this.#notice(`The session ${path} ${stale}, so its conversation will be computed again.`);
    return conversation;
  }

  evaluate(request: TokensRequest, caller: Caller<Progress>): Promise<Score & { greedy: number[] }> {
    return this.#borrow((runtime, [state]) => evaluateTokens(runtime, state, request, caller));
  }

  perplexity(request: PerplexityRequest, caller: Caller<Progress>): Promise<Score & { windows: number }> {
    return this.#borrow((runtime, [state]) => measurePerplexity(runtime, state, request, caller));
  }

  benchmark(request: BenchmarkRequest, caller: Caller<Progress>): Promise<BenchmarkResult> {
    return this.#borrow((runtime, states) => benchmark(runtime, states, request, caller));
  }

  /** Waits for the other calls, which their caller has cancelled, and for states that are being saved. */
  async close(_: undefined): Promise<void> {
    await this.#loading;
    if (!this.#residence) return;
    const { runtime, cache, scheduler } = this.#residence;
    this.#residence = undefined;
    await scheduler.between(cache.sequences.length, () => cache.free());
    await runtime.close();
  }

  async #load(
    { path, name: givenName, options, leastContext, prefixDiskBytes }: LoadRequest,
    caller: Caller<Progress>,
  ): Promise<Loaded> {
    const checkpoint = openCheckpoint(path, { name: givenName });
    let reported = 0;
    const progress = (done: number, total: number): void => {
      if (done < total && done - reported < total / LOAD_REPORTS) return;
      reported = done;
      caller.emit({ done, total });
    };
    const runtime = await loadRuntime(checkpoint, { ...options, leastContext }, { progress, notice: this.#notice });
    const { name, fingerprint } = checkpoint;
    const store = prefixDiskBytes ? openPrefixStore(fingerprint, runtime, prefixDiskBytes, this.#notice) : undefined;
    const cache = new PrefixCache(runtime, store);
    this.#residence = { model: { name, fingerprint }, runtime, cache, scheduler: new Scheduler(runtime, cache) };
    const { facts, plan, gpu, backend, threads, precision, trunk, directIo } = runtime;
    return { facts, plan, gpu, backend, threads, precision, trunk, directIo };
  }

  get #loaded(): Residence & { scheduler: Scheduler } {
    if (!this.#residence) throw new Error("No model is loaded.");
    return this.#residence;
  }

  /** Lends every sequence, empty, to work that keeps nothing in them. */
  #borrow<T>(work: (runtime: Runtime, states: Sequence[]) => Promise<T>): Promise<T> {
    const { runtime, cache, scheduler } = this.#loaded;
    return scheduler.between(cache.sequences.length, async (): Promise<T> => {
      for (const sequence of cache.sequences) {
        await sequence.reclaim();
        sequence.rewind(0);
        sequence.tokens = [];
      }
      return work(
        runtime,
        cache.sequences.map((sequence) => sequence.state),
      );
    });
  }
}
