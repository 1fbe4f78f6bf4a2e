import type { Gate } from "../../backends/operands.js";
import type { Tensor } from "../../backends/tensor.js";
import { Convolution } from "../../layers/convolution.js";
import { DeltaRule } from "../../layers/delta-rule.js";
import { GatedDeltaNet } from "../../layers/gated-delta-net.js";
import { projection } from "../../layers/linear.js";
import { Norm } from "../../layers/norm.js";
import type { Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";
import { checkHeadSize } from "./attention.js";

export function convolution(
  model: Builder,
  weights: Weights,
  name: Name,
  channels: number,
  taps: number,
  dilation = 1,
): Convolution {
  if (taps < 2) model.settings.refuse("its convolutions need at least two taps");
  const stored = weights.values(name, channels, taps);
  // A dilated filter is a longer one with zeros between its taps.
  const length = (taps - 1) * dilation + 1;
  const weight = model.trunk.addTensor(length, channels, (): Float32Array => {
    const byTap = new Float32Array(length * channels);
    stored().forEach((value: number, i: number): void => {
      byTap[(i % taps) * dilation * channels + Math.floor(i / taps)] = value;
    });
    return byTap;
  });
  return new Convolution(weight, model.state.addTensor(length - 1, channels));
}

/** `keyHeads` gives the key head of each head. */
export function deltaRule(model: Builder, keyHeads: Int32Array, keySize: number, valueSize: number): DeltaRule {
  checkHeadSize(model, keySize);
  // x / sqrt(Σx² + ε) is an RMS norm with ε / n, divided by sqrt(n).
  const toLength = (length: number): Norm =>
    new Norm(model.body.constant(new Float32Array(keySize).fill(length / Math.sqrt(keySize))), 1e-6 / keySize);
  return new DeltaRule({
    queryNorm: toLength(keySize ** -0.5),
    keyNorm: toLength(1),
    keyHeads: model.body.constant(keyHeads),
    state: model.state.addTensor(keyHeads.length * keySize, valueSize),
  });
}

/** Each head's rate, `repeats` times. Safetensors hold the logarithm of its magnitude, and may pad the list. */
export function decayRate(weights: Weights, heads: number, repeats = 1): Tensor {
  const name: Name = ["A_log", "ssm_a"];
  const stored = weights.values(name, Math.max(heads, ...weights.shapeOf(name)));
  return weights.trunk.addTensor(1, heads * repeats, (): Float32Array => {
    const rates = weights.settings.isGguf ? stored() : stored().map((log: number): number => -Math.exp(log));
    return new Float32Array(heads * repeats).map((_: number, i: number): number => rates[Math.floor(i / repeats)]);
  });
}

/** Matrices that hold all the rows of one key head, and then those of the next. */
const GROUPED_QKVZ: Name = ["in_proj_qkvz", "ssm_in"];
const GROUPED_BA: Name = ["in_proj_ba", "ssm_ba"];

export function gatedDeltaNet(model: Builder, layer: Weights, gateKind: Gate = "silu"): GatedDeltaNet {
  const { settings, hidden } = model;
  const keyHeads = settings.size(["linear_num_key_heads", "ssm.group_count"]);
  const heads = settings.size(["linear_num_value_heads", "ssm.time_step_rank"]);
  const keySize = settings.size(["linear_key_head_dim", "ssm.state_size"]);
  const valueSize = settings.isGguf
    ? settings.size(["", "ssm.inner_size"]) / heads
    : settings.size(["linear_value_head_dim", ""]);
  if (heads % keyHeads !== 0) settings.refuse(`its ${heads} value heads cannot share ${keyHeads} key heads evenly`);
  const [keyWidth, valueWidth] = [keyHeads * keySize, heads * valueSize];
  const channels = 2 * keyWidth + valueWidth;
  const weights = layer.within(["linear_attn.", ""]);
  // GGUF reorders the value heads, down to the columns of the quantised output matrix, so its order has to be kept.
  // It leaves them alone where rows are grouped by key head.
  const reordered = settings.flag(["", "ssm.v_head_reordered"], settings.isGguf && !weights.has(GROUPED_BA));
  const keyHeadOf = (head: number): number => (reordered ? head % keyHeads : Math.floor((head * keyHeads) / heads));
  const queryKeyValueGate = weights.has(GROUPED_QKVZ)
    ? [weights.matrix(GROUPED_QKVZ, channels + valueWidth, hidden)]
    : weights.matrices(
        ["", "attn_qkv_gate"],
        hidden,
        [["in_proj_qkv", "attn_qkv"], channels],
        [["in_proj_z", "attn_gate"], valueWidth],
      );
  const betaAlpha = weights.has(GROUPED_BA)
    ? [weights.matrix(GROUPED_BA, 2 * heads, hidden)]
    : weights.matrices(
        ["", "ssm_beta_alpha"],
        hidden,
        [["in_proj_b", "ssm_beta"], heads],
        [["in_proj_a", "ssm_alpha"], heads],
      );
  return new GatedDeltaNet({
    keyHeads,
    keyWidth,
    gateKind,
    queryKeyValueGate,
    betaAlpha,
    decayBias: weights.vector(["dt_bias", "ssm_dt.bias"], heads),
    decayRate: decayRate(weights, heads),
    convolution: convolution(
      model,
      weights,
      ["conv1d", "ssm_conv1d"],
      channels,
      settings.size(["linear_conv_kernel_dim", "ssm.conv_kernel"]),
    ),
    rule: deltaRule(
      model,
      Int32Array.from({ length: heads }, (_: unknown, head: number) => keyHeadOf(head)),
      keySize,
      valueSize,
    ),
    headNorm: new Norm(weights.vector(["norm", "ssm_norm"], valueSize), model.epsilon),
    output: model.placed("dnout", () => projection(weights.matrix(["out_proj", "ssm_out"], hidden, valueWidth))),
  });
}

/**
 * What to add to the norms of a hybrid model. Its release stores their distance from 1. llama.cpp's converter adds the
 * 1, and so does MLX's, whose files show it by having turned the convolutions from [channels, 1, taps].
 */
export function hybridNormOffset(model: Builder): number {
  if (model.settings.isGguf) return 0;
  const name: Name = ["linear_attn.conv1d", ""];
  return model.findLayer(name)?.shapeOf(name).at(-1) === 1 ? 0 : 1;
}

/** Whether a layer of a hybrid model has full attention, and not the delta net. A prediction head's always has. */
export function hasFullAttention({ settings, layers }: Builder, index: number): boolean {
  if (index === layers) return true;
  const types = settings.list(["layer_types", ""]);
  if (types) return types[index] === "full_attention" || types[index] === "indexed_attention";
  const recurrent = settings.list(["", "attention.recurrent_layers"]);
  if (recurrent) return !recurrent[index];
  return (index + 1) % settings.size(["full_attention_interval", "full_attention_interval"], 4) === 0;
}
