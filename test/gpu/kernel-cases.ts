// Each case has a name, a function that calls kernels on a workbench, and how many seeds to run it with. A device may
// lack what an `optional` one needs.
import { cacheRowValues, rowsToStore } from "../../src/backends/operands.js";
import { Tensor } from "../../src/backends/tensor.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { VQ3R, VQ4P, vqEncoding } from "../../src/quant/vq.js";
import { attendOnce, SITUATIONS } from "../backends/cases/attention.js";
import { BOUNDS, CODECS, someProducts } from "../backends/cases/lookups.js";
import { attendPooledOnce, POOLING_CASES } from "../backends/cases/pooling.js";
import {
  columnsFor,
  isQuantized,
  longRows,
  PRECISIONS,
  product,
  thousandsOfProducts,
  unlikeProducts,
  zeroInput,
} from "../backends/cases/products.js";
import { convolveOnce, deltaRuleOnce } from "../backends/cases/recurrence.js";
import { ROWWISE_CASES } from "../backends/cases/rowwise.js";
import { SELECTIONS, selectOnce } from "../backends/cases/selection.js";
import { WEIGHT_ENCODINGS } from "../backends/workbench.js";
import { expertGroup, lookupGroup, perHead, projections } from "./product-lists.js";

const { F32, F16, BF16, Q4_K, Q6_K, Q8_0 } = ENCODINGS;
export const SAME_BITS = 1e-12;

const REQUIRED_ENCODINGS =
  "F32 F16 BF16 Q8_0 Q4_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 MXFP4_PAIRS FP8_128 FP8_32 FP8_4 Q8G Q4G"
    .split(" ")
    .map((name) => ENCODINGS[name]);
const ALL_ENCODINGS = [...WEIGHT_ENCODINGS, ...Object.values(ENCODINGS).filter(({ scaleBytes }) => scaleBytes)];

const noiseBooks = ({ stages, entries }) =>
  Float32Array.from({ length: stages * entries * 8 }, (_, i) => Math.sin(i * i));
/** Every encoding that a model's matrices may have. */
export const MODEL_ENCODINGS = [
  ...ALL_ENCODINGS,
  ...[VQ3R, VQ4P].map((codec) => vqEncoding(codec, () => noiseBooks(codec))),
];

/** One row, a few and many, each in a call of its own, since a card has a kernel for each. */
const ofEncoding = (encoding, planes) => (bench) => {
  for (const [tokens, most] of [
    [1, 2100],
    [bench.int(2, 8), 1100],
    [bench.int(33, 70), 512],
  ]) {
    const partial = encoding.scaleBytes ? bench.pick(0, bench.int(1, encoding.blockValues - 1)) : 0;
    const matrix = bench.matrix(encoding, bench.int(17, 83), columnsFor(bench, encoding, most) + partial);
    bench.kernels.multiply([product(bench, matrix, tokens, planes)]);
  }
};

const ones = (length) => Array(length).fill(1);
const uneven = (length, most) => Array.from({ length }, (_, i) => Math.ceil(most / (1 + ((i * 7) % length))));
const TRUNK = [
  [Q6_K, 150],
  [Q4_K, 64],
  [Q8_0, 32],
  [Q8_0, 7],
  [F32, 1],
  [Q4_K, 33],
];

