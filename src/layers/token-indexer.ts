import type { Matrix } from "../backends/matrix.js";
import type { KeySelection } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import type { KeyPool } from "./key-pool.js";
import { type KeySelector, selectionOf } from "./key-selection.js";
import type { CacheId } from "./layer.js";
import { type Pass, rowsOf } from "./layer.js";
import type { Norm } from "./norm.js";
import type { Rope } from "./rope.js";

/** The groups of keys that the latest indexer of a pass chose, for the layers that have no indexer. */
export const latestSelection = (groupSize: number): KeySelector => ({
  select(_: Tensor, { carried }: Pass): KeySelection {
    if (!carried) throw new Error("The network carries no selection.");
    return { groups: carried, groupSize };
  },
});

export interface TokenIndexerParts {
  /** Acts on the attention's query latent. */
  readonly query: Matrix;
  readonly key: Matrix;
  readonly headWeights: Matrix;
  /** With the mean taken away before it and the bias added after, this is a layer norm. */
  readonly keyNorm: Norm;
  readonly keyBias: Tensor;
  readonly rope?: Rope;
  readonly groupSize: number;
  /** Where that is above 1: what makes a group's key, and the matrix that gives it scores. */
  readonly pooling?: { readonly pool: KeyPool; readonly scores: Matrix };
  readonly cache: CacheId;
}

/** Chooses keys, by how well some small queries, each with a weight, match a small key for each token or group. */
export class TokenIndexer implements KeySelector {
  constructor(private readonly parts: TokenIndexerParts) {}

  select(x: Tensor, pass: Pass, queryInput: Tensor): KeySelection {
    const p = this.parts;
    const { ops } = pass;
    const mark = ops.mark();
    const queries = ops.linear(queryInput, p.query);
    const [keys, weights, scores] = ops.project(x, p.key, p.headWeights, ...(p.pooling ? [p.pooling.scores] : []));
    ops.kernels.center(keys, keys);
    ops.add(p.keyNorm.apply(keys, ops, keys), p.keyBias);
    p.rope?.apply(pass, keys.cols, queries, keys);
    const stored = p.pooling?.pool.apply(keys, scores, pass) ?? keys;

    const selection = latestSelection(p.groupSize).select(x, pass, queryInput);
    for (const run of pass.runs) {
      const { position } = run;
      const cache = run.state.cache(p.cache);
      ops.kernels.storeKeys(rowsOf(stored, run), cache, position, 0);
      const inputs = { cache, position, queries: rowsOf(queries, run), weights: rowsOf(weights, run) };
      ops.kernels.selectKeys(inputs, selectionOf(selection, run));
    }
    ops.rewind(mark);
    return selection;
  }
}
