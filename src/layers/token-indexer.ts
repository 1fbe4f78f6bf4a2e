import type { KeySelection } from "../backends/kernels.js";
import type { Matrix } from "../backends/matrix.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import { type KeySelector, selectionOf } from "./key-selection.js";
import { type Pass, rowsOf } from "./layer.js";
import type { Norm } from "./norm.js";
import type { Rope } from "./rope.js";
import type { CacheSlot } from "./state.js";

/** The keys that the latest indexer of a pass chose. As a selector, it serves the layers that have no indexer. */
export class LatestSelection implements KeySelector {
  private groups?: Tensor;

  /** Called before a pass's first step, since what a step takes from the arena ends with it. */
  reserve(tokens: number, chosenKeys: number, ops: Ops): void {
    this.groups = ops.tensor(tokens, chosenKeys);
  }

  select(): KeySelection {
    if (!this.groups) throw new Error("No room was reserved for the selection.");
    return { groups: this.groups, groupSize: 1 };
  }
}

export interface TokenIndexerParts {
  /** Acts on the attention's query latent. */
  readonly query: Matrix;
  readonly key: Matrix;
  readonly headWeights: Matrix;
  /** With the mean taken away before it and the bias added after, this is a layer norm. */
  readonly keyNorm: Norm;
  readonly keyBias: Tensor;
  readonly rope: Rope;
  readonly cache: CacheSlot;
  readonly latest: LatestSelection;
}

/** Chooses single keys, by how well some small queries, each with a weight, match a small key for each token. */
export class TokenIndexer implements KeySelector {
  constructor(private readonly parts: TokenIndexerParts) {}

  select(x: Tensor, pass: Pass, queryInput: Tensor): KeySelection {
    const p = this.parts;
    const { ops } = pass;
    const mark = ops.mark();
    const queries = ops.linear(queryInput, p.query);
    const [keys, weights] = ops.project(x, p.key, p.headWeights);
    ops.kernels.center(keys, keys);
    ops.add(p.keyNorm.apply(keys, ops, keys), p.keyBias);
    p.rope.apply(pass, keys.cols, queries, keys);

    const selection = p.latest.select();
    for (const run of pass.runs) {
      const { position } = run;
      const cache = run.state.cache(p.cache);
      ops.kernels.storeKeys(rowsOf(keys, run), cache, position, 0);
      const inputs = { cache, position, queries: rowsOf(queries, run), weights: rowsOf(weights, run) };
      ops.kernels.selectKeys(inputs, selectionOf(selection, run));
    }
    ops.rewind(mark);
    return selection;
  }
}
