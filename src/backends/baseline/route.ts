import { sum } from "../../numbers.js";
import type { Routes, Routing, Scoring } from "../expert-operands.js";
import type { Tensor } from "../tensor.js";
import { range, sigmoid, softmax, softplus } from "./functions.js";

/** The `count` of these indices that have the largest scores, largest first. Ties go to the lower index. */
const topK = (indices: readonly number[], scores: ArrayLike<number>, count: number): number[] =>
  indices.toSorted((a: number, b: number): number => scores[b] - scores[a] || a - b).slice(0, count);

function scoresOf(logits: Float32Array, scoring: Scoring): number[] {
  if (scoring === "softmax") return softmax(logits);
  return Array.from(logits, (logit: number): number =>
    scoring === "sigmoid" ? sigmoid(logit) : Math.sqrt(softplus(logit)),
  );
}

/** The experts of the best groups. */
function candidates(ranking: Float32Array, { scoring = "softmax", groups = { count: 1, kept: 1 } }: Routing): number[] {
  const size = ranking.length / groups.count;
  const members = range(0, groups.count).map((group: number): number[] => range(group * size, size));
  const merits = Float32Array.from(members, (own: number[]): number =>
    sum(topK(own, ranking, scoring === "softmax" ? 1 : 2).map((expert: number): number => ranking[expert])),
  );
  return topK(range(0, groups.count), merits, groups.kept).flatMap((group: number): number[] => members[group]);
}

export function route(logits: Tensor, routing: Routing, out: Routes): void {
  const { scoring = "softmax", bias, renormalize, scale = 1, expertScales, given } = routing;
  for (let t = 0; t < logits.rows; t++) {
    const own = logits.floats(t);
    const scores = scoresOf(own, scoring);
    // A plain softmax ranks as its logits do, and they keep apart what it would round together.
    const ranking = scoring === "softmax" && !bias ? own : own.map((_, i) => scores[i] + (bias?.floats(0)[i] ?? 0));
    const chosen = given ? [...given.floats(t)] : topK(candidates(ranking, routing), ranking, out.experts.cols);
    // The small term keeps sigmoids that are all zero from dividing by zero.
    const total = renormalize ? 1e-20 + sum(chosen.map((expert: number): number => scores[expert])) : 1;
    out.experts.sliceRows(t, 1).indices().set(chosen);
    const weightOf = (expert: number): number =>
      ((scale * scores[expert]) / total) * (expertScales?.floats(0)[expert] ?? 1);
    out.weights.floats(t).set(chosen.map(weightOf));
  }
}
