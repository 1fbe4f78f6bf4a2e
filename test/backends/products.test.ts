import { describe, test } from "vitest";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { expectLikeBaseline, expectSameBitsBothWays, FLOAT_BOUND } from "./compare.js";
import { WEIGHT_ENCODINGS } from "./workbench.js";

/** Rounding uniform values to ±n steps costs 1 / 2n. The bounds are three times that, for outputs of few numbers. */
const PRECISIONS = [
  { precision: "exact", planes: 0, bound: FLOAT_BOUND },
  { precision: "high", planes: 2, bound: 1.5 / (127 * 256) },
  { precision: "fast", planes: 1, bound: 1.5 / 127 },
];

/** Of uniform values from -2 to 2. */
const INPUT_VARIANCE = 4 / 3;

const isQuantized = (encoding) => encoding.blockValues > 1;
const columnsFor = (bench, { blockValues }, most) => blockValues * bench.size(Math.ceil(most / blockValues));

/** Half of all products pick their tokens from the input, with repeats. */
function product(bench, matrix, tokens, planes) {
  const selects = bench.pick(true, false);
  const values = bench.input(selects ? bench.int(1, 9) : tokens, matrix.cols);
  return {
    matrix,
    input: bench.operand(values, isQuantized(matrix.encoding) ? planes : 0),
    selection: selects ? bench.indices(tokens, values.rows) : undefined,
    // A few large rows can dominate, and their sums may cancel by chance, which their errors do not.
    out: bench.output(tokens, matrix.rows, matrix.length * Math.sqrt(tokens * INPUT_VARIANCE)),
  };
}

describe.each(PRECISIONS)("$precision products", ({ planes, bound }) => {
  describe.each(WEIGHT_ENCODINGS.filter((encoding) => planes === 0 || isQuantized(encoding)))("$name", (encoding) => {
    test("agree with the baseline for one token and for several", () => {
      const oneJob = (bench) => {
        const matrix = bench.matrix(encoding, bench.int(17, 83), columnsFor(bench, encoding, 1100));
        bench.kernels.multiply([1, bench.int(2, 19)].map((tokens) => product(bench, matrix, tokens, planes)));
      };
      expectLikeBaseline(oneJob, { seeds: 4, bound });
    });

    test("give a token the same bits alone and among others", () => {
      const bothWays = (bench) => {
        const matrix = bench.matrix(encoding, bench.int(1, 50), columnsFor(bench, encoding, 1100));
        const tokens = bench.int(2, 11);
        const values = bench.input(tokens, matrix.cols);
        const [together, alone] = [bench.output(tokens, matrix.rows), bench.output(tokens, matrix.rows)];
        bench.kernels.multiply([{ matrix, input: bench.operand(values, planes), out: together }]);
        for (let t = 0; t < tokens; t++) {
          const input = bench.operand(values.sliceRows(t, 1), planes);
          bench.kernels.multiply([{ matrix, input, out: alone.sliceRows(t, 1) }]);
        }
      };
      expectSameBitsBothWays(bothWays, { seeds: 3 });
    });
  });

  test("of unlike encodings and up to 300 tokens share a job", () => {
    const oneJob = (bench) => {
      const products = [bench.int(257, 300), bench.int(20, 256), bench.size(20), 1].map((tokens) => {
        const encoding = bench.pick(...WEIGHT_ENCODINGS);
        const rows = tokens < 20 ? bench.int(17, 300) : bench.size(40);
        return product(bench, bench.matrix(encoding, rows, columnsFor(bench, encoding, 512)), tokens, planes);
      });
      bench.kernels.multiply(products);
    };
    expectLikeBaseline(oneJob, { seeds: 6, bound });
  });

  test("take long rows", () => {
    const oneJob = (bench) => {
      const encoding = bench.pick(ENCODINGS.Q4_K, ENCODINGS.Q6_K, ENCODINGS.Q8_0);
      const matrix = bench.matrix(encoding, 33, 256 * bench.int(17, 70));
      bench.kernels.multiply([1, bench.int(2, 9)].map((tokens) => product(bench, matrix, tokens, planes)));
    };
    expectLikeBaseline(oneJob, { seeds: 3, bound });
  });

  test("of zeros are zero", () => {
    expectLikeBaseline(
      (bench) => {
        const input = bench.operand(bench.input(bench.size(5), 256, 0, 0), planes);
        const matrix = bench.matrix(ENCODINGS.Q4_K, 20, 256);
        bench.kernels.multiply([{ matrix, input, out: bench.output(input.values.rows, 20) }]);
      },
      { seeds: 3 },
    );
  });
});

test("a job takes more products than one call of the addon holds", () => {
  expectLikeBaseline(
    (bench) => {
      const [matrix, values, out] = [bench.matrix(ENCODINGS.F16, 5, 7), bench.input(2500, 7), bench.output(2500, 5)];
      const ofToken = (_, t) => ({ matrix, input: bench.operand(values.sliceRows(t, 1), 0), out: out.sliceRows(t, 1) });
      bench.kernels.multiply(Array.from({ length: values.rows }, ofToken));
    },
    { seeds: 1 },
  );
});
