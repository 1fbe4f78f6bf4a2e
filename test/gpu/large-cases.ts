// The sizes of real models, mostly Qwen3.6-35B-A3B's, which reach a card's limits on grids and its split sums.
import { ENCODINGS } from "../../src/quant/encodings.js";
import { VQ3R, VQ4P } from "../../src/quant/vq.js";
import { attendOnce } from "../backends/cases/attention.js";
import { BOUNDS } from "../backends/cases/lookups.js";
import { attendPooledOnce } from "../backends/cases/pooling.js";
import { PRECISIONS } from "../backends/cases/products.js";
import { convolveOnce, deltaRuleOnce } from "../backends/cases/recurrence.js";
import { selectOnce } from "../backends/cases/selection.js";
import { SAME_BITS, storingGroupEnds } from "./kernel-cases.js";
import { expertGroup, lookupGroup, perHead, projections } from "./product-lists.js";

const { F32, MXFP4, Q4_K, Q6_K, Q8_0 } = ENCODINGS;
const DELTA_NET = [
  [Q6_K, 8192],
  [Q4_K, 4096],
  [Q8_0, 32],
  [Q8_0, 32],
];
const ROUTER = [
  [F32, 256],
  [F32, 1],
  [Q4_K, 512],
  [Q4_K, 512],
];
const ONE_EACH = Array(16).fill(1);
const SKEWED = Array.from({ length: 256 }, (_, i) => Math.ceil(300 / (i + 1)));

const productsAt = ({ precision, planes, bound }) =>
  [
    ...[1, 4, 200].map((n) => ({ name: `delta net, ${n} rows`, run: projections(DELTA_NET, 2048, n, planes) })),
    ...[1, 2048].map((n) => ({ name: `router, ${n} rows`, run: projections(ROUTER, 2048, n, planes) })),
    { name: "head", run: projections([[Q6_K, 248320]], 256, 1, planes) },
    { name: "long rows", run: projections([[Q4_K, 1024]], 18432, 1, planes) },
    { name: "experts, one token", run: expertGroup(Q4_K, [512, 2048], 1, ONE_EACH, planes) },
    { name: "wide experts, one token", run: expertGroup(MXFP4, [2880, 2880], 1, [1, 1], planes) },
    { name: "experts, a prompt", run: expertGroup(Q6_K, [2048, 512], 512, SKEWED, planes) },
    { name: "per head", run: perHead(Q8_0, [512, 128], 128, 1, planes) },
    ...[VQ3R, VQ4P].map((codec) => ({
      name: codec.name,
      run: lookupGroup(codec, [1024, 2304], 1, [1, 1, 1, 1], planes),
      bound: BOUNDS[planes],
    })),
  ].map((each) => ({ bound, ...each, name: `multiply ${precision} ${each.name}` }));

const QWEN_HEADS = { keySize: 256, valueSize: 256, kvHeads: 2, sharing: 8, gain: 2 };
const LATENT = { latent: true, keySize: 576, valueSize: 512, kvHeads: 1, sharing: 128, gain: 2 };
const ATTENTIONS = {
  "one token after 16,000": { ...QWEN_HEADS, position: 16000, tokens: 1 },
  "one token after 131,000": { ...QWEN_HEADS, keySize: 32, valueSize: 32, position: 131000, tokens: 1 },
  "a prompt": { ...QWEN_HEADS, position: 1000, tokens: 512 },
  "a latent": { ...LATENT, position: 4000, tokens: 1 },
  "a latent's prompt": { ...LATENT, position: 300, tokens: 64 },
};

/** DeepSeek V4's heads, with more tokens than a card's workspace has room for at once. */
const POOLED = { ...LATENT, keySize: 512, sharing: 64, position: 200, tokens: 130, groupSize: 4, chosen: 60 };

/** More rows than a grid has along one of its shorter sides. */
function manyRows(bench) {
  const x = bench.updated(bench.input(70000, 128));
  bench.kernels.norm(x, bench.input(1, 128), 128, 1e-6, x);
  bench.kernels.rotate(x, bench.input(x.rows, 8, -1, 1), 64, false);
  bench.kernels.gate("silu", bench.input(x.rows, 1), x, x);
  bench.kernels.mix(x, 1, bench.input(1, 128), 1, x);
}

function promptRows(bench) {
  const x = bench.updated(bench.input(2048, 8192));
  bench.kernels.norm(x, bench.input(1, 128), 128, 1e-6, x);
  bench.kernels.gate("silu", x, x, x);
  bench.kernels.mix(x, 1, bench.input(1, 8192), 1, x);
  bench.kernels.sumRows(x, bench.indices(256 * 8, x.rows), bench.input(256, 8), bench.output(256, x.cols));
}

const DELTA_HEADS = { heads: 32, keyHeads: 16, keySize: 128, valueSize: 128 };

export const LARGE_CASES = [
  ...PRECISIONS.flatMap(productsAt),
  ...Object.entries(ATTENTIONS).map(([name, sizes]) => ({ name: `attend ${name}`, run: attendOnce(() => sizes, 2) })),
  ...[1, 512].flatMap((tokens) => [
    { name: `convolve ${tokens} rows`, run: convolveOnce({ tokens, channels: 8192, taps: 4 }) },
    { name: `deltaRule by head, ${tokens} rows`, run: deltaRuleOnce(false, { ...DELTA_HEADS, tokens }) },
    { name: `deltaRule by channel, ${tokens} rows`, run: deltaRuleOnce(true, { ...DELTA_HEADS, tokens }) },
  ]),
  {
    name: "selectKeys",
    run: selectOnce(() => ({ behind: 30000, tokens: 2, chosen: 2048, keySize: 128, heads: 64 })),
    bound: SAME_BITS,
    optional: true,
  },
  { name: "attendPooled", run: storingGroupEnds(attendPooledOnce(() => POOLED)) },
  { name: "many rows", run: manyRows },
  { name: "a prompt's rows", run: promptRows },
].map((each) => ({ ...each, name: `large ${each.name}`, seeds: 1 }));
