import { describe, expect, test } from "vitest";
import { ROUTING_CASES } from "./cases/experts.js";
import { ALL_BENCHES, expectLikeBaseline } from "./compare.js";

const withSigmoids = (...scores) => scores.map((score) => Math.log(score / (1 - score)));
const groups = { count: 2, kept: 1 };

test.each(Object.keys(ROUTING_CASES))("%s agrees with the baseline", (name) => expectLikeBaseline(ROUTING_CASES[name]));

describe.each(ALL_BENCHES)("on $name", (bench) => {
  /** Routes one token that has these logits to two experts. */
  function route(logits, { bias, ...routing }) {
    bench.begin(1);
    const rowOf = (values) => {
      const row = bench.blank(1, values.length);
      bench.put(row.offset, Float32Array.from(values));
      return row;
    };
    const [experts, weights] = [bench.output(1, 2), bench.output(1, 2)];
    bench.kernels.route(rowOf(logits), { ...routing, bias: bias && rowOf(bias) }, { experts, weights });
    return [...experts.indices()].map((expert, i) => [expert, Number(weights.floats(0)[i].toFixed(5))]);
  }

  test("ties go to the lower index", () => {
    expect(route([1, 3, 3, 3], { renormalize: true })).toEqual([
      [1, 0.5],
      [2, 0.5],
    ]);
  });

  test("logits that are NaN still give two distinct experts", () => {
    expect(new Set(route([Number.NaN, 1, Number.NaN], {}).map(([expert]) => expert)).size).toBe(2);
  });

  test("a bias changes which experts are chosen, but not their weights", () => {
    const parts = { scoring: "sigmoid", bias: [0, 0.7, 0], renormalize: true, scale: 2 };
    expect(route(withSigmoids(0.6, 0.2, 0.5), parts)).toEqual([
      [1, 0.5],
      [0, 1.5],
    ]);
  });

  test("with sigmoids, a group counts as its two best experts", () => {
    expect(route(withSigmoids(0.9, 0.1, 0.1, 0.5, 0.6, 0.01), { scoring: "sigmoid", groups })).toEqual([
      [4, 0.6],
      [3, 0.5],
    ]);
  });

  test("with a softmax, a group counts as its best expert, and the weights are shares of all", () => {
    expect(route([0.4, 0.05, 0.3, 0.25].map(Math.log), { groups, scale: 16 })).toEqual([
      [0, 6.4],
      [1, 0.8],
    ]);
  });

  test("a group that was left out loses even to negative scores", () => {
    const routes = route([0, 0, 0, 0], { scoring: "sigmoid", bias: [-3, -4, -2, -1], groups });
    expect(routes.map(([expert]) => expert)).toEqual([3, 2]);
  });

  test("sigmoids that all vanish give weights of zero", () => {
    const routes = route([-900, -900, -900], { scoring: "sigmoid", renormalize: true });
    expect(routes.map(([, weight]) => weight)).toEqual([0, 0]);
  });
});
