import { TierwiseError } from "../../errors.js";
import type { TIERS } from "../../store/experts/directory.js";
import { checkContext } from "../runtime/limits.js";
import type { Segment } from "../runtime/types.js";
import { type Counters, PHASES, type Profile, type Runtime, type Sequence } from "../runtime/types.js";
import { seededRandom } from "../sampling/random.js";
import { Sampler } from "../sampling/sampler.js";
import type { Caller, Progress } from "../scheduler/caller.js";
import type { DraftCounts } from "../scheduler/generation.js";
import { countingObserver, feed, runPass } from "./feed.js";
import { simulatedDrafter, speculate } from "./speculate.js";

const REPORT_INTERVAL_MS = 500;
/** Each token is sampled as an answer's would be, although a random one is fed in its place. */
const USUAL_SAMPLING = {
  temperature: 0.8,
  topK: 40,
  topP: 0.95,
  minP: 0,
  repetitionPenalty: 1,
  presencePenalty: 0,
  frequencyPenalty: 0,
};

export interface BenchmarkRequest {
  /** Tokens of each phase; 0 skips it. */
  prompt: number;
  generate: number;
  /** Tokens in the context before each phase. */
  depth: number;
  seed: number;
  profile: boolean;
  /** Decodes with drafts, each of which is right with this chance. */
  accept?: number;
}

export interface PhaseResult {
  tokens: number;
  seconds: number;
  tokensPerSecond: number;
  /** The share of expert uses that needed no read; 1 for a dense model. */
  hitRate: number;
  /** The shares of expert uses that each tier served. */
  hitRates: Record<(typeof TIERS)[number], number>;
  weightBytesPerToken: number;
  /** `bus` counts activations and state, and `swap` counts experts. */
  gpuWaitsPerToken: number;
  gpuDispatchesPerToken: number;
  busBytesPerToken: number;
  swapBytesPerToken: number;
  diskBytesPerToken: number;
  /** Of those, the bytes that were read ahead on a guess that was right, and on one that was wrong. */
  usefulGuessBytesPerToken: number;
  wastedGuessBytesPerToken: number;
  /** Milliseconds per token. */
  profile?: Profile;
}

export interface BenchmarkResult {
  prefill?: PhaseResult;
  /** Its tokens are those that were kept. */
  decode?: PhaseResult & Partial<DraftCounts>;
  /** Decoding in every sequence at once, if there are several. Its tokens are those of all of them. */
  together?: PhaseResult & { streams: number };
}

async function timePhase(
  runtime: Runtime,
  tokens: number,
  profiled: boolean,
  work: () => Promise<void>,
): Promise<PhaseResult> {
  const before = { ...runtime.counters() };
  const startMs = performance.now();
  let profile: Profile | undefined;
  if (profiled) {
    profile = { ...(await runtime.profile(work)) };
    for (const phase of PHASES) profile[phase] /= tokens;
  } else {
    await work();
  }
  const seconds = (performance.now() - startMs) / 1000;
  const after = runtime.counters();
  const perToken = (name: keyof Counters): number => (after[name] - before[name]) / tokens;
  const uses = perToken("expertHits") + perToken("expertMisses");
  const [vram, disk] = [perToken("vramHits") / uses || 0, perToken("expertMisses") / uses || 0];
  return {
    tokens,
    seconds,
    tokensPerSecond: tokens / seconds,
    hitRate: 1 - disk,
    hitRates: { vram, ram: Math.max(1 - disk - vram, 0), disk },
    weightBytesPerToken: perToken("weightBytes"),
    diskBytesPerToken: perToken("diskBytes"),
    usefulGuessBytesPerToken: perToken("usefulGuessBytes"),
    wastedGuessBytesPerToken: perToken("wastedGuessBytes"),
    gpuWaitsPerToken: perToken("gpuWaits"),
    gpuDispatchesPerToken: perToken("gpuDispatches"),
    busBytesPerToken: perToken("busBytes"),
    swapBytesPerToken: perToken("swapBytes"),
    profile,
  };
}

