import { withCode } from "../../errors.js";
import { WatchedFiles } from "../../formats/identity.js";
import { openCheckpoint } from "../../formats/open.js";
import { ReadFailure } from "../../platform/file-errors.js";
import { tidyHeap } from "../../platform/garbage.js";
import { heartbeat } from "../../platform/heartbeat.js";
import { type BenchmarkRequest, type BenchmarkResult, benchmark } from "../measure/benchmark.js";
import {
  type Continuation,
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
import { checkGivesLogits, checkPrompt } from "../runtime/limits.js";
import { describeModel, loadRuntime, planRuntime } from "../runtime/load.js";
import type { Runtime, Sequence } from "../runtime/types.js";
import { type Caller, Cancelled, type Progress } from "../scheduler/caller.js";
import { type EmbeddingRequest, embedTokens } from "../scheduler/embedding.js";
import { Generation, type GenerationEvent, type GenerationRequest } from "../scheduler/generation.js";
import { Scheduler } from "../scheduler/scheduler.js";
import { Speculator } from "../speculation/speculator.js";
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
  "facts" | "plan" | "gpu" | "backend" | "threads" | "precision" | "trunk" | "directIo" | "sight"
> & { identity: string };

/** What a model would be loaded as. */
export type Planned = Pick<Loaded, "facts" | "plan" | "gpu" | "backend">;

interface Hosted extends Residence {
  scheduler: Scheduler;
  files: WatchedFiles;
}

/** The least answer that runs the whole model. */
const TRIAL: GenerationRequest = {
  prompt: { tokens: [0], boundaries: [] },
  sampling: {
    temperature: 0,
    topK: 0,
    topP: 1,
    minP: 0,
    repetitionPenalty: 1,
    presencePenalty: 0,
    frequencyPenalty: 0,
    seed: 0,
  },
  endTokens: [],
  maxTokens: 1,
};

/** The worker's methods. `load` comes first, and the others may overlap. */
export class EngineService {
  readonly #notice: (message: string) => void;
  #loading?: Promise<unknown>;
  #residence?: Hosted;
  /** The latest failure of a pass, until `probe` finds that it is over. */
  #fault?: unknown;
  #heatSavedMs = -Infinity;

  constructor(notice: (message: string) => void) {
    this.#notice = notice;
  }

  /** Loads nothing, and refuses what `load` would, except that a context is cut to the model's own limit. */
  plan({ path, name, options }: LoadRequest): Promise<Planned> {
    const checkpoint = { ...openCheckpoint(path, { name }), embedsOnly: options.embedsOnly };
    const context = options.context && Math.min(options.context, describeModel(checkpoint).maxContext);
    return planRuntime(checkpoint, { ...options, context });
  }

  load(request: LoadRequest, caller: Caller<Progress>): Promise<Loaded> {
    heartbeat();
    const loading = this.#load(request, caller);
    this.#loading = loading.catch((): void => {});
    return loading;
  }

  async generate(request: GenerationRequest, caller: Caller<GenerationEvent>): Promise<void> {
    const { runtime, scheduler, files } = this.#loaded;
    checkGivesLogits(runtime);
    checkPrompt(runtime, request.prompt.tokens);
    files.checkPaths();
    const emit = (event: GenerationEvent): void => {
      // A token leaves this thread only once the weights behind it are known to be those that were loaded.
      files.check();
      caller.emit(event);
    };
    const generation = new Generation(request, runtime.plan.context, { cancelled: caller.cancelled, emit });
    try {
      await scheduler.generate(generation);
    } catch (error) {
      if (generation.hasFailedItself && !files.change()) throw error;
      this.#fault = error;
      throw files.change() ?? withCode(error, "engine_failed");
    } finally {
      if (performance.now() - this.#heatSavedMs > HEAT_SAVE_INTERVAL_MS) {
        runtime.saveHeat();
        this.#heatSavedMs = performance.now();
      }
      tidyHeap();
    }
  }

  /** Throws if the model's files have been changed or replaced. */
  checkFiles(_: undefined): void {
    this.#loaded.files.checkPaths();
  }

  /** Throws while the model's files are changed or replaced, or while the latest fault lasts. */
  async probe(_: undefined, caller: Caller<GenerationEvent>): Promise<void> {
    const { files, scheduler } = this.#loaded;
    const fault = this.#fault;
    files.checkPaths();
    if (fault instanceof ReadFailure) files.reread(fault.range);
    // Answers that are running show by themselves whether passes work.
    else if (fault !== undefined && scheduler.status().running === 0) await this.generate(TRIAL, caller);
    if (this.#fault === fault) this.#fault = undefined;
  }

  /** Answers that are running pause for the length of the text. */
  async embed(request: EmbeddingRequest, { cancelled }: Caller<never>): Promise<Float32Array> {
    const { runtime, cache, scheduler, files } = this.#loaded;
    try {
      const vector = await scheduler.between(1, () => embedTokens(runtime, cache, request, cancelled));
      files.check();
      return vector;
    } catch (error) {
      if (error instanceof Cancelled) throw error;
      if (error instanceof ReadFailure) this.#fault = error;
      throw files.change() ?? withCode(error, "engine_failed");
    } finally {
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
    const { scheduler, files, model } = residence;
    // Without an identity, the state of a model whose files have changed is never used again.
    const identity = (): string | undefined => (files.change() ? undefined : model.identity);
    return scheduler.between(0, () =>
      saveSession({ ...residence, model: { ...model, identity: identity() } }, path, conversation),
    );
  }

  async loadSession(path: string): Promise<Conversation> {
    const residence = this.#loaded;
    const { stale, ...conversation } = await residence.scheduler.between(1, () => loadSession(residence, path));
    if (stale) this.#notice(`The session ${path} ${stale}, so its conversation will be computed again.`);
    return conversation;
  }

  evaluate(request: TokensRequest, caller: Caller<Progress>): Promise<Continuation> {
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
    const { runtime, cache, scheduler, files } = this.#residence;
    this.#residence = undefined;
    await scheduler.between(cache.sequences.length, () => cache.free());
    await runtime.close();
    files.close();
  }

  async #load(
    { path, name: givenName, options, leastContext, prefixDiskBytes }: LoadRequest,
    caller: Caller<Progress>,
  ): Promise<Loaded> {
    const checkpoint = { ...openCheckpoint(path, { name: givenName }), embedsOnly: options.embedsOnly };
    const files = new WatchedFiles(checkpoint);
    let reported = 0;
    const progress = (done: number, total: number): void => {
      heartbeat();
      if (done < total && done - reported < total / LOAD_REPORTS) return;
      reported = done;
      caller.emit({ done, total });
    };
    const runtime = await loadRuntime(
      checkpoint,
      { ...options, leastContext },
      { progress, notice: this.#notice },
    ).catch((error: unknown): never => {
      throw files.change() ?? error;
    });
    const { identity } = files;
    const { name, fingerprint } = checkpoint;
    const store = prefixDiskBytes ? openPrefixStore(files, runtime, prefixDiskBytes, this.#notice) : undefined;
    const cache = new PrefixCache(runtime, store);
    this.#residence = {
      model: { name, fingerprint, identity },
      runtime,
      cache,
      files,
      scheduler: new Scheduler(
        runtime,
        cache,
        runtime.speculation.mostDrafts > 0 ? new Speculator(runtime) : undefined,
      ),
    };
    // The runtime opened the files by their paths.
    files.checkPaths();
    const { facts, plan, gpu, backend, threads, precision, trunk, directIo, sight } = runtime;
    return { facts, plan, gpu, backend, threads, precision, trunk, directIo, sight, identity };
  }

  get #loaded(): Hosted {
    if (!this.#residence) throw new Error("No model is loaded.");
    return this.#residence;
  }

  /** Lends every sequence, empty, to work that keeps nothing in them. */
  #borrow<T>(work: (runtime: Runtime, states: Sequence[]) => Promise<T>): Promise<T> {
    const { runtime, cache, scheduler, files } = this.#loaded;
    checkGivesLogits(runtime);
    return scheduler.between(cache.sequences.length, async (): Promise<T> => {
      for (const sequence of cache.sequences) {
        await sequence.reclaim();
        sequence.rewind(0);
        sequence.tokens = [];
      }
      const states = cache.sequences.map((sequence) => sequence.state);
      return work(runtime, states).finally(() => files.check());
    });
  }
}
