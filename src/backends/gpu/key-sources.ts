// A card attends to pooled keys as it does to single ones, with one run of its attention kernel for each cache. The
// runs leave partial sums, which are merged as the splits of a long context are.
import type { Attending, KeySelection, KvCache, PooledKeys } from "../operands.js";

/** One cache's part in a softmax. */
export interface KeySource {
  readonly cache: KvCache;
  /** How many positions a row stands for. A token sees the rows whose positions have all passed. */
  readonly rowPositions: number;
  /** Both count in rows. */
  readonly window?: number;
  readonly selection?: KeySelection;
}

/** The most heads of which one token's partial sums are sure to fit in a card's workspace. */
const MAX_POOLED_HEADS = 1024;

export const lacksPooledHeads = ({ cache, queries }: Attending): string | undefined =>
  queries.cols / cache.keySize > MAX_POOLED_HEADS ? `pooled keys for more than ${MAX_POOLED_HEADS} heads` : undefined;

export function keySources({ cache, window, selection }: Attending, pooled: PooledKeys | undefined): KeySource[] {
  const single: KeySource = { cache, rowPositions: 1, window, selection };
  if (!pooled) return [single];
  const chosen = pooled.chosen && { groups: pooled.chosen, groupSize: 1 };
  return [single, { cache: pooled.cache, rowPositions: pooled.cache.groupSize ?? 1, selection: chosen }];
}

/** The most rows that a token before position `end` attends to. A selection adds the group that is not yet whole. */
export function mostKeys({ rowPositions, window, selection }: KeySource, end: number): number {
  const rows = Math.floor(end / rowPositions);
  return Math.min(rows, selection ? (selection.groups.cols + 1) * selection.groupSize - 1 : (window ?? rows));
}

/** The multiply-adds of one token, at most. */
export function tokenWork({ cache, position, queries }: Attending, sources: readonly KeySource[]): number {
  let keys = 0;
  for (const source of sources) keys += mostKeys(source, position + queries.rows);
  return (queries.cols / cache.keySize) * keys * (cache.keySize + cache.valueSize);
}
