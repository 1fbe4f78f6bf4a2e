import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass, Step } from "../layers/layer.js";
import { LayerEmbedding, LayerEmbeddings } from "../layers/layer-embeddings.js";
import { MixtureOfExperts } from "../layers/mixture-of-experts.js";
import type { Norm } from "../layers/norm.js";
import { expertSandwich, sandwich } from "../layers/sandwich.js";
import { type Head, Network, type PlacedStep } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention, HEADS, slides, slidingWindow } from "./parts/attention.js";
import { mixerNormName, vocabularyParts } from "./parts/decoder.js";
import {
  denseMlp,
  EXPERT_WIDTH,
  type ExpertNames,
  expertCount,
  routedExperts,
  router,
  USUAL_EXPERT_NAMES,
} from "./parts/feed-forward.js";
import type { RopeOptions } from "./parts/rope.js";
import type { Name } from "./settings.js";
import type { Weights } from "./weights.js";

const EXPERTS: ExpertNames = {
  ...USUAL_EXPERT_NAMES,
  prefix: "experts.",
  stacks: ["experts.gate_up_proj", "experts.down_proj"],
};
const ROUTER = "router.proj";
/** The second is Ollama's name. */
const EXPERT_SCALES: readonly Name[] = [
  ["router.per_expert_scale", "ffn_down_exps.scale"],
  ["router.per_expert_scale", "ffn_gate_inp.per_expert_scale"],
];

const isSliding = (model: Builder, index: number): boolean =>
  index < model.layers - 1 && slides(model, index, (index + 1) % 6 !== 0);

/** `proportional` RoPE spreads its frequencies over the whole head, and then turns only the first pairs. */
function ropeOf({ settings, body }: Builder, sliding: boolean, headSize: number): RopeOptions {
  const name = (key: string, gguf = ""): Name => [
    `rope_parameters.${sliding ? "sliding" : "full"}_attention.${key}`,
    gguf,
  ];
  const base = settings.positive(name("rope_theta", `rope.freq_base${sliding ? "_swa" : ""}`), sliding ? 1e4 : 1e6);
  // A GGUF stops the other pairs with huge divisors. Without those, a quarter turn, as in every release.
  if (settings.isGguf)
    return {
      base,
      size: settings.size(["", `rope.dimension_count${sliding ? "_swa" : ""}`], headSize),
      unscaled: sliding,
      turningPairs: sliding || body.has(["", "rope_freqs"]) ? undefined : Math.floor(headSize / 8),
    };
  const type = settings.choice(name("rope_type"), ["default", "proportional"], sliding ? "default" : "proportional");
  const usualShare = sliding || settings.has(name("rope_type")) ? 1 : 0.25;
  const turned = Math.floor(headSize * settings.positive(name("partial_rotary_factor"), usualShare));
  return type === "default" ? { base, size: turned } : { base, size: headSize, turningPairs: Math.floor(turned / 2) };
}

/** The attention of the sliding layers or of the global ones, whose sizes differ. The first of them shows those. */
function attentionOfKind(model: Builder, sliding: boolean, ownKeys: number): ReturnType<typeof attention> {
  const indices = Array.from({ length: ownKeys }, (_: unknown, index: number): number => index);
  const withKeys = indices.filter((index: number): boolean => isSliding(model, index) === sliding);
  const first = model.layer(withKeys[0] ?? 0).within(["self_attn.", "attn_"]);
  const [headSize] = first.shapeOf(["q_norm", "q_norm"]);
  const joint: Name = ["qkv_proj", "qkv"];
  const keyRows = first.has(joint)
    ? (first.shapeOf(joint)[0] - model.settings.size(HEADS) * headSize) / 2
    : first.shapeOf(["k_proj", "k"])[0];
  const lender = ownKeys < model.layers ? withKeys.at(-1) : undefined;
  return attention(model, {
    headSize,
    kvHeads: Math.max(Math.ceil(keyRows / headSize), 1),
    scale: 1,
    norm: "each head",
    normalizesValues: true,
    valuesFromKeys:
      !sliding && model.settings.flag(["attention_k_eq_v", ""], !first.has(["v_proj", "v"]) && !first.has(joint)),
    rope: ropeOf(model, sliding, headSize),
    window: () => (sliding ? slidingWindow(model) : undefined),
    sharing: (index) => (index >= ownKeys ? "borrows" : index === lender ? "lends" : undefined),
  });
}

