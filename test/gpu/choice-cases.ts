// Cases, as in kernel-cases.ts, for the kernels that choose on a card or act on its choices.
import { ENTRY_WORDS, SHORTLIST_TOKENS } from "../../src/backends/gpu/card-kernels.js";
import { packedBytes, placeMatrix, takesPlanes } from "../../src/backends/matrix.js";
import { advance } from "../../src/backends/memory.js";
import { Tensor } from "../../src/backends/tensor.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { VQ3R } from "../../src/quant/vq.js";
import { ROUTING_CASES } from "../backends/cases/experts.js";
import { BOUNDS, weights } from "../backends/cases/lookups.js";
import { PRECISIONS } from "../backends/cases/products.js";
import { SAME_BITS } from "./kernel-cases.js";

const { BF16, Q4_K, Q6_K, IQ2_XXS, MXFP4 } = ENCODINGS;
/** An expert starts this far before its matrix, within the matrix's guard bytes. */
const OFFSET = 64;

/**
 * Two products, of a gate's and of a down projection's kind, with experts of which some are absent. The bench writes
 * the directory's entries from its `addresses`.
 */
function chosenProducts(bench, matrices, operandOf) {
  const [tokens, perToken] = [bench.size(8), bench.int(2, 4)];
  const [shape, choices] = [matrices[0], tokens * perToken];
  const addresses = [...matrices.map((matrix) => advance(matrix, -OFFSET)), undefined];
  const entries = Tensor.at(bench.scratch(4 * ENTRY_WORDS * addresses.length), addresses.length, ENTRY_WORDS);
  const products = [tokens, choices].map((rows) => ({
    shape: { encoding: shape.encoding, rows: shape.rows, cols: shape.cols },
    offset: OFFSET,
    input: operandOf(bench.input(rows, shape.cols)),
    out: bench.updated(bench.input(choices, shape.rows)),
  }));
  const directory = { entries, addresses, slabs: [], slotBytes: OFFSET + packedBytes(shape) };
  for (const some of bench.pick([products], [products.slice(0, 1), products.slice(1)]))
    bench.kernels.multiplyChosen(directory, bench.indices(choices, addresses.length), some);
}

const ofEncoding = (encoding, planes) => (bench) => {
  const rows = bench.int(17, 83);
  const matrices = Array.from({ length: 5 }, () => bench.matrix(encoding, rows, 512));
  chosenProducts(bench, matrices, (x) => bench.operand(x, takesPlanes(matrices[0]) ? planes : 0));
};

function ofCodebooks(bench) {
  const { matrix: first, codebooks } = weights(bench, VQ3R, 80, 136);
  const others = [1, 2].map(() => placeMatrix(first, weights(bench, VQ3R, 80, 136).matrix));
  chosenProducts(bench, [first, ...others], (values) => ({ values, planes: 0, codebooks }));
}

/** Few distinct values make ties, which go to the lower token. */
const shortlistOf = (values) => (bench) => {
  const logits = bench.blank(bench.size(2), SHORTLIST_TOKENS + bench.size(40_000));
  for (let row = 0; row < logits.rows; row++)
    bench.put(
      logits.offset + 4 * row * logits.stride,
      Float32Array.from({ length: logits.cols }, () => values(bench)),
    );
  bench.kernels.shortlist(logits, bench.bits(bench.blank(logits.rows, 2 * SHORTLIST_TOKENS)));
};

export const CHOICE_CASES = [
  ...Object.entries(ROUTING_CASES).map(([name, run]) => ({ name: `route by ${name}`, run, seeds: 8 })),
  ...PRECISIONS.flatMap(({ precision, planes, bound }) =>
    [BF16, Q4_K, Q6_K, IQ2_XXS, MXFP4].map((encoding) => ({
      name: `multiplyChosen ${precision} ${encoding.name}`,
      run: ofEncoding(encoding, planes),
      seeds: 4,
      bound,
    })),
  ),
  { name: "multiplyChosen VQ3R", run: ofCodebooks, seeds: 4, bound: BOUNDS[0] },
  { name: "shortlist", run: shortlistOf((bench) => 30 * bench.random() - 25), bound: SAME_BITS },
  {
    name: "shortlist with ties, infinities and NaN",
    run: shortlistOf((bench) => (bench.int(0, 200) === 0 ? Number.NaN : bench.pick(-Infinity, -1, -0, 0, 3))),
    bound: SAME_BITS,
  },
];
