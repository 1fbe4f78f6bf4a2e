import type { Matrix } from "../../backends/matrix.js";
import { CompressedAttention } from "../../layers/compressed-attention.js";
import { CompressedIndexer, Compressor } from "../../layers/compressor.js";
import type { Rope } from "../../layers/rope.js";
import type { Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";
import { addRing, checkHeadSize, HEADS, WINDOW } from "./attention.js";
import { groupCache, INDEXED_KEYS, indexerSizes, keyPool } from "./indexer.js";
import { QUERY_RANK } from "./latent-attention.js";
import { rope } from "./rope.js";

export interface Compression {
  /** The positions that one compressed key stands for. */
  readonly groupSize: number;
  /** Whether groups overlap and an indexer chooses among them. Otherwise all are seen. */
  readonly sparse: boolean;
}

/** Remembers what `make` gave for each key. A pass computes the angles of each `Rope` object once. */
function shared<Key>(make: (key: Key) => Rope): (key: Key) => Rope {
  const made = new Map<Key, Rope>();
  return (key: Key): Rope => made.get(key) ?? (made.set(key, make(key)).get(key) as Rope);
}

/** Reads the settings once, and returns a maker of each layer's attention. Without compression it has only its window. */
export function compressedAttention(
  model: Builder,
): (layer: Weights, compression?: Compression) => CompressedAttention {
  const { settings, hidden } = model;
  const heads = settings.size(HEADS);
  const headSize = settings.size(["head_dim", "attention.key_length"]);
  const queryRank = settings.size(QUERY_RANK);
  const groups = settings.size(["o_groups", "attention.output_group_count"]);
  const groupRank = settings.size(["o_lora_rank", "attention.output_lora_rank"]);
  const window = settings.size(WINDOW);
  checkHeadSize(model, headSize);
  if (heads % groups !== 0) settings.refuse(`its ${heads} heads cannot form ${groups} equal groups`);

  const turned = { size: settings.count(["qk_rope_head_dim", "rope.dimension_count"]) || undefined, adjacent: true };
  // The window's RoPE has no scaling and turns as many columns, and YaRN changes no magnitude.
  settings.ignore("rope_parameters.main", "rope_parameters.compress.type", "rope_parameters.compress.attention_factor");
  const baseOf = (section: string, key: string, gguf: string): number =>
    settings.positive(settings.either([`rope_parameters.${section}.rope_theta`, key], gguf));
  const windowRope = rope(model, headSize, {
    ...turned,
    base: baseOf("main", "rope_theta", "rope.freq_base"),
    unscaled: true,
  });
  const compressedBase = baseOf("compress", "compress_rope_theta", "attention.compress_rope_freq_base");
  const compressedRope = rope(model, headSize, { ...turned, base: compressedBase, gain: 1 });
  const reversed = shared((forward: Rope): Rope => forward.reversed());
  const groupRope = shared((groupSize: number): Rope => compressedRope.delayed(groupSize - 1));

  function compressor(weights: Weights, size: number, { groupSize, sparse }: Compression): Compressor {
    const width = sparse ? 2 * size : size;
    return new Compressor({
      keys: weights.matrix(["wkv", "kv"], width, hidden),
      scores: weights.matrix(["wgate", "gate"], width, hidden),
      pool: keyPool(model, weights, ["ape", "ape"], size, groupSize, sparse),
      norm: model.norm(weights, ["norm", "norm"], size),
      rope: groupRope(groupSize),
      cache: groupCache(model, size, groupSize),
    });
  }

  function indexer(layer: Weights, compression: Compression): CompressedIndexer {
    // The budget counts groups, and not their tokens.
    const sizes = indexerSizes(model, compressedRope, "index", INDEXED_KEYS, 1);
    const weights = layer.within(["attn.indexer.", "indexer"]);
    return new CompressedIndexer({
      groupSize: compression.groupSize,
      chosenGroups: sizes.chosenGroups,
      query: weights.matrix(["wq_b", ".attn_q_b"], sizes.heads * sizes.headSize, queryRank),
      headWeights: weights.matrix(["weights_proj", ".proj"], sizes.heads, hidden),
      rope: compressedRope,
      compressor: compressor(weights.within(["compressor.", "_compressor_"]), sizes.headSize, compression),
    });
  }

  return (layer: Weights, compression?: Compression): CompressedAttention => {
    const weights = layer.within(["attn.", "attn_"]);
    const own = compression ? compressedRope : windowRope;
    // transformers shortens its name when it saves a model.
    const keyNorm: Name = [weights.has(["norm", "norm"]) ? "norm" : "kv_norm", "kv_a_norm"];
    const narrowing: Name = ["wo_a", "output_a"];
    const outputs = weights.source(narrowing, groups * groupRank, (heads / groups) * headSize);
    const { cache, blockTokens } = addRing(
      model,
      { heads: 1, keySize: headSize, valueAt: 0, valueSize: headSize },
      window,
    );
    return new CompressedAttention({
      queryLatent: weights.matrix(["wq_a", "q_a"], queryRank, hidden),
      latentNorm: model.norm(weights, ["q_norm", "q_a_norm"], queryRank),
      query: weights.matrix(["wq_b", "q_b"], heads * headSize, queryRank),
      queryNorm: model.plainNorm(headSize),
      key: weights.matrix(["wkv", "kv"], headSize, hidden),
      keyNorm: model.norm(weights, keyNorm, headSize),
      rope: own,
      reversedRope: reversed(own),
      sinks: weights.vector(["attn_sink", "sinks"], heads),
      window,
      ring: cache,
      blockTokens,
      compressor: compression && compressor(weights.within(["compressor.", "compressor_"]), headSize, compression),
      selector: compression?.sparse ? indexer(layer, compression) : undefined,
      groupOutputs: Array.from(
        { length: groups },
        (_: unknown, group: number): Matrix => model.trunk.addMatrix(outputs.sliceRows(group * groupRank, groupRank)),
      ),
      output: weights.matrix(["wo_b", "output_b"], hidden, groups * groupRank),
    });
  };
}
