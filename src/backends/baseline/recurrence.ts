import type { DeltaRule } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { sigmoid, silu } from "./functions.js";

const rowsOf = (x: Tensor): Float32Array[] =>
  Array.from({ length: x.rows }, (_: unknown, row: number) => x.floats(row));

export function convolve(x: Tensor, weight: Tensor, history: Tensor, out: Tensor): void {
  const inputs = [...rowsOf(history), ...rowsOf(x)];
  const taps = rowsOf(weight);
  rowsOf(out).forEach((values: Float32Array, t: number): void => {
    for (let c = 0; c < values.length; c++) {
      let sum = 0;
      for (let tap = 0; tap < taps.length; tap++) sum += taps[tap][c] * inputs[t + tap][c];
      values[c] = silu(sum);
    }
  });
  for (let t = 0; t < history.rows; t++) inputs[t].set(inputs[x.rows + t]);
}

/** Per head and token: S = decay S; S += k ⊗ σ(beta) (v - Sᵀk); out = Sᵀq. */
export function deltaRule({ q, k, v, decay, beta, keyHeads, state }: DeltaRule, out: Tensor): void {
  const heads = beta.cols;
  const [keySize, valueSize] = [state.rows / heads, state.cols];
  for (let head = 0; head < heads; head++) {
    const matrix = rowsOf(state.sliceRows(head * keySize, keySize));
    const keyAt = keyHeads.indices()[head] * keySize;
    for (let t = 0; t < q.rows; t++) {
      const [query, key] = [q.floats(t).subarray(keyAt), k.floats(t).subarray(keyAt)];
      const [values, kept, results] = [v.floats(t), decay.floats(t), out.floats(t)];
      const strength = sigmoid(beta.floats(t)[head]);
      for (let j = 0; j < valueSize; j++) {
        let recalled = 0;
        for (let i = 0; i < keySize; i++) {
          matrix[i][j] *= kept[decay.cols === heads ? head : head * keySize + i];
          recalled += matrix[i][j] * key[i];
        }
        const change = strength * (values[head * valueSize + j] - recalled);
        let result = 0;
        for (let i = 0; i < keySize; i++) {
          matrix[i][j] += key[i] * change;
          result += matrix[i][j] * query[i];
        }
        results[head * valueSize + j] = result;
      }
    }
  }
}
