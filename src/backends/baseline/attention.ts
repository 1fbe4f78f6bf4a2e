import { floatToHalf, halfToFloat } from "../../quant/half.js";
import {
  type Attending,
  cacheRowValues,
  type Indexing,
  type KeySelection,
  type KvCache,
  positionIn,
  rowsToStore,
} from "../operands.js";
import type { Tensor } from "../tensor.js";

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

export function attend(inputs: Attending, out: Tensor): void {
  const { cache, queries, scale, sinks } = inputs;
  const cached = cacheReader(cache);
  const { keySize, valueAt, valueSize } = cache;
  const heads = queries.cols / keySize;
  for (let t = 0; t < queries.rows; t++) {
    const keys = visibleKeys(inputs, t);
    for (let head = 0; head < heads; head++) {
      const query = queries.floats(t).subarray(head * keySize, (head + 1) * keySize);
      const rows = keys.map((key) => rowStart(cache, Math.floor((head * cache.heads) / heads), key));
      const scores = rows.map((row) => scale * query.reduce((sum, q, i) => sum + q * cached(row + i), 0));
      const sink = sinks?.floats(0)[head] ?? -Infinity;
      const peak = scores.reduce((a, b) => Math.max(a, b), sink);
      const weights = scores.map((score) => Math.exp(score - peak));
      const total = weights.reduce((a, b) => a + b, Math.exp(sink - peak));
      const result = out.floats(t).subarray(head * valueSize);
      for (let i = 0; i < valueSize; i++) {
        result[i] = rows.reduce((sum, row, n) => sum + weights[n] * cached(row + valueAt + i), 0) / total;
      }
    }
  }
}
