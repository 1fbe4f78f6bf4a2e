import { setImmediate } from "node:timers/promises";
import type { Pooling } from "../../formats/embedding-settings.js";
import type { PrefixCache } from "../prefix/cache.js";
import type { Runtime, Segment, Sequence } from "../runtime/types.js";
import { Cancelled } from "./caller.js";

export interface EmbeddingRequest {
  tokens: Int32Array;
  pooling: Pooling;
  /** How many of the first values to keep. */
  dimensions: number;
}

/** What the pooled value becomes with one more token's. Sums need no dividing, since the vector is normalised. */
const FOLDS: Record<Pooling, (pooled: number, value: number, position: number) => number> = {
  first: (_, value) => value,
  last: (_, value) => value,
  mean: (pooled, value) => pooled + value,
  weightedMean: (pooled, value, position) => pooled + (position + 1) * value,
  max: (pooled, value, position) => (position === 0 ? value : Math.max(pooled, value)),
};

function normalized(values: Float64Array): Float32Array {
  const length = Math.sqrt(values.reduce((sum: number, value: number): number => sum + value * value, 0));
  if (!Number.isFinite(length)) throw new Error("The model's hidden state is not finite.");
  return Float32Array.from(values, (value: number): number => (length > 0 ? value / length : 0));
}

async function pool(
  runtime: Runtime,
  state: Sequence,
  { tokens: all, pooling, dimensions }: EmbeddingRequest,
  cancelled: () => boolean,
): Promise<Float32Array> {
  // No later token can change the first one's state.
  const tokens = pooling === "first" ? all.subarray(0, 1) : all;
  const pooled = new Float64Array(dimensions);
  const fold = FOLDS[pooling];
  for (let start = 0, end = 0; start < tokens.length; start = end) {
    end = Math.min(start + runtime.plan.chunk, tokens.length);
    const segment: Segment = {
      kind: "prefill",
      tokens: tokens.subarray(start, end),
      state,
      skipsHead: true,
      logitsWanted: pooling !== "last" ? "all" : end === tokens.length ? "last" : "none",
      onLogits(hidden: Float32Array, index: number): void {
        for (let i = 0; i < dimensions; i++) pooled[i] = fold(pooled[i], hidden[i], start + index);
      },
    };
    if (cancelled() || !(await runtime.forward([segment], cancelled))) throw new Cancelled();
    // Settled promises alone never let the event loop turn, and background reads finish there.
    await setImmediate();
  }
  return normalized(pooled);
}

/** One text's vector, of length 1. It takes an idle sequence, an empty one if there is any, and leaves it empty. */
export async function embedTokens(
  runtime: Runtime,
  cache: PrefixCache,
  request: EmbeddingRequest,
  cancelled: () => boolean,
): Promise<Float32Array> {
  const sequence = await cache.claim([]);
  try {
    sequence.rewind(0);
    sequence.tokens = [];
    return await pool(runtime, sequence.state, request, cancelled);
  } finally {
    sequence.rewind(0);
    cache.release(sequence);
  }
}
