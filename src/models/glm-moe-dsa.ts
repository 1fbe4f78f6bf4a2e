import type { Rope } from "../layers/rope.js";
import { latestSelection } from "../layers/token-indexer.js";
import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import type { SelectorMaker } from "./parts/attention.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import { decoder } from "./parts/decoder.js";
import { INDEXED_KEYS, tokenIndexer } from "./parts/indexer.js";
import { latentAttention } from "./parts/latent-attention.js";

/** Whether a layer chooses keys itself, and does not reuse an earlier layer's choice. */
function hasIndexer({ settings, maxContext }: Builder, index: number): boolean {
  const listed =
    settings.list(["indexer_types", "attention.indexer.types"]) ?? settings.value(["index_topk_pattern", ""]);
  if (Array.isArray(listed) || typeof listed === "string") return ["full", "F", true, 1].includes(listed[index]);
  // Early GGUFs of GLM-5.2 have no list. llama.cpp tells them from GLM-5's by their context.
  const [usualPeriod, usualLead] = settings.isGguf && maxContext >= 2 ** 20 ? [4, 3] : [1, 2];
  const period = settings.count(["index_topk_freq", ""]) || usualPeriod;
  const lead = settings.number(["index_skip_topk_offset", ""], usualLead);
  return Math.max(index - lead + 1, 0) % period === 0;
}

/** GLM-5: DeepSeek-V3's layers, with attention to only the keys that an indexer chooses. */
function build(model: Builder): Network {
  const { settings } = model;
  if (!hasIndexer(model, 0)) settings.refuse("its first layer has no indexer, and so no choice of keys to reuse");
  if (settings.flag(["indexer_rope_interleave", ""], true) !== settings.flag(["rope_interleave", ""], true))
    settings.refuse("its indexer pairs RoPE's columns unlike its attention, which is unsupported");
  settings.ignore("index_topk_pattern", "index_topk_freq", "index_skip_topk_offset");
  const selector = (rope: Rope): SelectorMaker => {
    const indexer = tokenIndexer(model, rope);
    return (layer, index) => {
      if (hasIndexer(model, index)) return indexer(layer);
      // Some GGUFs repeat an indexer in the layers that reuse its choice.
      layer.ignore(
        ...["attn_q_b", "attn_k", "proj", "k_norm", "k_norm.bias"].map((part) => ["", `indexer.${part}`] as const),
      );
      return latestSelection;
    };
  };
  return decoder(model, {
    mixer: latentAttention(model, { selector }),
    feedForward: (layer) => balancedExperts(model, layer),
    carriedCols: settings.size(INDEXED_KEYS),
  });
}

export const glmMoeDsa: Architecture = { name: ["glm_moe_dsa", "glm-dsa"], build };
