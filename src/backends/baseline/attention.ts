import { floatToHalf, halfToFloat } from "../../quant/half.js";
import { type Attending, cacheRowValues, type KvCache } from "../kernels.js";
import type { Tensor } from "../tensor.js";

/** The index of a row's first number, in units of the cache's own numbers. */
const rowStart = (cache: KvCache, head: number, position: number): number =>
  cache.offset / cache.valueBytes + (head * cache.capacity + (position % cache.capacity)) * cacheRowValues(cache);

export function storeKeys(x: Tensor, cache: KvCache, position: number, at: number): void {
  const { halves, floats } = cache.region.views;
  const size = x.cols / cache.heads;
  for (let t = 0; t < x.rows; t++) {
    x.floats(t).forEach((value: number, i: number): void => {
      const to = rowStart(cache, Math.floor(i / size), position + t) + at + (i % size);
      if (cache.valueBytes === 2) halves[to] = floatToHalf(value);
      else floats[to] = value;
    });
  }
}

export function attend({ cache, position, queries, scale, window = Infinity, sinks }: Attending, out: Tensor): void {
  const { halves, floats } = cache.region.views;
  const cached = (at: number): number => (cache.valueBytes === 2 ? halfToFloat(halves[at]) : floats[at]);
  const { keySize, valueAt, valueSize } = cache;
  const heads = queries.cols / keySize;
  for (let t = 0; t < queries.rows; t++) {
    const end = position + t + 1;
    for (let head = 0; head < heads; head++) {
      const query = queries.floats(t).subarray(head * keySize, (head + 1) * keySize);
      const rows = Array.from({ length: Math.min(end, window) }, (_: unknown, back: number): number =>
        rowStart(cache, Math.floor((head * cache.heads) / heads), end - 1 - back),
      );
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
