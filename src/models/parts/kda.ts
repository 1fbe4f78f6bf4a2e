import type { Matrix } from "../../backends/matrix.js";
import { ChannelDeltaNet, type ChannelDeltaNetParts } from "../../layers/channel-delta-net.js";
import { projection } from "../../layers/linear.js";
import type { Builder } from "../builder.js";
import type { Name, Settings } from "../settings.js";
import type { Weights } from "../weights.js";
import { convolution, decayRate, deltaRule } from "./delta-net.js";

/** Releases gather these settings in `linear_attn_config`, and transformers saves them under `flat` names. */
const kdaName = (settings: Settings, key: string, flat: string, gguf: string): Name =>
  settings.either([`linear_attn_config.${key}`, `linear_${flat}`], gguf);

function decayFloor(settings: Settings): number | undefined {
  const name = kdaName(settings, "gate_lower_bound", "lower_bound", "kda.gate_lower_bound");
  if (!settings.has(name)) return undefined;
  const floor = settings.number(name);
  return floor < 0 ? floor : settings.refuse(`its setting ${settings.pick(name)} is ${floor}, and must be below 0`);
}

/** Linear attention with a decay for each channel. */
export function kda(model: Builder, layer: Weights): ChannelDeltaNet {
  const { settings, hidden } = model;
  const heads = settings.size(kdaName(settings, "num_heads", "num_heads", "attention.head_count"));
  const headSize = settings.size(kdaName(settings, "head_dim", "head_dim", "kda.head_dim"));
  const taps = settings.size(kdaName(settings, "short_conv_kernel_size", "conv_kernel_dim", "ssm.conv_kernel"));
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
  const fullRankGate = settings.flag(["linear_attn_config.use_full_rank_gate", ""], weights.has(gate));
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
