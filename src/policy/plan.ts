import { formatBytes, TierwiseError } from "../errors.js";
import { sum } from "../numbers.js";

/** Where every byte goes. The parts add up to `totalBytes`. */
export interface MemoryPlan {
  budgetBytes: number;
  totalBytes: number;
  /** The smallest `--ram` that works with the other options as they are. */
  minimumBytes: number;
  /** The context that the smallest budget buys. */
  minimumContext: number;
  /** Node, its heaps, the tokenizer, what requests take, and the cards' drivers. */
  runtimeBytes: number;
  /** What cards whose memory is the RAM hold. */
  unifiedBytes: number;
  trunkBytes: number;
  /** What a prediction head takes of the trunk's and the state's bytes. It is absent where none is loaded. */
  predictionHeadBytes?: number;
  /** What reading pictures takes of the scratch and the trunk's bytes. It is absent where the model reads none. */
  visionBytes?: number;
  /** KV caches, recurrent state and their snapshots. */
  stateBytes: number;
  /** Activations of one chunk, and each thread's tiles. */
  scratchBytes: number;
  /** Slots that experts pass through, which exist even when nothing is cached. */
  transitBytes: number;
  expertCacheBytes: number;
  /** All experts together, wherever they are. */
  expertBytes: number;
  /** The share of the experts that the cache and the cards hold; 1 for a dense model. */
  residentShare: number;
  trunkBytesPerToken: number;
  expertBytesPerToken: number;
  context: number;
  chunk: number;
  /** Answers that can be decoded together. Each has a whole context. */
  sequences: number;
  /** Snapshots of recurrent state that each sequence may keep. */
  snapshots: number;
}

/** Slots of one size. Layers whose experts differ in size get pools of their own, so that no room is wasted. */
export interface PoolPlan {
  readonly slotBytes: number;
  readonly slots: number;
}

export interface CachePlan {
  /** By rising slot size. */
  readonly pools: readonly PoolPlan[];
  /** Every pool has at least this many slots, or one for each of its experts. */
  readonly transitSlots: number;
  readonly keeps: boolean;
  /** Whether there is room for `Needs.optionalBytes`. */
  readonly holdsOptional: boolean;
  readonly holdsScreen: boolean;
  /** Whether the cache may borrow the part of the context and scratch memory that is not in use. */
  readonly lendsMemory?: boolean;
  readonly readsAhead?: boolean;
}

/** What a model needs, in numbers. */
export interface Needs {
  readonly runtimeBytes: number;
  readonly trunkBytes: number;
  readonly trunkBytesPerToken: number;
  /** Weights that do nearly as well on disk. They join the trunk if there is room left once every expert is in. */
  readonly optionalBytes?: number;
  /** A screen for the head, which saves reading most of it. It joins the trunk where the experts can spare the room. */
  readonly screenBytes?: number;
  /** For each layer with experts: the size of a slot, and of an expert as stored. */
  readonly expertLayers: readonly { readonly slotBytes: number; readonly storedBytes: number }[];
  /** The slots that cards have for experts, and all that they take of the RAM. */
  readonly onCards?: readonly PoolPlan[];
  readonly unifiedBytes?: number;
  readonly expertsPerLayer: number;
  readonly expertsPerToken: number;
  readonly maxContext: number;
  readonly snapshotBytes: number;
  sequenceBytes(context: number): number;
  scratchBytes(chunk: number): number;
}

/** What the user chose. What is absent is chosen here. */
export interface PlanOptions {
  readonly ramBytes?: number;
  readonly expertCacheBytes?: number;
  /** False only to measure what reading ahead on a guess gains. */
  readonly readAhead?: boolean;
  readonly context?: number;
  readonly chunk?: number;
  readonly sequences?: number | "auto";
  /** What each running answer takes beside its sequence: its grammar, and its tokens on their way out. */
  readonly answerBytes?: { readonly fixed: number; readonly perToken: number };
}

export interface Machine {
  readonly totalBytes: number;
  readonly availableBytes: number;
}

/** The refusal of a budget that is too small. */
export class OverBudget extends TierwiseError {
  constructor(
    message: string,
    readonly minimumBytes: number,
  ) {
    super(message, { code: "over_budget" });
  }
}

