import type { Matrix } from "../backends/matrix.js";
import type { KeySelection } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import { type KeySelector, selectionOf } from "./key-selection.js";
import type { CacheId, TensorId } from "./layer.js";
import { type Pass, rowsOf } from "./layer.js";
import type { Norm } from "./norm.js";
import { type Advance, recur } from "./recurrence.js";
import type { Rope } from "./rope.js";

export interface BlockIndexerParts {
  readonly groupSize: number;
  readonly chosenGroups: number;
  readonly query: Matrix;
  readonly key: Matrix;
  readonly queryNorm: Norm;
  readonly keyNorm: Norm;
  readonly queryRope: Rope;
  /** Turns a group's key, which is made at its last position, as at its first. */
  readonly keyRope: Rope;
  readonly headWeights: Tensor /* [1, heads] */;
  /** The latest `groupSize - 1` keys, where that is any. */
  readonly recentKeys?: TensorId;
  readonly cache: CacheId;
}

/** Gives for each key the mean of the `groupSize` keys that end with it. */
const average: Advance = (ops, recent, [keys], out) => {
  const joined = ops.tensor(recent.rows + keys.rows, keys.cols);
  ops.copy(recent, joined.sliceRows(0, recent.rows));
  ops.copy(keys, joined.sliceRows(recent.rows, keys.rows));
  const shifted = Array.from({ length: recent.rows + 1 }, (_: unknown, i: number) => joined.sliceRows(i, keys.rows));
  ops.mean(shifted, out);
  ops.copy(joined.sliceRows(keys.rows, recent.rows), recent);
};

/** Chooses whole groups of keys, by how well a few small queries match the mean of each group's small keys. */
export class BlockIndexer implements KeySelector {
  constructor(private readonly parts: BlockIndexerParts) {}

  select(x: Tensor, pass: Pass): KeySelection {
    const p = this.parts;
    const { groupSize } = p;
    const { ops } = pass;
    const [queries, keys] = ops.project(x, p.query, p.key);
    if (p.recentKeys) recur(pass, p.recentKeys, [keys], keys, average);
    p.queryRope.apply(pass, keys.cols, p.queryNorm.apply(queries, ops, queries));
    p.keyRope.apply(pass, keys.cols, p.keyNorm.apply(keys, ops, keys));

    const selection = { groups: ops.tensor(x.rows, p.chosenGroups), groupSize };
    for (const run of pass.runs) {
      const { position } = run;
      const cache = run.state.cache(p.cache);
      ops.kernels.storeKeys(rowsOf(keys, run), cache, position, 0);
      const inputs = { cache, position, queries: rowsOf(queries, run), weights: p.headWeights };
      ops.kernels.selectKeys(inputs, selectionOf(selection, run));
    }
    return selection;
  }
}
