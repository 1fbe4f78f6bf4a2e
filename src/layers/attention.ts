import type { KvCache } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import { type KeySelector, selectionOf } from "./key-selection.js";
import type { CacheId } from "./layer.js";
import { inBlocks, type Layer, type Pass, type Run, rowsOf } from "./layer.js";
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
    const { heads, headSize, scale, query, output, queryNorm, gated, rope, window, sinks, selector } = this.parts;
    const { ops } = pass;
    const [projected, ...keysAndValues] = project(ops, x, query, ...this.projections);
    const [queries, gates] = gated ? projected.reshape(2 * headSize).split(headSize, headSize) : [projected];
    const q = (queryNorm?.apply(queries, ops) ?? ops.copy(queries)).reshape(heads * headSize);
    const stored = this.normalize(keysAndValues, ops);
    rope?.apply(pass, headSize, q, ...stored.slice(0, 1));

    const attended = ops.tensor(x.rows, heads * headSize);
    const chosen = selector?.select(x, pass, x);
    for (const run of this.blocksOf(pass)) {
      const { position } = run;
      const cache = this.store(stored, run, ops);
      const selection = selectionOf(chosen, run);
      ops.kernels.attend(
        { cache, position, queries: rowsOf(q, run), scale, window, sinks, selection },
        rowsOf(attended, run),
      );
    }
    if (gates) ops.gate("sigmoid", gates, attended.reshape(headSize));
    return project(ops, attended, output)[0];
  }

  remember(x: Tensor, pass: Pass): void {
    const { key, headSize, rope, selector } = this.parts;
    const { ops } = pass;
    if (!key) return;
    const stored = this.normalize(project(ops, x, ...this.projections), ops);
    rope?.apply(pass, headSize, stored[0]);
    selector?.select(x, pass, x);
    for (const run of this.blocksOf(pass)) this.store(stored, run, ops);
  }

  private get projections(): Linear[] {
    return [this.parts.key, this.parts.value].flatMap((given) => given ?? []);
  }

  private blocksOf({ runs }: Pass): readonly Run[] {
    return this.parts.blockTokens ? inBlocks(runs, this.parts.blockTokens) : runs;
  }

  /** The keys and the values, or nothing for a layer that has none of its own. */
  private normalize(projected: readonly Tensor[], ops: Ops): Tensor[] {
    if (projected.length === 0) return [];
    const [k, v = ops.copy(k)] = projected;
    this.parts.keyNorm?.apply(k, ops, k);
    this.parts.valueNorm?.apply(v, ops, v);
    return [k, v];
  }

  private store([k, v]: readonly Tensor[], run: Run, { kernels }: Ops): KvCache {
    const cache = run.state.cache(this.parts.cache);
    if (!k) return cache;
    kernels.storeKeys(rowsOf(k, run), cache, run.position, 0);
    kernels.storeKeys(rowsOf(v, run), cache, run.position, cache.valueAt);
    return cache;
  }
}
