import type { Matrix } from "../backends/matrix.js";
import type { Tensor } from "../backends/tensor.js";
import type { Step } from "../pass/network.js";
import type { Table } from "../store/tables.js";
import type { Convolution } from "./convolution.js";
import { streamsOf } from "./hyper-connection.js";
import type { Pass } from "./layer.js";
import { type NgramHash, ngramRows } from "./ngram-hash.js";
import type { Norm } from "./norm.js";
import type { TensorId } from "./state.js";

export interface NgramEmbeddingParts {
  readonly hash: NgramHash;
  readonly table: Table;
  /** Multiplies every number of the table. */
  readonly tableScale: number;
  /** The latest tokens, each plus 1, so that the zeros of a new sequence stand for none. */
  readonly recentTokens: TensorId;
  /** A key for each residual stream, and one value for all. */
  readonly key: Matrix;
  readonly value: Matrix;
  readonly keyNorm: Norm;
  readonly streamNorm: Norm;
  readonly valueNorm: Norm;
  readonly convolution: Convolution;
}

/** Looks up the n-grams that end at each token, and adds their value to each stream as far as its key agrees. */
export class NgramEmbedding implements Step {
  constructor(private readonly parts: NgramEmbeddingParts) {}

  async advance(wide: Tensor /* [tokens, streams x hidden] */, pass: Pass): Promise<void> {
    const p = this.parts;
    const { ops } = pass;
    const [keys, value] = ops.project(await this.lookUp(pass), p.key, p.value);
    const gates = ops.tensor(wide.rows, wide.cols / value.cols);
    ops.kernels.agreement(p.keyNorm.apply(keys, ops, keys), p.streamNorm.apply(wide, ops), gates);
    const values = ops.tensor(wide.rows, wide.cols);
    streamsOf(values, gates.cols).forEach((own: Tensor, i: number): void => {
      ops.kernels.gate("sigmoid", gates.sliceColumns(i, 1), value, own);
    });
    ops.add(wide, values);
    ops.add(wide, p.convolution.apply(p.valueNorm.apply(values, ops, values), pass));
  }

  private async lookUp(pass: Pass): Promise<Tensor /* [tokens, heads x table.cols] */> {
    const { ops, store, tokens, runs, places } = pass;
    const { hash, table, tableScale, recentTokens } = this.parts;
    const rows = new Float64Array(tokens.length * hash.heads.length);
    for (const run of runs) {
      const recent = run.state.tensor(recentTokens);
      const before = Array.from(await places.read(recent, pass), (stored) => (stored > 0 ? stored - 1 : hash.endToken));
      const joined = [...before, ...tokens.subarray(run.firstRow, run.firstRow + run.rows)];
      rows.set(ngramRows(hash, joined), run.firstRow * hash.heads.length);
      ops.kernels.write(
        Float32Array.from(joined.slice(run.rows), (token) => token + 1),
        recent,
      );
    }
    const found = ops.tensor(tokens.length, hash.heads.length * table.cols);
    await store.readRows(table, rows, found.reshape(table.cols), ops.kernels);
    if (tableScale !== 1) ops.kernels.mix(found, tableScale, found, 0, found);
    return found;
  }
}
