import type { Matrix } from "../backends/matrix.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import { type KeySelector, selectionOf } from "./key-selection.js";
import type { CacheId } from "./layer.js";
import { type Layer, type Pass, rowsOf } from "./layer.js";
import { type Linear, project, projectHeads } from "./linear.js";
import type { Norm } from "./norm.js";
import type { Rope } from "./rope.js";

export interface LatentAttentionParts {
  readonly scale: number;
  /** Gives the queries, or their latent where `queryExpansion` follows. */
  readonly query: Linear;
  readonly queryExpansion?: { readonly norm: Norm; readonly matrix: Matrix };
  /** Gives the latent, and after it the end of the key, which all heads share. */
  readonly latent: Linear;
  readonly latentNorm: Norm;
  /** For each head, [latentSize, the key's own columns]: takes a query to the latent's space. */
  readonly keyMatrices: readonly Matrix[];
  /** For each head, [valueSize, latentSize]. */
  readonly valueMatrices: readonly Matrix[];
  /** Turns the shared end of the key, and the end of each query. */
  readonly rope?: Rope;
  /** Gives a sigmoid gate for each number of the heads' results. */
  readonly gate?: Linear;
  readonly output: Linear;
  readonly cache: CacheId;
  readonly selector?: KeySelector;
}

/**
 * Attention whose keys and values are all linear in one latent, which is what the cache holds. They are never formed:
 * the key matrices act on the queries, and the value matrices on each head's average of the latents.
 */
export class LatentAttention implements Layer {
  constructor(private readonly parts: LatentAttentionParts) {}

  forward(x: Tensor, pass: Pass): Tensor {
    const { query, queryExpansion, latent, latentNorm, valueMatrices, rope, gate, output } = this.parts;
    const { ops } = pass;
    const heads = valueMatrices.length;
    const [{ rows: valueSize, cols: latentSize }] = valueMatrices;
    const [queryLatent, keys, gates] = project(ops, x, query, latent, ...(gate ? [gate] : []));
    queryExpansion?.norm.apply(queryLatent, ops, queryLatent);
    const latents = keys.sliceColumns(0, latentSize);
    latentNorm.apply(latents, ops, latents);

    const queries = this.absorb(queryLatent, keys.cols, ops);
    rope?.applyToEnds(pass, keys.cols, queries, keys);

    const chosen = this.parts.selector?.select(x, pass, queryLatent);
    const attended = ops.tensor(x.rows, heads * latentSize);
    for (const run of pass.runs) {
      const { position } = run;
      const cache = run.state.cache(this.parts.cache);
      ops.kernels.storeKeys(rowsOf(keys, run), cache, position, 0);
      ops.kernels.attend(
        {
          cache,
          position,
          queries: rowsOf(queries, run),
          scale: this.parts.scale,
          selection: selectionOf(chosen, run),
        },
        rowsOf(attended, run),
      );
    }
    const values = ops.tensor(x.rows, heads * valueSize);
    projectHeads(attended, valueMatrices, values, ops);
    return project(ops, gates ? ops.gate("sigmoid", gates, values) : values, output)[0];
  }

  /** Queries that score the cache's rows as they are: [tokens, heads x keySize]. */
  private absorb(queryLatent: Tensor, keySize: number, ops: Ops): Tensor {
    const { queryExpansion, keyMatrices } = this.parts;
    const [{ rows: latentSize, cols: ownSize }] = keyMatrices;
    const sharedSize = keySize - latentSize;
    const absorbed = ops.tensor(queryLatent.rows, keyMatrices.length * keySize);
    const mark = ops.mark();
    const queries = queryExpansion ? ops.linear(queryLatent, queryExpansion.matrix) : queryLatent;
    projectHeads(queries, keyMatrices, absorbed, ops);
    if (sharedSize > 0)
      ops.copy(
        queries.reshape(ownSize + sharedSize).sliceColumns(ownSize, sharedSize),
        absorbed.reshape(keySize).sliceColumns(latentSize, sharedSize),
      );
    ops.rewind(mark);
    return absorbed;
  }
}
