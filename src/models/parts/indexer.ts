import { MAX_CHOSEN_GROUPS, MAX_INDEX_HEADS } from "../../backends/operands.js";
import { BlockIndexer } from "../../layers/block-indexer.js";
import { KeyPool } from "../../layers/key-pool.js";
import type { CacheId } from "../../layers/layer.js";
import { Norm } from "../../layers/norm.js";
import type { Rope } from "../../layers/rope.js";
import { latestSelection, TokenIndexer, type TokenIndexerParts } from "../../layers/token-indexer.js";
import type { Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";
import { addRing, checkHeadSize, RING_BLOCK_TOKENS, type SelectorMaker } from "./attention.js";
import { QUERY_RANK } from "./latent-attention.js";

export const INDEXED_KEYS: Name = ["index_topk", "attention.indexer.top_k"];
const PREFIX: Name = ["self_attn.indexer.", "indexer."];

interface IndexerSizes {
  readonly heads: number;
  readonly headSize: number;
  readonly chosenGroups: number;
  readonly groupSize: number;
}

/** Reads and checks the sizes, whose keys in `config.json` differ between architectures. */
export function indexerSizes(
  model: Builder,
  rope: Rope | undefined,
  prefix: string,
  budgetName: Name,
  groupSize: number,
): IndexerSizes {
  const { settings } = model;
  const heads = settings.size([`${prefix}_n_heads`, "attention.indexer.head_count"]);
  const headSize = settings.size([`${prefix}_head_dim`, "attention.indexer.key_length"]);
  const budget = settings.size(budgetName);
  checkHeadSize(model, headSize);
  if (rope && rope.cols > headSize)
    settings.refuse(`RoPE cannot turn ${rope.cols} columns of an indexer head of ${headSize}`);
  if (heads > MAX_INDEX_HEADS)
    settings.refuse(`its indexer has ${heads} heads, and up to ${MAX_INDEX_HEADS} are supported`);
  if (budget % groupSize !== 0) settings.refuse(`its indexer cannot choose ${budget} keys in groups of ${groupSize}`);
  if (budget / groupSize > MAX_CHOSEN_GROUPS)
    settings.refuse(`its indexer chooses ${budget} keys, and up to ${MAX_CHOSEN_GROUPS * groupSize} are supported`);
  return { heads, headSize, chosenGroups: budget / groupSize, groupSize };
}

/** A cache of one key for each group of positions. */
export const groupCache = ({ state }: Builder, headSize: number, groupSize: number): CacheId =>
  state.addCache({ heads: 1, keySize: headSize, valueAt: 0, valueSize: headSize, groupSize });

/** Some GGUFs of the one release with a block indexer list only zeros, though they have the indexer's tensors. */
const RELEASED_GROUP_SIZE = 4;

/** The keys in a group, or 0 for dense attention. A GGUF lists it for each layer. */
export function indexGroupSize(model: Builder): number {
  const { settings } = model;
  if (!settings.isGguf) return settings.count(["indexer_compress_ratio", ""]);
  const [size = 0, ...others] = new Set(settings.list(["", "attention.compress_ratios"])?.filter(Boolean));
  if (!Number.isInteger(size) || Number(size) < 0 || others.length > 0)
    settings.refuse("its setting attention.compress_ratios must give one group size for all sparse layers");
  return size === 0 && model.findLayer(["", "indexer.k_norm"]) ? RELEASED_GROUP_SIZE : Number(size);
}

export function blockIndexer(model: Builder, rope: Rope): (layer: Weights) => BlockIndexer {
  const sizes = indexerSizes(model, rope, "indexer", ["indexer_budget", INDEXED_KEYS[1]], indexGroupSize(model));
  const { heads, headSize, groupSize } = sizes;
  // The key's matrix has the rows of one head, or is refused.
  model.settings.ignore("indexer_kv_heads");
  const shared = {
    ...sizes,
    queryRope: rope,
    keyRope: rope.delayed(groupSize - 1),
  };
  return (layer: Weights): BlockIndexer => {
    const weights = layer.within(PREFIX);
    const [query, key] = weights.matrices(
      ["index_qk_proj", ""],
      model.hidden,
      [["q_proj", "q_proj"], heads * headSize],
      [["k_proj", "k_proj"], headSize],
    );
    return new BlockIndexer({
      ...shared,
      query,
      key,
      headWeights: weights.constant(new Float32Array(heads).fill(1)),
      queryNorm: model.norm(weights, ["q_layernorm", "q_norm"], headSize),
      keyNorm: model.norm(weights, ["k_layernorm", "k_norm"], headSize),
      recentKeys: groupSize > 1 ? model.state.addTensor(groupSize - 1, headSize) : undefined,
      cache: groupCache(model, headSize, groupSize),
    });
  };
}

/** `bias` names the scores' bias for each place in a group. With `overlap`, a group also pools the one before it. */
export function keyPool(
  model: Builder,
  weights: Weights,
  bias: Name,
  size: number,
  groupSize: number,
  overlap = false,
): KeyPool {
  const [width, reach] = overlap ? [2 * size, 2 * groupSize] : [size, groupSize];
  checkHeadSize(model, width);
  const { cache, blockTokens } = addRing(
    model,
    { heads: 1, keySize: width, valueAt: width, valueSize: width },
    reach,
    RING_BLOCK_TOKENS,
  );
  return new KeyPool({
    size,
    bias: model.trunk.addTensor(groupSize, width, weights.values(bias, groupSize, width)),
    ring: cache,
    blockTokens,
  });
}

/** With a `groupSize` above 1, it chooses among groups of keys, which it pools. */
export function tokenIndexer(model: Builder, rope?: Rope, groupSize = 1): (layer: Weights) => TokenIndexer {
  const { settings, hidden } = model;
  const sizes = indexerSizes(model, rope, "index", INDEXED_KEYS, groupSize);
  const { heads, headSize } = sizes;
  // The releases' code fixes it, whatever `config.json` says.
  const epsilon = settings.positive(["", "attention.layer_norm_epsilon"], 1e-6);
  const pooling = (layer: Weights): TokenIndexerParts["pooling"] => {
    const weights = layer.within(["self_attn.indexer.index_kpool_compress_", "indexer_compressor_"]);
    return {
      pool: keyPool(model, weights, ["ape", "ape"], headSize, groupSize),
      scores: weights.matrix(["gate", "gate"], headSize, hidden),
    };
  };
  return (layer: Weights): TokenIndexer => {
    const weights = layer.within(PREFIX);
    return new TokenIndexer({
      query: weights.matrix(["wq_b", "attn_q_b"], heads * headSize, settings.size(QUERY_RANK)),
      key: weights.matrix(["wk", "attn_k"], headSize, hidden),
      headWeights: weights.matrix(["weights_proj", "proj"], heads, hidden),
      keyNorm: new Norm(weights.vector(["k_norm", "k_norm"], headSize), epsilon),
      keyBias: weights.vector(["k_norm.bias", "k_norm.bias"], headSize),
      rope,
      groupSize,
      pooling: groupSize > 1 ? pooling(layer) : undefined,
      cache: groupCache(model, headSize, groupSize),
    });
  };
}

/** After the first `lead` layers, one of each `period` has an indexer. */
interface IndexerPattern {
  readonly period: number;
  readonly lead: number;
}

function hasIndexer({ settings, layers }: Builder, index: number, usual: IndexerPattern): boolean {
  // A prediction head runs alone, so it has no choice to reuse.
  if (index === layers) return true;
  const listed =
    settings.list(["indexer_types", "attention.indexer.types"]) ?? settings.value(["index_topk_pattern", ""]);
  if (Array.isArray(listed) || typeof listed === "string") return ["full", "F", true, 1].includes(listed[index]);
  const period = settings.count(["index_topk_freq", ""]) || usual.period;
  const lead = settings.number(["index_skip_topk_offset", ""], usual.lead);
  return Math.max(index - lead + 1, 0) % period === 0;
}

/** Gives an indexer to the layers that the settings name. The others reuse the latest choice. */
export function sharedIndexer(
  model: Builder,
  indexer: SelectorMaker,
  groupSize: number,
  usual: IndexerPattern = { period: 1, lead: 2 },
): SelectorMaker {
  model.settings.ignore("index_topk_pattern", "index_topk_freq", "index_skip_topk_offset");
  let hasChosen = false;
  return (layer: Weights, index: number) => {
    const chooses = hasIndexer(model, index, usual);
    hasChosen ||= chooses;
    if (!hasChosen) model.settings.refuse("its first layer has no indexer, and so no choice of keys to reuse");
    if (chooses) return indexer(layer, index);
    // Some GGUFs repeat an indexer in the layers that reuse its choice.
    layer.ignore(
      ...["attn_q_b", "attn_k", "proj", "k_norm", "k_norm.bias"].map((part): Name => ["", `indexer.${part}`]),
    );
    return latestSelection(groupSize);
  };
}