const productsAt = ({ precision, planes, bound }) =>
  [
    ...ALL_ENCODINGS.filter((encoding) => planes === 0 || isQuantized(encoding)).map((encoding) => ({
      name: encoding.name,
      run: ofEncoding(encoding, planes),
      optional: !REQUIRED_ENCODINGS.includes(encoding),
    })),
    ...CODECS.map((codec) => ({
      name: codec.name,
      run: someProducts(codec, planes),
      bound: BOUNDS[planes],
      optional: codec !== VQ3R && codec !== VQ4P,
    })),
    { name: "unlike encodings", run: unlikeProducts(REQUIRED_ENCODINGS, planes) },
    { name: "long rows", run: longRows(planes) },
    { name: "zeros", run: zeroInput(planes) },
    ...[1, 3, 8, 9, 40].map((n) => ({ name: `trunk list, ${n} rows`, run: projections(TRUNK, 512, n, planes) })),
    { name: "expert group, one token", run: expertGroup(Q4_K, [48, 512], 1, ones(16), planes) },
    { name: "expert group, four tokens", run: expertGroup(Q6_K, [40, 256], 4, uneven(20, 4), planes) },
    { name: "expert group, a prompt", run: expertGroup(Q8_0, [24, 64], 300, uneven(512, 270), planes) },
    ...[VQ3R, VQ4P].flatMap((codec) =>
      [1, 50].map((n) => ({
        name: `expert group of ${codec.name}, ${n} rows`,
        run: lookupGroup(codec, [80, 136], n, uneven(8, n), planes),
        bound: BOUNDS[planes],
      })),
    ),
    { name: "per head, one token", run: perHead(Q8_0, [20, 64], 128, 1, planes) },
    { name: "per head, a prompt", run: perHead(BF16, [33, 24], 6, 37, planes) },
  ].map((each) => ({ bound, ...each, name: `multiply ${precision} ${each.name}` }));

/** The cache goes back to the host, so its bytes must be the baseline's. The rows wrap around its end. */
const storeKeys = (valueBytes) => (bench) => {
  const [keySize, valueSize, tokens] = [bench.size(70), bench.size(70), bench.size(20)];
  const shape = { heads: bench.size(3), keySize, valueAt: keySize, valueSize };
  const capacity = 2 * bench.int(10, 14);
  const words = (shape.heads * capacity * cacheRowValues(shape) * valueBytes) / 4;
  const { region, offset } = bench.bits(Tensor.at(bench.reserve(4 * words), 1, words));
  const [cache, position] = [{ ...shape, region, offset, capacity, valueBytes }, bench.int(0, 99)];
  bench.kernels.storeKeys(bench.input(tokens, shape.heads * keySize), cache, position, 0);
  bench.kernels.storeKeys(bench.input(tokens, shape.heads * valueSize), cache, position, keySize);
};

const MORE_SITUATIONS = {
  "a latent of a real size": () => ({
    latent: true,
    keySize: 576,
    valueSize: 512,
    kvHeads: 1,
    sharing: 16,
    position: 40,
    tokens: 2,
  }),
  // Tensor cores take heads of a multiple of 32.
  ...Object.fromEntries(
    ["the first tokens", "a ring that has wrapped", "sinks", "a prompt that outgrows its selection"].map((name) => [
      `${name}, with heads of 64`,
      (bench) => ({ ...SITUATIONS[name](bench), keySize: 64, valueSize: 64 }),
    ]),
  ),
  "128 heads on one": () => ({ latent: true, keySize: 24, valueSize: 16, kvHeads: 1, sharing: 128, position: 70 }),
  "one token after thousands": (bench) => ({ position: bench.int(4000, 6000), tokens: 1, keySize: 16, valueSize: 16 }),
};

const attentionOver = (valueBytes) => [
  { name: `storeKeys float${8 * valueBytes}`, run: storeKeys(valueBytes), seeds: 6, bound: SAME_BITS },
  ...Object.entries({ ...SITUATIONS, ...MORE_SITUATIONS }).map(([name, situation]) => ({
    name: `attend float${8 * valueBytes} ${name}`,
    run: attendOnce(situation, valueBytes),
    optional: name.includes("selection"),
  })),
];

/**
 * Each kernel needs the one before it. The calls repeat at the same addresses, but for the position, the experts and
 * their number, which a device that replays recorded calls must notice.
 */
