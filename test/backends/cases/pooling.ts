import { cacheRowValues } from "../../../src/backends/operands.js";
import { attending, selecting } from "./attention.js";

const cacheOf = (bench, shape, capacity, valueBytes) => ({
  ...shape,
  ...bench.scratch(shape.heads * capacity * cacheRowValues(shape) * valueBytes),
  capacity,
  valueBytes,
});

const poolOnce = (overlap) => (bench) => {
  const [size, groupSize] = [bench.size(70), bench.pick(1, 4, 10)];
  const [width, reach] = overlap ? [2 * size, 2 * groupSize] : [size, groupSize];
  const [position, tokens] = [bench.pick(0, bench.size(50)), groupSize + bench.size(20)];
  const shape = { heads: 1, keySize: width, valueAt: width, valueSize: width };
  const cache = cacheOf(bench, shape, reach + tokens - 1, bench.pick(2, 4));
  for (let at = 0; at < position + tokens; at++) {
    bench.kernels.storeKeys(bench.input(1, width), cache, at, 0);
    bench.kernels.storeKeys(bench.input(1, width, -4, bench.pick(4, 120)), cache, at, width);
  }
  bench.kernels.poolKeys({ cache, position, bias: bench.input(groupSize, width) }, bench.output(tokens, size));
};

export const attendPooledOnce = (situation) => (bench) => {
  const { groupSize, chosen, ...rest } = situation(bench);
  const near = { window: bench.int(2, 20), ring: true, sinks: true, latent: true, keySize: 24, valueSize: 24, ...rest };
  const { inputs, output } = attending(bench, () => near, bench.pick(2, 4));
  const { cache, position, queries } = inputs;
  const end = position + queries.rows;
  const pooled = { ...cacheOf(bench, cache, Math.ceil(end / groupSize), cache.valueBytes), groupSize };
  bench.kernels.storeKeys(bench.input(end, cache.heads * cache.keySize), pooled, 0, 0);
  const selection = chosen && selecting(bench, position, queries.rows, { chosen, groupSize });
  bench.kernels.attendPooled(inputs, { cache: pooled, chosen: selection?.groups }, output());
};

export const POOLING_CASES = {
  poolKeys: poolOnce(false),
  "poolKeys, with overlapping groups": poolOnce(true),
  "attendPooled, from before the first group": attendPooledOnce(() => ({ position: 0, tokens: 25, groupSize: 10 })),
  "attendPooled, over several runs of groups": attendPooledOnce(() => ({ position: 600, groupSize: 2 })),
  "attendPooled, outgrowing its choice": attendPooledOnce(() => ({ position: 3, tokens: 30, groupSize: 4, chosen: 3 })),
  "attendPooled, with heads for several threads": attendPooledOnce(() => ({
    position: 700,
    tokens: 1,
    kvHeads: 1,
    sharing: 24,
    groupSize: 2,
    chosen: 270,
  })),
};
