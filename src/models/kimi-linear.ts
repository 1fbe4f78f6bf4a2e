import { LatentExperts } from "../layers/latent-experts.js";
import type { Experts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import { blockDecoder } from "./parts/block-decoder.js";
import { type DecoderLayers, decoder } from "./parts/decoder.js";
import { NUMBERED_EXPERT_NAMES as EXPERTS, routedExperts } from "./parts/feed-forward.js";
import { kda } from "./parts/kda.js";
import { latentAttention } from "./parts/latent-attention.js";
import type { Name, Settings } from "./settings.js";
import type { Weights } from "./weights.js";

const MOE = "block_sparse_moe.";

/** `config.json` lists them, counting from 1. A GGUF gives them no KV heads. */
function isKdaLayer(settings: Settings, index: number): boolean {
  const name: Name = ["linear_attn_config.kda_layers", "attention.head_count_kv"];
  const list =
    settings.list(name) ?? settings.refuse(`its settings lack ${settings.pick(name)}. Download the model again`);
  return settings.isGguf ? list[index] === 0 : list.includes(index + 1);
}

function experts(model: Builder, layer: Weights, width: number): Experts {
  const { settings, hidden } = model;
  const latent = settings.count(["routed_expert_hidden_size", "expert_latent_length"]);
  if (latent === 0) return routedExperts(model, layer, width, EXPERTS);
  const weights = layer.within([`${MOE}routed_expert_`, "ffn_routed_"]);
  const norm: Name = ["norm", "norm"];
  return new LatentExperts({
    down: weights.matrix(["down_proj", "down"], latent, hidden),
    experts: routedExperts(model, layer, width, EXPERTS, latent),
    norm: settings.flag(["latent_moe_use_norm", ""], weights.has(norm)) ? model.norm(weights, norm, latent) : undefined,
    up: weights.matrix(["up_proj", "up"], hidden, latent),
  });
}

/** KDA, with latent attention in about every fourth layer. K3 is the same with more settings turned on. */
function build(model: Builder): Network {
  const { settings } = model;
  if (!settings.flag(["mla_use_nope", ""], true)) settings.refuse("mla_use_nope must be on for this architecture");
  settings.ignore("linear_attn_config.full_attn_layers", "rope_theta", "rope_parameters", "rope.freq_base");
  const attention = latentAttention(model, {
    rotates: false,
    gated: settings.flag(["mla_use_output_gate", ""], settings.isGguf && !!model.findLayer(["", "attn_gate"])),
  });
  const layers: DecoderLayers = {
    mixer: (layer, index) => (isKdaLayer(settings, index) ? kda(model, layer) : attention(layer, index)),
    feedForward: (layer) =>
      balancedExperts(model, layer, { prefix: MOE, experts: (width) => experts(model, layer, width) }),
  };
  const blockLayers = settings.count(["attn_res_block_size", "attn_res.block_size"]);
  return blockLayers > 0 ? blockDecoder(model, blockLayers, layers) : decoder(model, layers);
}

export const kimiLinear: Architecture = { name: ["kimi_linear", "kimi-linear"], build };
export const kimiK3: Architecture = { name: ["kimi_k3", "kimi-k3"], build };