function decodingLoop(bench) {
  const { kernels } = bench;
  const [width, steps, headSize] = [64, 7, 32];
  const x = bench.updated(bench.input(1, width));
  const temporary = (rows) => Tensor.at(bench.scratch(rows * width * 4), rows, width);
  const [normed, mixed, partials] = [temporary(1), temporary(1), temporary(3)];
  const [weight, shares] = [bench.input(1, width), bench.input(1, 3, 0, 1)];
  const experts = Array.from({ length: 5 }, () => bench.matrix(F16, width, width));
  const shape = { heads: 2, keySize: headSize, valueAt: 0, valueSize: headSize };
  const cache = { ...shape, ...bench.scratch(steps * width * 4), capacity: steps, valueBytes: 4 };
  const rows = bench.indices(3, 2);
  for (let position = 0; position < steps; position++) {
    kernels.norm(x, weight, width, 1e-6, normed);
    kernels.storeKeys(normed, cache, position, 0);
    kernels.attend({ cache, position, queries: normed, scale: 0.02 }, mixed);
    kernels.mix(x, 1, mixed, 0.25, x);
    bench.pause();
    const input = { values: mixed, planes: 0 };
    const ofRow = (_, i) => ({ matrix: bench.pick(...experts), input, out: partials.sliceRows(i, 1) });
    kernels.multiply(Array.from({ length: bench.int(2, 3) }, ofRow));
    kernels.sumRows(partials, rows, shares, mixed);
    kernels.norm(mixed, weight, width, 1e-6, mixed);
    kernels.mix(x, 1, mixed, 0.25 / (position + 1), x);
  }
}

/** Tensor cores take heads of a multiple of 32. */
const WIDE_POOLED_HEADS = { keySize: 64, valueSize: 64, position: 1, tokens: 40, groupSize: 4 };
const CARD_POOLING_CASES = {
  ...POOLING_CASES,
  "attendPooled, with heads of 64": attendPooledOnce(() => WIDE_POOLED_HEADS),
  "attendPooled, with heads of 64 and a choice": attendPooledOnce(() => ({ ...WIDE_POOLED_HEADS, chosen: 5 })),
};

/** A card's own `storeKeys` knows no groups. This hands it the rows that end one, as `checkedKernels` does. */
export const storingGroupEnds = (run) => (bench) => {
  const { kernels } = bench;
  const storeKeys = (x, cache, position, at) => {
    const { rows, first } = rowsToStore(x, cache, position);
    if (rows) kernels.storeKeys(rows, { ...cache, groupSize: undefined }, first, at);
  };
  bench.kernels = { ...kernels, storeKeys };
  try {
    run(bench);
  } finally {
    bench.kernels = kernels;
  }
};

export const KERNEL_CASES = [
  ...Object.entries(ROWWISE_CASES).map(([name, run]) => ({ name, run, seeds: 10 })),
  ...Object.entries(CARD_POOLING_CASES).map(([name, run]) => ({ name, run: storingGroupEnds(run), seeds: 10 })),
  { name: "convolve", run: convolveOnce(), seeds: 8 },
  { name: "convolve one token", run: convolveOnce({ tokens: 1 }) },
  ...["head", "channel"].flatMap((per) => [
    { name: `deltaRule by ${per}`, run: deltaRuleOnce(per === "channel"), seeds: 6 },
    {
      name: `deltaRule by ${per}, one token`,
      run: deltaRuleOnce(per === "channel", { tokens: 1, keySize: 128, valueSize: 128 }),
    },
  ]),
  ...[2, 4].flatMap(attentionOver),
  ...Object.entries(SELECTIONS).map(([name, situation]) => ({
    name: `selectKeys ${name}`,
    run: selectOnce(situation),
    bound: SAME_BITS,
    optional: true,
  })),
  ...PRECISIONS.flatMap(productsAt),
  { name: "multiply thousands of products", run: thousandsOfProducts, seeds: 1 },
  { name: "a decoding loop", run: decodingLoop },
];
