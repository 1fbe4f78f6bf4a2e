import type { Matrix } from "../backends/matrix.js";
import { ChannelDeltaNet, type ChannelDeltaNetParts } from "../layers/channel-delta-net.js";
import { LatentExperts } from "../layers/latent-experts.js";
import { projection } from "../layers/linear.js";
import type { Experts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import { blockDecoder } from "./parts/block-decoder.js";
import { type DecoderLayers, decoder } from "./parts/decoder.js";
import { convolution, decayRate, deltaRule } from "./parts/delta-net.js";
import { type ExpertNames, routedExperts } from "./parts/feed-forward.js";
import { latentAttention } from "./parts/latent-attention.js";
import type { Name, Settings } from "./settings.js";
import type { Weights } from "./weights.js";

const MOE = "block_sparse_moe.";
const EXPERTS: ExpertNames = {
  prefix: `${MOE}experts.`,
  matrices: ["w1", "w3", "w2"],
  stacks: [`${MOE}experts.gate_up_proj`, `${MOE}experts.down_proj`],
};

const kdaName = (key: string, gguf = ""): Name => [`linear_attn_config.${key}`, gguf];

/** `config.json` lists them, counting from 1. A GGUF gives them no KV heads. */
function isKdaLayer(settings: Settings, index: number): boolean {
  const name = kdaName("kda_layers", "attention.head_count_kv");
  const list =
    settings.list(name) ?? settings.refuse(`its settings lack ${settings.pick(name)}. Download the model again`);
  return settings.isGguf ? list[index] === 0 : list.includes(index + 1);
}

function decayFloor(settings: Settings): number | undefined {
  const name = kdaName("gate_lower_bound", "kda.gate_lower_bound");
  if (!settings.has(name)) return undefined;
  const floor = settings.number(name);
  return floor < 0 ? floor : settings.refuse(`its setting ${settings.pick(name)} is ${floor}, and must be below 0`);
}

function kda(model: Builder, layer: Weights): ChannelDeltaNet {
  const { settings, hidden } = model;
  const heads = settings.size(kdaName("num_heads", "attention.head_count"));
  const headSize = settings.size(kdaName("head_dim", "kda.head_dim"));
  const taps = settings.size(kdaName("short_conv_kernel_size", "ssm.conv_kernel"));
  const width = heads * headSize;
  const weights = layer.within(["self_attn.", ""]);
  const parts = ["q", "k", "v"];
  const [query, key, value] = weights
    .matrices(
      ["qkv_proj", "attn_qkv"],
      hidden,
      ...parts.map((part) => [[`${part}_proj`, `attn_${part}`], width] as const),
    )
    .map((matrix: Matrix, i: number): ChannelDeltaNetParts["query"] => ({
      matrix,
      convolution: convolution(model, weights, [`${parts[i]}_conv1d`, `ssm_conv1d_${parts[i]}`], width, taps),
    }));
  const lowRank = (part: string): [Matrix, Matrix] => [
    weights.matrix([`${part}_a_proj`, `ssm_${part}_a`], headSize, hidden),
    weights.matrix([`${part}_b_proj`, `ssm_${part}_b`], width, headSize),
  ];
  const gate: Name = ["g_proj", "ssm_g"];
  const fullRankGate = settings.flag(kdaName("use_full_rank_gate"), weights.has(gate));
  return new ChannelDeltaNet({
    query,
    key,
    value,
    beta: weights.matrix(["b_proj", "ssm_beta"], heads, hidden),
    decay: lowRank("f"),
    gate: fullRankGate ? [weights.matrix(gate, width, hidden)] : lowRank("g"),
    decayBias: weights.vector(["dt_bias", "ssm_dt.bias"], width),
    decayRate: decayRate(weights, heads, headSize),
    decayFloor: decayFloor(settings),
    rule: deltaRule(model, Int32Array.from(new Int32Array(heads).keys()), headSize, headSize),
    headNorm: model.norm(weights, ["o_norm", "ssm_norm"], headSize),
    output: model.placed("dnout", () => projection(weights.matrix(["o_proj", "attn_output"], hidden, width))),
  });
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
