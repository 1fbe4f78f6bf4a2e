import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import { mixerNormName } from "./parts/decoder.js";
import { limitedSwiglu } from "./parts/feed-forward.js";
import { INDEXED_KEYS, sharedIndexer, tokenIndexer } from "./parts/indexer.js";
import { kda } from "./parts/kda.js";
import { latentAttention } from "./parts/latent-attention.js";
import { streamDecoder } from "./parts/stream-decoder.js";
import type { Weights } from "./weights.js";

/** The settings count these layers from 0 in the release and from 1 in a `.waste` container, so the tensors decide. */
const isKdaLayer = (layer: Weights): boolean => layer.has(["self_attn.A_log", "ssm_a"]);

/** A `.waste` container renames the router and the shared expert. */
const expertPrefix = (layer: Weights): string =>
  layer.has(["block_sparse_moe.gate", "ffn_gate_inp"]) ? "block_sparse_moe." : "mlp.";

/** GLM-5.3-Flash: KDA, and latent attention to chosen pools of keys, on several residual streams and without RoPE. */
function build(model: Builder): Network {
  const { settings } = model;
  if (!settings.flag(["index_kpool_always_select_tail", "attention.indexer.kpool_select_tail"], true))
    settings.refuse("its indexer may leave out the keys of an unfinished pool, which is unsupported");
  // The tensors show the kinds of layers and their parts, and no layer has RoPE.
  settings.ignore("layer_types", "linear_attn_config.kda_layers", "linear_attn_config.full_attn_layers", "mhc");
  settings.ignore("index_kpool_compress", "mla_use_nope", "indexer_rope_interleave");
  model.activation = limitedSwiglu(model);
  const poolSize = settings.size(["index_kpool", "attention.indexer.kpool"]);
  const attention = latentAttention(model, {
    rotates: false,
    epsilon: model.epsilon,
    selector: () => sharedIndexer(model, tokenIndexer(model, undefined, poolSize), poolSize),
  });
  return streamDecoder(model, {
    norms: [mixerNormName, ["post_attention_layernorm", "ffn_norm"]],
    mixer: (layer, index) => (isKdaLayer(layer) ? kda(model, layer) : attention(layer, index)),
    feedForward: (layer) => balancedExperts(model, layer, { prefix: expertPrefix(layer) }),
    carriedCols: settings.size(INDEXED_KEYS) / poolSize,
  });
}

export const glm5Next: Architecture = { name: ["glm5_next", "glm5-next"], build };
