import type { Scoring } from "../backends/expert-operands.js";
import type { Tensor } from "../backends/tensor.js";
import type { PassInput, PassTokens } from "../layers/layer.js";
import { MixtureOfExperts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import { readValues } from "../store/sources/host-values.js";
import { tensorRows } from "../store/sources/source.js";
import type { Architecture, Builder } from "./builder.js";
import { type Compression, compressedAttention } from "./parts/compressed-attention.js";
import {
  EXPERT_WIDTH,
  type ExpertNames,
  expertCount,
  expertsPerToken,
  gatedMlp,
  limitedSwiglu,
  routedExperts,
} from "./parts/feed-forward.js";
import { streamDecoder } from "./parts/stream-decoder.js";
import type { Name, Settings } from "./settings.js";
import type { Weights } from "./weights.js";

const MATRICES: Record<string, string> = { gate: "w1", up: "w3", down: "w2" };
const EXPERTS: ExpertNames = {
  prefix: "ffn.experts.",
  matrices: ["w1", "w3", "w2"],
  stacks: ["ffn.experts.gate_up_proj", "ffn.experts.down_proj"],
};
const EXPERTS_BY_TOKEN: Name = ["ffn.gate.tid2eid", "ffn_gate_tid2eid"];
const ROUTER_BIAS: Name = ["ffn.gate.bias", "exp_probs_b.bias"];
/** By GGUF's number for each. */
const SCORINGS: Record<number, Scoring> = { 1: "softmax", 2: "sigmoid", 4: "sqrtsoftplus" };
/** The layers that compress this lightly are the sparse ones. */
const SPARSE_RATIO = 4;

/** The release lists each layer's ratio. transformers saves each layer's type, and a ratio for each type. */
function compressionOf(settings: Settings, index: number): Compression | undefined {
  const type = settings.list(["layer_types", ""])?.[index];
  const ratio = settings.list(["compress_ratios", "attention.compress_ratios"])?.[index];
  if (type === "sliding_attention" || ratio === 0) return undefined;
  if (typeof type === "string") {
    const groupSize = settings.size([`compress_rates.${type}`, ""], ratio as number | undefined);
    return { groupSize, sparse: type === "compressed_sparse_attention" };
  }
  if (Number.isInteger(ratio) && Number(ratio) > 0) return { groupSize: Number(ratio), sparse: ratio === SPARSE_RATIO };
  return settings.refuse(`its setting compress_ratios gives layer ${index} no ratio`);
}

/** The experts that a table names for each token id. */
function expertsByToken(model: Builder, layer: Weights): PassInput {
  const { settings, vocabulary } = model;
  const [experts, cols] = [expertCount(model), expertsPerToken(model)];
  const stored = layer.require(EXPERTS_BY_TOKEN);
  if (`${stored.shape}` !== `${[vocabulary, cols]}`)
    settings.refuse(
      `its tensor ${stored.name} is ${stored.shape.join(" x ")}, but its settings make it ${vocabulary} x ${cols}`,
    );
  const table = model.trunk.addTensor(vocabulary, cols, (): Float32Array => {
    const ids = readValues(tensorRows(stored));
    if (ids.every((id: number): boolean => Number.isInteger(id) && id >= 0 && id < experts)) return ids;
    return settings.refuse(`its tensor ${stored.name} names an expert that it lacks. Download the model again`);
  });
  return {
    cols,
    fill({ tokens }: PassTokens, out: Tensor): void {
      for (let t = 0; t < tokens.length; t++) out.floats(t).set(table.floats(tokens[t]));
    },
  };
}

function scoring(settings: Settings): Scoring {
  const code = settings.size(["", "expert_gating_func"], 4);
  if (!SCORINGS[code]) settings.refuse(`its expert_gating_func is ${code}, and only 1, 2 and 4 are supported`);
  return settings.choice(["scoring_func", ""], Object.values(SCORINGS), SCORINGS[code]);
}

function experts(model: Builder, layer: Weights, index: number): MixtureOfExperts {
  const { settings, hidden } = model;
  const [count, width] = [expertCount(model), settings.size(EXPERT_WIDTH)];
  const isHashed = layer.has(EXPERTS_BY_TOKEN) || index < settings.count(["num_hash_layers", "hash_layer_count"]);
  // The last layer runs on only some of a pass's tokens.
  if (isHashed && index === model.layers - 1)
    settings.refuse("its last layer routes by token id, which is unsupported");
  if (isHashed) layer.ignore(ROUTER_BIAS);
  const sharedWidth = width * settings.size(["n_shared_experts", "expert_shared_count"], 1);
  return new MixtureOfExperts(
    {
      scorer: { matrix: model.trunk.addAsStored(layer.source(["ffn.gate", "ffn_gate_inp"], count, hidden)) },
      scoring: scoring(settings),
      renormalize: settings.flag(["norm_topk_prob", "expert_weights_norm"], true),
      scale: settings.positive(["routed_scaling_factor", "expert_weights_scale"], 1),
      ...(isHashed
        ? { byToken: model.sites.onHost(() => expertsByToken(model, layer)) }
        : { bias: layer.vector(ROUTER_BIAS, count) }),
    },
    routedExperts(model, layer, width, EXPERTS),
    model.placed("shexp", () =>
      gatedMlp(model, sharedWidth, (part, rows, cols) =>
        layer.linear([`ffn.shared_experts.${MATRICES[part]}`, `ffn_${part}_shexp`], rows, cols),
      ),
    ),
  );
}

/** DeepSeek V4: attention to a window and to a compressed past, on several residual streams. */
function build(model: Builder): Network {
  // The tensors show which layers route by token id, and the streams' width follows from their count.
  model.settings.ignore("topk_method", "embedding_length_out", "compress_rates");
  model.activation = limitedSwiglu(model);
  const attention = compressedAttention(model);
  return streamDecoder(model, {
    norms: [
      ["attn_norm", "attn_norm"],
      ["ffn_norm", "ffn_norm"],
    ],
    // The first is its name once transformers has saved the model.
    headReader: [model.body.has(["hc_head.hc_fn", "output_hc_fn"]) ? "hc_head.hc_" : "hc_head_", "output_hc_"],
    mixer: (layer, index) => attention(layer, compressionOf(model.settings, index)),
    feedForward: (layer, index) => experts(model, layer, index),
  });
}

export const deepseekV4: Architecture = { name: ["deepseek_v4", "deepseek4"], build };
