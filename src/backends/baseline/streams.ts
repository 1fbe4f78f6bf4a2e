import { sum } from "../../numbers.js";
import type { StreamWeighing } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { range, sigmoid, softmax } from "./functions.js";

export function combine(x: Tensor, weights: Tensor, width: number, out: Tensor): void {
  const runs = x.cols / width;
  for (let row = 0; row < x.rows; row++) {
    const [values, factors, results] = [x.floats(row), weights.floats(row), out.floats(row)];
    for (let at = 0; at < out.cols; at++) {
      let total = 0;
      for (let i = 0; i < runs; i++)
        total += factors[Math.floor(at / width) * runs + i] * values[i * width + (at % width)];
      results[at] = total;
    }
  }
}

const transpose = (matrix: number[][]): number[][] => matrix.map((_, j: number) => matrix.map((row) => row[j]));

function sinkhorn(logits: number[], { streams, rounds, epsilon }: StreamWeighing): number[][] {
  const divideRows = (matrix: number[][]): number[][] => matrix.map((row) => row.map((x) => x / (sum(row) + epsilon)));
  const rows = range(0, streams).map((i) =>
    softmax(logits.slice(i * streams, (i + 1) * streams)).map((x) => x + epsilon),
  );
  let columns = divideRows(transpose(rows));
  for (let round = 1; round < rounds; round++) columns = divideRows(transpose(divideRows(transpose(columns))));
  return columns;
}

export function weighStreams(logits: Tensor, weighing: StreamWeighing, out: Tensor): void {
  const { streams, epsilon } = weighing;
  const [scale, bias] = [weighing.scale.floats(0), weighing.bias.floats(0)];
  for (let row = 0; row < logits.rows; row++) {
    const z = Array.from(logits.floats(row), (logit: number, i: number): number => logit * scale[i] + bias[i]);
    out
      .floats(row)
      .set([
        ...z.slice(0, streams).map((read: number): number => sigmoid(read) + epsilon),
        ...z.slice(streams, 2 * streams).map((write: number): number => 2 * sigmoid(write)),
        ...(z.length > streams ? sinkhorn(z.slice(2 * streams), weighing).flat() : []),
      ]);
  }
}