const MIB = 2 ** 20;
export const MOST_AUTOMATIC_CONTEXT = 32768;
const CONTEXT = { least: 512, most: MOST_AUTOMATIC_CONTEXT, budgetShare: 1 / 8 };
/** Experts gain from every token that shares them, and most of all when each chunk reads them from disk again. */
const CHUNK = { least: 32, dense: 512, resident: 2048, streamed: 8192, budgetShare: 1 / 16 };
/** A chunk's activations are one buffer, and JavaScript's buffers end here. */
const MAX_SCRATCH_BYTES = 2 ** 32;
const SNAPSHOTS = { least: 1, needed: 4, most: 8, budgetShare: 1 / 32 };
/** Each sequence gets the shares above, until this many have them. More than that divide them. */
const SEQUENCES = { fullShares: 4, mostAutomatic: 4, cacheShare: 1 / 8 };
const SCREEN_CACHE_SHARE = 1 / 12;

/** A cache that makes the system page is far worse than a small one, so some memory is left to others. */
const automaticBudget = ({ availableBytes }: Machine): number =>
  Math.floor(availableBytes - Math.min(availableBytes / 4, Math.max(512 * MIB, availableBytes / 16)));

/** The largest whole number from `least` to `most` that fits, or `least`. */
function largest(least: number, most: number, fits: (value: number) => boolean): number {
  let [low, high] = [least, most];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (fits(middle)) low = middle;
    else high = middle - 1;
  }
  return low;
}

const poolBytes = (pools: readonly PoolPlan[]): number =>
  sum(pools.map(({ slotBytes, slots }: PoolPlan): number => slotBytes * (slots + 1)));

/** Pools with a slot for every expert that no card holds, and some for those that pass through. */
function fullPools({ expertLayers, expertsPerLayer, onCards = [] }: Needs, transitSlots: number): PoolPlan[] {
  const slots = new Map<number, number>();
  for (const { slotBytes } of expertLayers) slots.set(slotBytes, (slots.get(slotBytes) ?? 0) + expertsPerLayer);
  for (const [slotBytes, all] of slots) {
    const elsewhere = sum(onCards.map((pool: PoolPlan): number => (pool.slotBytes === slotBytes ? pool.slots : 0)));
    slots.set(slotBytes, Math.min(all, all - elsewhere + transitSlots));
  }
  return Array.from(slots, ([slotBytes, slots]): PoolPlan => ({ slotBytes, slots })).sort(
    (a, b) => a.slotBytes - b.slotBytes,
  );
}

/** Gives every size the same share of its experts. Where a pool would be too small to work, all share one. */
function fitPools(full: readonly PoolPlan[], bytes: number, transitSlots: number): readonly PoolPlan[] {
  if (poolBytes(full) <= bytes) return full;
  const spares = poolBytes(full.map((pool: PoolPlan): PoolPlan => ({ ...pool, slots: 0 })));
  const share = (bytes - spares) / (poolBytes(full) - spares);
  const pools = full.map((pool: PoolPlan): PoolPlan => ({ ...pool, slots: Math.floor(pool.slots * share) }));
  if (pools.every(({ slots }: PoolPlan): boolean => slots >= 2 * transitSlots)) return pools;
  const { slotBytes } = full[full.length - 1];
  return [{ slotBytes, slots: Math.floor(bytes / slotBytes) - 1 }];
}

function refuseBudget(options: PlanOptions, machine: Machine, minimumBytes: number): never {
  const least = `${Math.ceil(minimumBytes / MIB)}M`;
  const chosen = Object.entries({
    "--context": options.context,
    "--chunk": options.chunk,
    "--parallel": typeof options.sequences === "number" && options.sequences > 1,
    "--expert-cache": options.expertCacheBytes,
  })
    .filter(([, value]): boolean => Boolean(value))
    .map(([flag]): string => `, or lower ${flag}`)
    .join("");
  const needs = `This model needs at least ${formatBytes(minimumBytes)} of memory`;
  throw new OverBudget(
    options.ramBytes === undefined
      ? `${needs}, and ${formatBytes(machine.availableBytes)} is available, of which a part is left to the system. Close other programs${chosen}, or insist with --ram ${least}.`
      : `${needs}, and the budget is ${formatBytes(options.ramBytes)}. Use --ram ${least} or more${chosen}.`,
    minimumBytes,
  );
}

