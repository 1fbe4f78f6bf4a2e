/** Where every byte goes. The parts add up to `totalBytes`. */
export interface MemoryPlan {
  budgetBytes: number;
  totalBytes: number;
  /** The smallest `--ram` that works with the other options as they are. */
  minimumBytes: number;
  /** Node, its heaps and the tokenizer. */
  runtimeBytes: number;
  trunkBytes: number;
  /** KV caches, recurrent state and their snapshots. */
  stateBytes: number;
  /** Activations of one chunk, and each thread's tiles. */
  scratchBytes: number;
  /** Slots that experts pass through, which exist even when nothing is cached. */
  transitBytes: number;
  expertCacheBytes: number;
  /** All experts together, wherever they are. */
  expertBytes: number;
  /** The share of the experts that the cache holds; 1 for a dense model. */
  residentShare: number;
  trunkBytesPerToken: number;
  expertBytesPerToken: number;
  context: number;
  chunk: number;
  /** Snapshots of recurrent state that each sequence may keep. */
  snapshots: number;
}
