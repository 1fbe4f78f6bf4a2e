import type { Matrix } from "../backends/matrix.js";
import type { KeySelection } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import type { KeyPool } from "./key-pool.js";
import { type KeySelector, selectionOf } from "./key-selection.js";
import { type CacheId, type Pass, rowsOf } from "./layer.js";
import type { Norm } from "./norm.js";
import type { Rope } from "./rope.js";

export interface CompressorParts {
  readonly keys: Matrix;
  readonly scores: Matrix;
  readonly pool: KeyPool;
  readonly norm: Norm;
  /** Turns a group's key, which is made at its last position, as at its first. */
  readonly rope: Rope;
  readonly cache: CacheId;
}

/** Keeps a cache with one key for each group of positions. */
export class Compressor {
  constructor(private readonly parts: CompressorParts) {}

  get cache(): CacheId {
    return this.parts.cache;
  }

  store(x: Tensor /* [tokens, hidden] */, pass: Pass): void {
    const p = this.parts;
    const { ops } = pass;
    const mark = ops.mark();
    const [keys, scores] = ops.project(x, p.keys, p.scores);
    const pooled = p.pool.apply(keys, scores, pass);
    p.rope.applyToEnds(pass, pooled.cols, p.norm.apply(pooled, ops, pooled));
    for (const run of pass.runs) ops.kernels.storeKeys(rowsOf(pooled, run), run.state.cache(p.cache), run.position, 0);
    ops.rewind(mark);
  }
}

export interface CompressedIndexerParts {
  readonly groupSize: number;
  readonly chosenGroups: number;
  /** Acts on the attention's query latent. */
  readonly query: Matrix;
  readonly headWeights: Matrix;
  readonly rope: Rope;
  readonly compressor: Compressor;
}

/** Chooses groups, by how well some small queries, each with a weight, match the keys of a small compressor. */
export class CompressedIndexer implements KeySelector {
  constructor(private readonly parts: CompressedIndexerParts) {}

  select(x: Tensor, pass: Pass, queryInput: Tensor): KeySelection {
    const p = this.parts;
    const { ops } = pass;
    p.compressor.store(x, pass);
    const selection = { groups: ops.tensor(x.rows, p.chosenGroups), groupSize: p.groupSize };
    const mark = ops.mark();
    const [queries, weights] = [ops.linear(queryInput, p.query), ops.linear(x, p.headWeights)];
    p.rope.applyToEnds(pass, queries.cols / weights.cols, queries);
    for (const run of pass.runs) {
      const cache = run.state.cache(p.compressor.cache);
      const inputs = { cache, position: run.position, queries: rowsOf(queries, run), weights: rowsOf(weights, run) };
      ops.kernels.selectKeys(inputs, selectionOf(selection, run));
    }
    ops.rewind(mark);
    return selection;
  }
}