/** Each report wakes the calling thread, which takes a core from the work that is being timed. */
function nowAndThen(report: (progress: Progress) => void): (progress: Progress) => void {
  let nextMs = 0;
  return (progress: Progress): void => {
    if (performance.now() < nextMs && progress.done < progress.total) return;
    nextMs = performance.now() + REPORT_INTERVAL_MS;
    report(progress);
  };
}

/** Times a prompt and decoding on random tokens: greedy text from a noise model repeats itself and flatters a cache. */
export async function benchmark(
  runtime: Runtime,
  states: readonly Sequence[],
  { prompt, generate, depth, seed, profile, accept }: BenchmarkRequest,
  caller: Caller<Progress>,
): Promise<BenchmarkResult> {
  checkContext(runtime, depth + Math.max(prompt, generate), "The benchmark");
  if (states.length > runtime.plan.chunk) {
    throw new TierwiseError(
      `A pass of ${runtime.plan.chunk} tokens cannot serve ${states.length} streams. Raise --chunk.`,
    );
  }
  const [state] = states;
  const random = seededRandom(seed);
  const draw = (length: number): number[] =>
    Array.from({ length }, () => Math.floor(random() * runtime.facts.vocabulary));
  const sharedTokens = states.length > 1 ? states.length * generate : 0;
  const total = depth + prompt + generate + sharedTokens;
  const observer = countingObserver(total, caller.cancelled, nowAndThen(caller.emit));
  const uncounted = { cancelled: caller.cancelled };
  const sampler = new Sampler({ ...USUAL_SAMPLING, seed }, []);
  const onLogits: Segment["onLogits"] = (logits, _, candidates) => void sampler.next(logits, candidates);
  const step = { kind: "decode", state, logitsWanted: "last", topK: { k: sampler.topK }, onLogits } as const;
  if (generate > 0) runtime.finishLoading();

  await feed(runtime, { ...step, tokens: draw(1) }, uncounted);
  state.truncate(0);
  const past = { kind: "prefill", tokens: draw(depth), state, logitsWanted: "none" } as const;
  await feed(runtime, past, observer);

  const result: BenchmarkResult = {};
  if (prompt > 0) {
    await state.settle();
    const snapshot = !state.canTruncate && depth > 0 && runtime.plan.snapshots > 0 ? state.snapshot() : undefined;
    try {
      const tokens = draw(prompt);
      result.prefill = await timePhase(runtime, prompt, profile, () =>
        feed(runtime, { ...step, kind: "prefill", tokens }, observer),
      );
      if (snapshot) state.restore(snapshot);
      else state.truncate(state.canTruncate ? depth : 0);
    } finally {
      snapshot?.free();
    }
  }
  if (generate > 0) {
    if (state.position < depth) await feed(runtime, past, uncounted);
    const tokens = draw(generate);
    let counts: DraftCounts | undefined;
    const plainly = async (): Promise<void> => {
      for (const token of tokens) await feed(runtime, { ...step, tokens: [token] }, observer);
    };
    const withDrafts = async (): Promise<void> => {
      const known = { text: [...tokens, ...draw(1)], tokens: tokens.slice(0, 1) };
      const choose = (logits: Float32Array, candidates?: Int32Array): number => {
        sampler.next(logits, candidates);
        return known.text[known.tokens.length];
      };
      const drafters = [simulatedDrafter(runtime, state, known, accept as number, random)];
      counts = await speculate(runtime, { ...step, tokens: known.tokens, count: generate, choose, drafters }, observer);
    };
    const timed = await timePhase(runtime, generate, profile, accept === undefined ? plainly : withDrafts);
    result.decode = { ...timed, ...counts };
  }
  if (sharedTokens > 0) {
    for (const stream of states) {
      stream.truncate(0);
      await feed(runtime, { ...past, tokens: draw(depth), state: stream }, uncounted);
    }
    const passes = Array.from({ length: generate }, () =>
      states.map((stream) => ({ ...step, tokens: draw(1), state: stream })),
    );
    const timed = await timePhase(runtime, sharedTokens, profile, async () => {
      for (const segments of passes) await runPass(runtime, segments, observer);
    });
    result.together = { ...timed, streams: states.length };
  }
  return result;
}
