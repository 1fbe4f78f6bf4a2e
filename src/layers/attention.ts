import type { Tensor } from "../backends/tensor.js";
import { type KeySelector, selectionOf } from "./key-selection.js";
import type { CacheId } from "./layer.js";
import { inBlocks, type Layer, type Pass, rowsOf } from "./layer.js";
import { type Linear, project } from "./linear.js";
import type { Norm } from "./norm.js";
import type { Rope } from "./rope.js";

export interface AttentionParts {
  readonly heads: number;
  readonly headSize: number;
  readonly scale: number;
  readonly query: Linear;
  /** Without it, the layer attends to what an earlier one has stored in the same cache. */
  readonly key?: Linear;
  /** Without it, the values are the keys as they were before their norm and RoPE. */
  readonly value?: Linear;
  readonly output: Linear;
  readonly queryNorm?: Norm;
  readonly keyNorm?: Norm;
  readonly valueNorm?: Norm;
  /** Whether `query` also gives, after each head, a sigmoid gate for that head's result. */
  readonly gated?: boolean;
  readonly rope?: Rope;
  readonly cache: CacheId;
  /** As in the `attend` kernel. With a window, the cache may be a ring of that many rows or more. */
  readonly window?: number;
  /** For a ring: how many tokens it can take at once. */
  readonly blockTokens?: number;
  readonly sinks?: Tensor;
  readonly selector?: KeySelector;
}

/** Causal attention, in which several heads may share a KV head. */
export class Attention implements Layer {
  constructor(private readonly parts: AttentionParts) {}

  forward(x: Tensor, pass: Pass): Tensor {
    const { heads, headSize, scale, query, key, value, output, queryNorm, keyNorm, valueNorm, gated, rope } =
      this.parts;
    const { ops } = pass;
    const [projected, k, v = k && ops.copy(k)] = project(
      ops,
      x,
      query,
      ...[key, value].flatMap((given) => given ?? []),
    );
    const [queries, gates] = gated ? projected.reshape(2 * headSize).split(headSize, headSize) : [projected];
    const q = (queryNorm?.apply(queries, ops) ?? ops.copy(queries)).reshape(heads * headSize);
    keyNorm?.apply(k, ops, k);
    valueNorm?.apply(v, ops, v);
    rope?.apply(pass, headSize, q, ...(key ? [k] : []));

    const attended = ops.tensor(x.rows, heads * headSize);
    const { window, blockTokens, sinks, selector } = this.parts;
    const chosen = selector?.select(x, pass, x);
    for (const run of blockTokens ? inBlocks(pass.runs, blockTokens) : pass.runs) {
      const { position } = run;
      const cache = run.state.cache(this.parts.cache);
      if (key) {
        ops.kernels.storeKeys(rowsOf(k, run), cache, position, 0);
        ops.kernels.storeKeys(rowsOf(v, run), cache, position, cache.valueAt);
      }
      const selection = selectionOf(chosen, run);
      ops.kernels.attend(
        { cache, position, queries: rowsOf(q, run), scale, window, sinks, selection },
        rowsOf(attended, run),
      );
    }
    if (gates) ops.gate("sigmoid", gates, attended.reshape(headSize));
    return project(ops, attended, output)[0];
  }
}
