import type { Matrix } from "../backends/matrix.js";
import type { Tensor } from "../backends/tensor.js";
import type { Compressor } from "./compressor.js";
import { type KeySelector, selectionOf } from "./key-selection.js";
import { type CacheId, inBlocks, type Layer, type Pass, rowsOf } from "./layer.js";
import { projectHeads } from "./linear.js";
import type { Norm } from "./norm.js";
import type { Rope } from "./rope.js";

export interface CompressedAttentionParts {
  /** The queries come from a latent, and each head's is normalised. */
  readonly queryLatent: Matrix;
  readonly latentNorm: Norm;
  readonly query: Matrix;
  readonly queryNorm: Norm;
  /** Gives one vector, which is both key and value for all heads. */
  readonly key: Matrix;
  readonly keyNorm: Norm;
  readonly rope: Rope;
  /** Values are turned as keys are, so each result is turned back by its own position. */
  readonly reversedRope: Rope;
  readonly sinks: Tensor;
  readonly window: number;
  /** Holds the window, and takes `blockTokens` at once. */
  readonly ring: CacheId;
  readonly blockTokens: number;
  readonly compressor?: Compressor;
  /** Chooses among the compressor's keys. Without it, all are seen. */
  readonly selector?: KeySelector;
  /** Each narrows the results of an equal share of the heads. */
  readonly groupOutputs: readonly Matrix[];
  readonly output: Matrix;
}

/** Attention to a sliding window of single keys and, in the same softmax, to the whole past in compressed form. */
export class CompressedAttention implements Layer {
  constructor(private readonly parts: CompressedAttentionParts) {}

  forward(x: Tensor, pass: Pass): Tensor {
    const p = this.parts;
    const { ops } = pass;
    const [latent, keys] = ops.project(x, p.queryLatent, p.key);
    p.latentNorm.apply(latent, ops, latent);
    p.compressor?.store(x, pass);
    const selection = p.selector?.select(x, pass, latent);
    const queries = ops.linear(latent, p.query); // [tokens, heads x headSize]
    const headSize = keys.cols;
    p.rope.applyToEnds(pass, headSize, p.queryNorm.apply(queries, ops, queries), p.keyNorm.apply(keys, ops, keys));

    const attended = ops.tensor(x.rows, queries.cols);
    const shared = { scale: headSize ** -0.5, window: p.window, sinks: p.sinks };
    for (const run of inBlocks(pass.runs, p.blockTokens)) {
      const { position, state } = run;
      const inputs = { ...shared, cache: state.cache(p.ring), position, queries: rowsOf(queries, run) };
      const pooled = p.compressor && {
        cache: state.cache(p.compressor.cache),
        chosen: selectionOf(selection, run)?.groups,
      };
      ops.kernels.storeKeys(rowsOf(keys, run), inputs.cache, position, 0);
      if (pooled) ops.kernels.attendPooled(inputs, pooled, rowsOf(attended, run));
      else ops.kernels.attend(inputs, rowsOf(attended, run));
    }
    p.reversedRope.applyToEnds(pass, headSize, attended);
    const narrowed = ops.tensor(x.rows, p.output.cols);
    projectHeads(attended, p.groupOutputs, narrowed, ops);
    return ops.linear(narrowed, p.output);
  }
}
