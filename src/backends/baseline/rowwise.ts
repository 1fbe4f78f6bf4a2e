import type { Gate } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { dot, gelu, sigmoid, silu, softBound, softplus } from "./functions.js";

export function write(values: Float32Array | Int32Array, out: Tensor): void {
  if (values.length !== out.rows * out.cols || (out.rows > 1 && out.stride !== out.cols)) {
    throw new RangeError("These values do not fill their tensor.");
  }
  const { floats, ints } = out.region.views;
  (values instanceof Int32Array ? ints : floats).set(values, out.offset / 4);
}

export const read = (x: Tensor): Float32Array => x.reshape(x.rows * x.cols).floats(0);

/** Fills each row of `out` with the function of the column that `forRow` gives. */
function fill(out: Tensor, forRow: (row: number) => (column: number) => number): void {
  for (let row = 0; row < out.rows; row++) {
    const [values, at] = [out.floats(row), forRow(row)];
    for (let i = 0; i < values.length; i++) values[i] = at(i);
  }
}

export function norm(x: Tensor, weight: Tensor, width: number, epsilon: number, out: Tensor): void {
  const weights = weight.floats(0);
  fill(out, (row) => {
    const values = x.floats(row);
    const scales = Array.from({ length: x.cols / width }, (_: unknown, run: number): number => {
      const part = values.subarray(run * width, (run + 1) * width);
      return 1 / Math.sqrt(dot(part, part) / width + epsilon);
    });
    return (i) => values[i] * scales[Math.floor(i / width)] * weights[i % weights.length];
  });
}

export function mix(a: Tensor, aScale: number, b: Tensor, bScale: number, out: Tensor): void {
  fill(out, (row) => {
    const [first, second] = [a.floats(row), b.floats(row % b.rows)];
    return (i) => first[i] * aScale + second[i] * bScale;
  });
}

function gated(gate: Gate, g: number, u: number): number {
  if (gate === "silu") return silu(g) * u;
  if (gate === "sigmoid") return sigmoid(g) * u;
  if (gate === "gelu") return gelu(g) * u;
  if (gate.kind === "situ") return softBound(g, gate.gateBound) * sigmoid(g) * softBound(u, gate.valueBound);
  const [held, value] = [Math.min(g, gate.limit), Math.min(Math.max(u, -gate.limit), gate.limit)];
  return gate.kind === "limited" ? silu(held) * value : held * sigmoid(gate.sharpness * held) * (value + 1);
}

export function gate(kind: Gate, gates: Tensor, x: Tensor, out: Tensor): void {
  fill(out, (row) => {
    const [g, values] = [gates.floats(row), x.floats(row)];
    return (i) => gated(kind, g[i % g.length], values[i]);
  });
}

export function rotate(x: Tensor, angles: Tensor, headSize: number, adjacent: boolean): void {
  const pairs = angles.cols / 2;
  for (let row = 0; row < x.rows; row++) {
    const [values, turn] = [x.floats(row), angles.floats(row)];
    for (let head = 0; head < x.cols; head += headSize) {
      for (let i = 0; i < pairs; i++) {
        const first = head + (adjacent ? 2 * i : i);
        const second = first + (adjacent ? 1 : pairs);
        const [a, b] = [values[first], values[second]];
        values[first] = a * turn[i] - b * turn[pairs + i];
        values[second] = b * turn[i] + a * turn[pairs + i];
      }
    }
  }
}

export function softCap(x: Tensor, bound: number, out: Tensor): void {
  fill(out, (row) => {
    const values = x.floats(row);
    return (i) => softBound(values[i], bound);
  });
}

export function center(x: Tensor, out: Tensor): void {
  fill(out, (row) => {
    const values = x.floats(row);
    const mean = values.reduce((sum: number, value: number): number => sum + value, 0) / x.cols;
    return (i) => values[i] - mean;
  });
}

export function agreement(a: Tensor, b: Tensor, out: Tensor): void {
  const width = a.cols / out.cols;
  fill(out, (row) => (run) => {
    const [first, second] = [a, b].map((x: Tensor): Float32Array => x.sliceColumns(run * width, width).floats(row));
    const score = dot(first, second) / Math.sqrt(width);
    return Math.sign(score) * Math.sqrt(Math.max(Math.abs(score), 1e-6));
  });
}

export function decay(x: Tensor, bias: Tensor, rate: Tensor, out: Tensor, floor = 0): void {
  const [biases, rates] = [bias.floats(0), rate.floats(0)];
  fill(out, (row) => {
    const values = x.floats(row);
    return (i) => {
      const z = values[i] + biases[i];
      return Math.exp(floor < 0 ? floor * sigmoid(-rates[i] * z) : rates[i] * softplus(z));
    };
  });
}

export function blend(x: Tensor, probe: Tensor, epsilon: number, out: Tensor): void {
  const width = out.cols;
  fill(out, (row) => {
    const runs = Array.from({ length: x.cols / width }, (_: unknown, n: number) =>
      x.sliceColumns(n * width, width).floats(row),
    );
    const scores = runs.map((run) => dot(run, probe.floats(0)) / Math.sqrt(dot(run, run) / width + epsilon));
    const weights = scores.map((score) => Math.exp(score - Math.max(...scores)));
    const total = weights.reduce((a, b) => a + b);
    return (i) =>
      runs.reduce((sum: number, run: Float32Array, n: number): number => sum + weights[n] * run[i], 0) / total;
  });
}

export function sumRows(x: Tensor, rows: Tensor, weights: Tensor, out: Tensor): void {
  fill(out, (row) => {
    const factors = weights.floats(row);
    const terms = Array.from(factors, (_: number, n: number) => x.floats(rows.indices()[row * weights.cols + n]));
    return (i) => terms.reduce((sum: number, term: Float32Array, n: number): number => sum + factors[n] * term[i], 0);
  });
}
