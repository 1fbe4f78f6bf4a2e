import { expect, test } from "vitest";
import { baselineBackend } from "../../src/backends/baseline/index.js";
import { placeMatrix } from "../../src/backends/matrix.js";
import { Region } from "../../src/backends/memory.js";
import { Ops } from "../../src/backends/ops.js";
import { Router } from "../../src/layers/router.js";
import { Places } from "../../src/pass/places.js";
import { F32 } from "../../src/quant/plain.js";

/** Routes one token that has these logits. */
async function route(logits, { bias, ...parts }) {
  const ops = new Ops(baselineBackend.kernels, new Region(4096).allocate(baselineBackend), 0);
  const upload = (values) => ops.upload(Float32Array.from(values));
  const matrix = placeMatrix({ encoding: F32, rows: logits.length, cols: 1 }, upload(logits));
  const router = new Router({ scorer: { matrix }, perToken: 2, bias: bias && upload(bias), ...parts });
  const { experts, weights } = await router.choose(upload([1]), new Places({}, ops).host);
  return [...experts].map((expert, i) => [expert, Number(weights[i].toFixed(5))]);
}

const withSigmoids = (...scores) => scores.map((score) => Math.log(score / (1 - score)));
const groups = { count: 2, kept: 1 };

test("a bias changes which experts are chosen, but not their weights", async () => {
  const parts = { scoring: "sigmoid", bias: [0, 0.7, 0], renormalize: true, scale: 2 };
  expect(await route(withSigmoids(0.6, 0.2, 0.5), parts)).toEqual([
    [1, 0.5],
    [0, 1.5],
  ]);
});

test("with sigmoids, a group counts as its two best experts", async () => {
  expect(await route(withSigmoids(0.9, 0.1, 0.1, 0.5, 0.6, 0.01), { scoring: "sigmoid", groups })).toEqual([
    [4, 0.6],
    [3, 0.5],
  ]);
});

test("with a softmax, a group counts as its best expert, and the weights are shares of all", async () => {
  expect(await route([0.4, 0.05, 0.3, 0.25].map(Math.log), { groups, scale: 16 })).toEqual([
    [0, 6.4],
    [1, 0.8],
  ]);
});

test("a group that was left out loses even to negative scores", async () => {
  const routes = await route([0, 0, 0, 0], { scoring: "sigmoid", bias: [-3, -4, -2, -1], groups });
  expect(routes.map(([expert]) => expert)).toEqual([3, 2]);
});

test("sigmoids that all vanish give weights of zero", async () => {
  const routes = await route([-900, -900, -900], { scoring: "sigmoid", renormalize: true });
  expect(routes.map(([, weight]) => weight)).toEqual([0, 0]);
});