/** A dense network and, in the MoE model, experts beside it. Each has its own norms, so both take the bare stream. */
function feedForward(model: Builder, layer: Weights): Layer {
  const { settings, hidden } = model;
  const before: Name = ["pre_feedforward_layernorm", "ffn_norm"];
  const after = (suffix: string): Norm =>
    model.norm(layer, [`post_feedforward_layernorm${suffix}`, `post_ffw_norm${suffix}`]);
  // Layers that borrow their keys may have a wider network.
  const dense = (suffix: string): Layer =>
    sandwich(
      model.norm(layer, before),
      denseMlp(model, layer, layer.shapeOf(["mlp.up_proj", "ffn_up"])[0]),
      after(suffix),
    );
  if (!settings.flag(["enable_moe_block", ""], layer.has([ROUTER, "ffn_gate_inp"]))) return dense("");

  // Where a GGUF's experts have scales of their own, these are already part of them.
  const scales = EXPERT_SCALES.find((name: Name): boolean => !settings.isGguf || layer.has(name));
  const mixture = new MixtureOfExperts(
    {
      ...router(model, layer, { name: ROUTER, renormalize: true }),
      norm: model.norm(layer, ["router.scale", "ffn_gate_inp.scale"], hidden, hidden ** -0.5),
      expertScales: scales && layer.vector(scales, expertCount(model)),
    },
    expertSandwich(
      model.norm(layer, ["pre_feedforward_layernorm_2", "pre_ffw_norm_2"]),
      routedExperts(
        model,
        layer,
        settings.size(settings.either([EXPERT_WIDTH[0], "expert_intermediate_size"], EXPERT_WIDTH[1])),
        EXPERTS,
      ),
      after("_2"),
    ),
    model.placed("shexp", () => dense("_1")),
  );
  return sandwich(undefined, mixture, after(""));
}

function layerEmbeddings(model: Builder, size: number): LayerEmbeddings {
  const { body, hidden, layers, vocabulary } = model;
  return new LayerEmbeddings(
    body.table(["embed_tokens_per_layer", "per_layer_token_embd"], vocabulary, layers * size),
    body.matrix(["per_layer_model_projection", "per_layer_model_proj"], layers * size, hidden),
    model.norm(body, ["per_layer_projection_norm", "per_layer_proj_norm"], size),
    size,
  );
}

const layerEmbedding = (model: Builder, layer: Weights, index: number, size: number): LayerEmbedding =>
  new LayerEmbedding({
    at: model.hidden + index * size,
    gate: layer.matrix(["per_layer_input_gate", "inp_gate"], size, model.hidden),
    activation: "gelu",
    up: layer.matrix(["per_layer_projection", "proj"], model.hidden, size),
    norm: model.norm(layer, ["post_per_layer_input_norm", "post_norm"]),
  });

/** Gemma 4. The small models also have an embedding for each layer, and their later layers borrow keys and values. */
function build(model: Builder): Network {
  const { settings, hidden, layers } = model;
  settings.choice(["hidden_activation", ""], ["gelu_pytorch_tanh"], "gelu_pytorch_tanh");
  settings.choice(["use_bidirectional_attention", ""], ["vision"], "vision");
  // The tensors show these.
  settings.ignore("global_head_dim", "num_global_key_value_heads", "per_layer_config", "use_double_wide_mlp");
  settings.ignore("attention.key_length_swa", "attention.value_length_swa", "vocab_size_per_layer_input");
  model.activation = "gelu";
  const ownKeys = layers - settings.count(["num_kv_shared_layers", "attention.shared_kv_layers"]);
  const embeddingSize = settings.count(["hidden_size_per_layer_input", "embedding_length_per_layer_input"]);
  const [global, sliding] = [false, true].map((kind: boolean) => attentionOfKind(model, kind, ownKeys));
  const mainOf = (stream: Tensor): Tensor => stream.sliceColumns(0, hidden);

  /** Adds a layer's result to the stream, then its embedding, and scales the sum. */
  const residual = (layer: Layer, embedding?: Step, scale = 1): Step => ({
    advance(stream: Tensor, pass: Pass): void {
      const main = mainOf(stream);
      pass.ops.add(main, layer.forward(main, pass));
      embedding?.advance(stream, pass);
      if (scale !== 1) pass.ops.kernels.mix(main, scale, main, 0, main);
    },
  });
  const first =
    embeddingSize > 0
      ? [
          model.step(
            () => layerEmbeddings(model, embeddingSize),
            () => "ngram",
          ),
        ]
      : [];
  const steps = model.eachLayer((layer: Weights, index: number): PlacedStep[] => [
    model.mixer(() => {
      const mixer = (isSliding(model, index) ? sliding : global)(layer, index);
      const after = model.norm(layer, ["post_attention_layernorm", "post_attention_norm"]);
      return residual(sandwich(model.norm(layer, mixerNormName), mixer, after));
    }),
    model.feedForward(() =>
      residual(
        feedForward(model, layer),
        embeddingSize > 0 ? layerEmbedding(model, layer, index, embeddingSize) : undefined,
        layer.scalar(["layer_scalar", "layer_output_scale"]),
      ),
    ),
  ]);

  const capName: Name = ["final_logit_softcapping", "final_logit_softcapping"];
  const leave = (): Head["leave"] => {
    const norm = model.norm(model.body, ["norm", "output_norm"]);
    return (stream: Tensor, ops: Ops): Tensor => norm.apply(mainOf(stream), ops);
  };
  return new Network({
    ...vocabularyParts(model, leave, settings.value(capName) ? settings.positive(capName) : undefined),
    enter(embedded: Tensor, ops: Ops): Tensor {
      const stream = ops.tensor(embedded.rows, hidden + layers * embeddingSize);
      ops.kernels.mix(embedded, Math.sqrt(hidden), embedded, 0, mainOf(stream));
      return stream;
    },
    steps: [...first, ...steps],
  });
}

export const gemma4: Architecture = { name: ["gemma4", "gemma4"], build };
export const gemma4Unified: Architecture = { name: ["gemma4_unified", ""], build };