/** Starts from the least that works, and spends the rest on context, chunk, snapshots, sequences and experts, in turn. */
export function planMemory(
  needs: Needs,
  options: PlanOptions,
  machine: Machine,
): { memory: MemoryPlan; cache: CachePlan } {
  const budgetBytes = options.ramBytes ?? automaticBudget(machine);
  if (budgetBytes > machine.totalBytes) {
    throw new TierwiseError(
      `The budget is ${formatBytes(budgetBytes)}, but this machine allows ${formatBytes(machine.totalBytes)} of RAM. Lower --ram, or leave it out.`,
    );
  }
  if ((options.context ?? 0) > needs.maxContext) {
    throw new TierwiseError(
      `A context of ${options.context} tokens is beyond this model's ${needs.maxContext}. Lower --context.`,
    );
  }
  let sequences = options.sequences === "auto" ? 1 : (options.sequences ?? 1);
  const sharedBytes = budgetBytes * Math.min(sequences, SEQUENCES.fullShares);
  const transitSlots = Math.min(Math.max(2 * needs.expertsPerToken, 8), needs.expertsPerLayer);
  const full = fullPools(needs, transitSlots);
  const { onCards = [], unifiedBytes = 0 } = needs;
  const transitBytes = Math.min((transitSlots + 1) * (full.at(-1)?.slotBytes ?? 0), poolBytes(full));
  const leastPoolBytes = Math.min(transitBytes + (options.expertCacheBytes ?? 0), poolBytes(full));

  const mostRows = largest(1, needs.maxContext * sequences, (rows) => needs.scratchBytes(rows) < MAX_SCRATCH_BYTES);
  const chunkAt = (tokens: number, rows: number = options.chunk ?? CHUNK.least): number =>
    Math.min(rows, tokens * sequences, mostRows);

  let context = options.context ?? Math.min(CONTEXT.least, needs.maxContext);
  let chunk = chunkAt(context);
  let snapshots = needs.snapshotBytes > 0 ? SNAPSHOTS.least : 0;
  const stateBytes = (tokens: number, kept: number): number =>
    sequences * (needs.sequenceBytes(tokens) + kept * needs.snapshotBytes);
  const { fixed = 0, perToken = 0 } = options.answerBytes ?? {};
  const answersBytes = (tokens: number): number => sequences * (fixed + perToken * tokens);
  const bytesWith = (tokens: number, rows: number, kept: number): number =>
    needs.runtimeBytes +
    answersBytes(tokens) +
    unifiedBytes +
    needs.trunkBytes +
    stateBytes(tokens, kept) +
    needs.scratchBytes(rows);
  const fits = (tokens: number, rows: number, kept: number): boolean =>
    bytesWith(tokens, rows, kept) + leastPoolBytes <= budgetBytes;

  const minimumBytes = bytesWith(context, chunk, snapshots) + leastPoolBytes;
  const minimumContext = context;
  if (minimumBytes > budgetBytes) refuseBudget(options, machine, minimumBytes);

  if (options.context === undefined) {
    context = largest(
      context,
      Math.min(CONTEXT.most, needs.maxContext),
      (tokens: number): boolean =>
        stateBytes(tokens, 0) <= sharedBytes * CONTEXT.budgetShare && fits(tokens, chunkAt(tokens), snapshots),
    );
    chunk = chunkAt(context);
  }
  if (options.chunk === undefined) {
    const roomy = Math.min(CHUNK.resident, context);
    const resident =
      bytesWith(context, roomy, SNAPSHOTS.needed) + poolBytes(full) <= budgetBytes &&
      options.expertCacheBytes === undefined;
    const most = full.length === 0 ? CHUNK.dense : resident ? CHUNK.resident : CHUNK.streamed;
    const doublings = largest(0, Math.log2(most / CHUNK.least), (times: number): boolean => {
      const rows = CHUNK.least << times;
      return needs.scratchBytes(rows) <= budgetBytes * CHUNK.budgetShare && fits(context, rows, snapshots);
    });
    chunk = chunkAt(context, CHUNK.least << doublings);
  }
  if (snapshots > 0) {
    const keepsAll = (kept: number): boolean => bytesWith(context, chunk, kept) + poolBytes(full) <= budgetBytes;
    snapshots = largest(
      snapshots,
      // Beyond the few that an edit needs, a snapshot is not worth sending experts to the disk.
      keepsAll(SNAPSHOTS.needed) ? largest(SNAPSHOTS.needed, SNAPSHOTS.most, keepsAll) : SNAPSHOTS.needed,
      (kept: number): boolean =>
        sequences * kept * needs.snapshotBytes <= sharedBytes * SNAPSHOTS.budgetShare && fits(context, chunk, kept),
    );
  }

  /** Experts that all fit keep their room. A cache that misses anyway can spare this share of its own. */
  const spareBytesAt = (cacheShare: number): number => {
    const leftBytes = budgetBytes - bytesWith(context, chunk, snapshots);
    const beyondExpertsBytes = leftBytes - (options.expertCacheBytes === undefined ? poolBytes(full) : leastPoolBytes);
    return beyondExpertsBytes >= 0 ? beyondExpertsBytes : (leftBytes - leastPoolBytes) * cacheShare;
  };
  if (options.sequences === "auto") {
    const spareBytes = spareBytesAt(SEQUENCES.cacheShare);
    sequences = Math.min(
      1 + Math.floor(spareBytes / Math.max(stateBytes(context, snapshots) + answersBytes(context), 1)),
      SEQUENCES.mostAutomatic,
      chunk,
    );
  }

  const wantedScreenBytes = needs.screenBytes ?? 0;
  const screenBytes = wantedScreenBytes <= spareBytesAt(SCREEN_CACHE_SHARE) ? wantedScreenBytes : 0;
  const otherBytes = bytesWith(context, chunk, snapshots) + screenBytes;
  const pools = fitPools(
    full,
    options.expertCacheBytes === undefined ? budgetBytes - otherBytes : leastPoolBytes,
    transitSlots,
  );
  const { optionalBytes = 0 } = needs;
  const holdsOptional = pools === full && otherBytes + poolBytes(full) + optionalBytes <= budgetBytes;
  const heldBytes = holdsOptional ? optionalBytes : 0;
  const keeps = options.expertCacheBytes !== 0;
  const slots = sum([...(keeps ? pools : []), ...onCards].map((pool: PoolPlan): number => pool.slots));
  const oneOfEachLayer = sum(needs.expertLayers.map(({ storedBytes }): number => storedBytes));
  const experts = needs.expertLayers.length * needs.expertsPerLayer;
  const memory: MemoryPlan = {
    budgetBytes,
    totalBytes: otherBytes + heldBytes + poolBytes(pools),
    minimumBytes,
    minimumContext,
    runtimeBytes: needs.runtimeBytes + answersBytes(context),
    unifiedBytes,
    trunkBytes: needs.trunkBytes + heldBytes + screenBytes,
    stateBytes: stateBytes(context, snapshots),
    scratchBytes: needs.scratchBytes(chunk),
    transitBytes,
    expertCacheBytes: poolBytes(pools) - transitBytes,
    expertBytes: oneOfEachLayer * needs.expertsPerLayer,
    residentShare: experts === 0 || (keeps && pools === full) ? 1 : Math.min(slots, experts - 1) / experts,
    trunkBytesPerToken: needs.trunkBytesPerToken,
    expertBytesPerToken: oneOfEachLayer * needs.expertsPerToken,
    context,
    chunk,
    sequences,
    snapshots,
  };
  const streams = memory.residentShare < 1;
  const lendsMemory = streams && options.expertCacheBytes === undefined;
  const readsAhead = streams && options.readAhead !== false;
  return {
    memory,
    cache: { pools, transitSlots, keeps, holdsOptional, holdsScreen: screenBytes > 0, lendsMemory, readsAhead },
  };
}
