import { floatToHalf, halfToFloat } from "../../quant/half.js";
import {
  type Attending,
  cacheRowValues,
  type Indexing,
  type KeySelection,
  type KvCache,
  type PooledKeys,
  type Pooling,
  positionIn,
  rowsToStore,
} from "../operands.js";
import type { Tensor } from "../tensor.js";
import { dot, softmax } from "./functions.js";

/** The index of a row's first number, in units of the cache's own numbers. */
const rowStart = (cache: KvCache, head: number, position: number): number =>
  cache.offset / cache.valueBytes + (head * cache.capacity + (position % cache.capacity)) * cacheRowValues(cache);

export function storeKeys(x: Tensor, cache: KvCache, position: number, at: number): void {
  const { halves, floats } = cache.region.views;
  const size = x.cols / cache.heads;
  const { rows, first } = rowsToStore(x, cache, position);
  for (let t = 0; rows && t < rows.rows; t++) {
    rows.floats(t).forEach((value: number, i: number): void => {
      const to = rowStart(cache, Math.floor(i / size), first + t) + at + (i % size);
      if (cache.valueBytes === 2) halves[to] = floatToHalf(value);
      else floats[to] = value;
    });
  }
}

function cacheReader(cache: KvCache): (at: number) => number {
  const { halves, floats } = cache.region.views;
  return (at: number): number => (cache.valueBytes === 2 ? halfToFloat(halves[at]) : floats[at]);
}

const range = (first: number, end: number): number[] =>
  Array.from({ length: end - first }, (_: unknown, i: number): number => first + i);

export function selectKeys({ cache, position, queries, weights }: Indexing, { groups, groupSize }: KeySelection): void {
  const cached = cacheReader(cache);
  for (let t = 0; t < queries.rows; t++) {
    const candidates = range(0, Math.floor((positionIn(cache, position) + t + 1) / groupSize));
    if (candidates.length <= groups.cols) continue;
    const scores = candidates.map((group: number): number =>
      weights.floats(t % weights.rows).reduce((score: number, weight: number, head: number): number => {
        const query = queries.sliceColumns(head * cache.keySize, cache.keySize).floats(t);
        const row = rowStart(cache, 0, group);
        const match = query.reduce((sum, q, i) => sum + q * cached(row + i), 0);
        return score + weight * Math.max(match, 0);
      }, 0),
    );
    const best = candidates.sort((a, b) => scores[b] - scores[a]).slice(0, groups.cols);
    groups
      .sliceRows(t, 1)
      .indices()
      .set(best.sort((a, b) => a - b));
  }
}

/** The positions that token `t` of a call attends to. */
function visibleKeys({ cache, position, window = Infinity, selection }: Attending, t: number): number[] {
  const end = positionIn(cache, position) + t + 1;
  if (!selection || Math.floor(end / selection.groupSize) <= selection.groups.cols) {
    return range(Math.max(end - window, 0), end);
  }
  const { groups, groupSize } = selection;
  const chosen = [...groups.sliceRows(t, 1).indices()].flatMap((n) => range(n * groupSize, (n + 1) * groupSize));
  return [...chosen, ...range(end - (end % groupSize), end)];
}

/** The rows that token `t` of a call sees among the pooled keys. */
function visibleGroups({ cache, chosen }: PooledKeys, position: number, t: number): number[] {
  const groups = Math.floor((positionIn(cache, position) + t + 1) / (cache.groupSize ?? 1));
  return chosen && groups > chosen.cols ? [...chosen.sliceRows(t, 1).indices()] : range(0, groups);
}

/** The numbers of some rows of a cache, for each of its heads. */
function rowsOf(cache: KvCache, positions: readonly number[]): CachedRow[][] {
  const cached = cacheReader(cache);
  return range(0, cache.heads).map((head: number) =>
    positions.map((position: number): CachedRow => {
      const start = rowStart(cache, head, position);
      const row = new Float32Array(cacheRowValues(cache)).map((_, i) => cached(start + i));
      return { key: row.subarray(0, cache.keySize), value: row.subarray(cache.valueAt) };
    }),
  );
}

interface CachedRow {
  readonly key: Float32Array;
  readonly value: Float32Array;
}

export function attendPooled(inputs: Attending, pooled: PooledKeys | undefined, out: Tensor): void {
  const { cache, position, queries, scale, sinks } = inputs;
  const { keySize, valueSize } = cache;
  const heads = queries.cols / keySize;
  for (let t = 0; t < queries.rows; t++) {
    const single = rowsOf(cache, visibleKeys(inputs, t));
    const grouped = pooled && rowsOf(pooled.cache, visibleGroups(pooled, position, t));
    for (let head = 0; head < heads; head++) {
      const query = queries.floats(t).subarray(head * keySize, (head + 1) * keySize);
      const kvHead = Math.floor((head * cache.heads) / heads);
      const rows = [...single[kvHead], ...(grouped?.[kvHead] ?? [])];
      const weights = softmax([...rows.map(({ key }) => scale * dot(query, key)), sinks?.floats(0)[head] ?? -Infinity]);
      const result = out.floats(t).subarray(head * valueSize);
      for (let i = 0; i < valueSize; i++)
        result[i] = rows.reduce((sum, { value }, n) => sum + weights[n] * value[i], 0);
    }
  }
}

export const attend = (inputs: Attending, out: Tensor): void => attendPooled(inputs, undefined, out);

export function poolKeys({ cache, position, bias }: Pooling, out: Tensor): void {
  const [groupSize, ownAt] = [bias.rows, cache.keySize - out.cols];
  for (let t = 0; t < out.rows; t++) {
    const end = positionIn(cache, position) + t + 1;
    const result = out.floats(t).fill(0);
    if (end % groupSize !== 0) continue;
    const positions = range(Math.max(end - (ownAt > 0 ? 2 : 1) * groupSize, 0), end);
    const [rows] = rowsOf(cache, positions);
    for (let i = 0; i < out.cols; i++) {
      const columns = positions.map((at: number): number => (at < end - groupSize ? i : ownAt + i));
      const weights = softmax(columns.map((column, n) => rows[n].value[column] + bias.floats(n % groupSize)[column]));
      result[i] = columns.reduce((sum, column, n) => sum + weights[n] * rows[n].key[column], 0);
    }
  }
}
