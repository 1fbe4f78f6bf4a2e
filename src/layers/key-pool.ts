import type { Tensor } from "../backends/tensor.js";
import { type CacheId, inBlocks, type Pass, rowsOf } from "./layer.js";

export interface KeyPoolParts {
  /** Of a pooled key. The inputs are twice as wide where a group overlaps the one before it. */
  readonly size: number;
  readonly bias: Tensor /* [groupSize, the inputs' width] */;
  /** Holds the latest inputs, and takes `blockTokens` at once. */
  readonly ring: CacheId;
  readonly blockTokens: number;
}

/** Makes one key of each group of positions, as a softmax-weighted average for each column. */
export class KeyPool {
  constructor(private readonly parts: KeyPoolParts) {}

  /** Only the rows of tokens that end a group have a meaning, and a cache with a `groupSize` stores just those. */
  apply(keys: Tensor, scores: Tensor, { ops, runs }: Pass): Tensor {
    const { size, bias, ring, blockTokens } = this.parts;
    const pooled = ops.tensor(keys.rows, size);
    for (const run of inBlocks(runs, blockTokens)) {
      const { position } = run;
      const cache = run.state.cache(ring);
      ops.kernels.storeKeys(rowsOf(keys, run), cache, position, 0);
      ops.kernels.storeKeys(rowsOf(scores, run), cache, position, cache.valueAt);
      ops.kernels.poolKeys({ cache, position, bias }, rowsOf(pooled, run));
    }
    return pooled;
  }
}
