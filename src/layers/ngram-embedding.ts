import type { Matrix } from "../backends/matrix.js";
import type { Tensor } from "../backends/tensor.js";
import type { Table, TableReader } from "../store/tables.js";
import type { Convolution } from "./convolution.js";
import { streamsOf } from "./hyper-connection.js";
import type { LayerState, Pass, PassInput, PassTokens, Step, TensorId } from "./layer.js";
import { type NgramHash, ngramRows } from "./ngram-hash.js";
import type { Norm } from "./norm.js";

export interface NgramEmbeddingParts {
  readonly hash: NgramHash;
  readonly table: Table;
  /** Multiplies every number of the table. */
  readonly tableScale: number;
  /** On the host: the latest tokens, each plus 1, so that the zeros of a new sequence stand for none. */
  readonly recentTokens: TensorId;
  /** A key for each residual stream, and one value for all. */
  readonly key: Matrix;
  readonly value: Matrix;
  readonly keyNorm: Norm;
  readonly streamNorm: Norm;
  readonly valueNorm: Norm;
  readonly convolution: Convolution;
}

const asStored = (token: number): number => token + 1;

/** Looks up the n-grams that end at each token, and adds their value to each stream as far as its key agrees. */
export class NgramEmbedding implements Step, PassInput {
  constructor(private readonly parts: NgramEmbeddingParts) {}

  get cols(): number {
    return this.parts.hash.heads.length * this.parts.table.cols;
  }

  advance(wide: Tensor /* [tokens, streams x hidden] */, pass: Pass): void {
    const p = this.parts;
    const { ops } = pass;
    const found = pass.input(this);
    if (p.tableScale !== 1) ops.kernels.mix(found, p.tableScale, found, 0, found);
    const [keys, value] = ops.project(found, p.key, p.value);
    const gates = ops.tensor(wide.rows, wide.cols / value.cols);
    ops.kernels.agreement(p.keyNorm.apply(keys, ops, keys), p.streamNorm.apply(wide, ops), gates);
    const values = ops.tensor(wide.rows, wide.cols);
    streamsOf(values, gates.cols).forEach((own: Tensor, i: number): void => {
      ops.kernels.gate("sigmoid", gates.sliceColumns(i, 1), value, own);
    });
    ops.add(wide, values);
    ops.add(wide, p.convolution.apply(p.valueNorm.apply(values, ops, values), pass));
  }

  /** Reads each token's rows of the table, and remembers the latest tokens for the next pass. */
  fill({ tokens, runs }: PassTokens, out: Tensor, tables: TableReader): Promise<void> | undefined {
    const { hash, table, recentTokens } = this.parts;
    const rows = new Float64Array(tokens.length * hash.heads.length);
    for (const { state, firstRow, rows: count, drafts = 0 } of runs) {
      const recent = state.tensor(recentTokens).floats(0);
      const before = Array.from(recent, (stored: number): number => (stored > 0 ? stored - 1 : hash.endToken));
      const own = tokens.subarray(firstRow, firstRow + count);
      rows.set(ngramRows(hash, [...before, ...own]), firstRow * hash.heads.length);
      recent.set([...before, ...own.subarray(0, count - drafts)].slice(-recent.length).map(asStored));
    }
    return tables.readRows(table, rows, out.reshape(table.cols));
  }

  commit(state: LayerState, accepted: Int32Array): void {
    const recent = state.tensor(this.parts.recentTokens).floats(0);
    recent.set([...recent, ...accepted.map(asStored)].slice(-recent.length));
  }
}
