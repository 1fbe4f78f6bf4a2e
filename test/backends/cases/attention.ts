import { cacheRowValues } from "../../../src/backends/operands.js";

/** By name: how a situation differs from a few tokens deep in a plain cache. Native kernels cut keys into runs of 256. */
export const SITUATIONS = {
  "a few tokens after several runs of keys": () => ({}),
  "the first tokens": (bench) => ({ position: 0, tokens: bench.size(40) }),
  "one token at the edge of a run": (bench) => ({ position: bench.pick(255, 256, 511, 512), tokens: 1 }),
  "a prompt that crosses into the next run": (bench) => ({
    position: bench.int(200, 255),
    tokens: bench.int(60, 110),
    keySize: bench.size(12),
    valueSize: bench.size(12),
  }),
  "large heads": (bench) => ({ position: bench.int(257, 300), tokens: 1, keySize: 256, valueSize: 256 }),
  "a window": (bench) => ({ window: bench.pick(1, bench.size(600), 128) }),
  "a ring that has wrapped": (bench) => ({ window: bench.int(2, 290), ring: true }),
  sinks: (bench) => ({ sinks: true, window: bench.pick(undefined, 5) }),
  "a latent that is both key and value": (bench) => ({ latent: true, keySize: 72, valueSize: bench.pick(64, 50) }),
  "a selection of single keys": (bench) => ({ chosen: bench.pick(5, 280), groupSize: 1 }),
  "a selection of groups that fills a run": (bench) => ({ chosen: 64, groupSize: 4, tokens: bench.int(4, 9) }),
  "a prompt that outgrows its selection": () => ({ position: 2, tokens: 30, chosen: 3, groupSize: 3 }),
  "scores far apart": () => ({ gain: 8 }),
};

/** For each token, `chosen` of the whole groups behind it, spread evenly from a random start. */
export function selecting(bench, position, tokens, { chosen, groupSize }) {
  const groups = bench.blank(tokens, chosen);
  for (let t = 0; t < tokens; t++) {
    const [whole, shift] = [Math.floor((position + t + 1) / groupSize), bench.random()];
    const row = Int32Array.from({ length: chosen }, (_, i) => ((i + shift) * whole) / chosen);
    if (whole > chosen) bench.put(groups.offset + t * groups.stride * 4, row);
  }
  return { groups, groupSize };
}

/** Fills a cache, and gives what `attend` takes. Rows that were never stored stay poisoned. */
export function attending(bench, situation, valueBytes) {
  const {
    position = bench.int(300, 800),
    tokens = bench.size(6),
    keySize = bench.pick(32, bench.size(50)),
    valueSize = bench.pick(keySize, bench.size(50)),
    gain = 1,
    ...options
  } = situation(bench);
  const { window, ring, latent, sinks } = options;
  const shape = { heads: options.kvHeads ?? bench.size(2), keySize, valueAt: latent ? 0 : keySize, valueSize };
  const [heads, end] = [shape.heads * (options.sharing ?? bench.size(5)), position + tokens];
  const capacity = (ring ? window + tokens - 1 : end) + bench.pick(0, 7);
  const bytes = shape.heads * capacity * cacheRowValues(shape) * valueBytes;
  const cache = { ...shape, ...bench.scratch(bytes), capacity, valueBytes };
  for (let at = 0; at < end; at += capacity) {
    const rows = Math.min(capacity, end - at);
    bench.kernels.storeKeys(bench.input(rows, shape.heads * keySize), cache, at, 0);
    if (!latent) bench.kernels.storeKeys(bench.input(rows, shape.heads * valueSize), cache, at, keySize);
  }
  const queries = bench.input(tokens, heads * keySize);
  const scale = gain / Math.sqrt(keySize);
  const inputs = { cache, position, queries, scale, window, sinks: sinks && bench.input(1, heads, -2, 8) };
  if (options.chosen) inputs.selection = selecting(bench, position, tokens, options);
  return { inputs, output: () => bench.output(tokens, heads * valueSize) };
}

export const attendOnce = (situation, valueBytes) => (bench) => {
  const { inputs, output } = attending(bench, situation, valueBytes);
  bench.kernels.attend(inputs, output());
};
