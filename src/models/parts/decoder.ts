import type { Ops } from "../../backends/ops.js";
import type { Tensor } from "../../backends/tensor.js";
import type { Layer, Step } from "../../layers/layer.js";
import { Residual } from "../../layers/residual.js";
import { type Head, Network, type NetworkParts, type PlacedStep } from "../../pass/network.js";
import type { Site } from "../../store/sites.js";
import type { Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";

export const mixerNormName: Name = ["input_layernorm", "attn_norm"];

/** GGUF's name for it differs between architectures. */
export function feedForwardNormName(weights: Weights): Name {
  const usual: Name = ["post_attention_layernorm", "ffn_norm"];
  return weights.has(usual) ? usual : [usual[0], "post_attention_norm"];
}

/** The embeddings and the head, which has the same matrix where they are tied. */
export function vocabularyParts(
  model: Builder,
  makeLeave: () => Head["leave"],
  cap?: number,
): Pick<NetworkParts, "embeddings" | "head"> {
  const { body, outer, settings, embeddings, vocabulary, hidden } = model;
  const name: Name = [outer.has(["head", "output"]) ? "head" : "lm_head", "output"];
  const untied = outer.has(name) || !settings.flag(["tie_word_embeddings", ""], true);
  const head = model.sites.add("lmhead", model.layers, (site: Site): Head => {
    const leave = makeLeave();
    if (!model.needsOutputMatrix(!untied || outer.has(name))) return { site, leave, matrices: [] };
    const source = untied ? outer.source(name, vocabulary, hidden) : body.source(embeddings, vocabulary, hidden);
    return { site, leave, cap, matrices: model.trunk.addInParts(source) };
  });
  return { embeddings: body.table(embeddings, vocabulary, hidden), head };
}

export interface DecoderLayers {
  /** What lets a token see earlier ones: attention or a recurrence. */
  mixer(weights: Weights, index: number): Layer;
  feedForward(weights: Weights, index: number): Layer;
  readonly embeddingScale?: number;
  readonly residualScale?: number;
  readonly logitScale?: number;
  /** As in `NetworkParts`. */
  readonly carriedCols?: number;
}

export function decoderSteps(model: Builder, layers: DecoderLayers, weights: Weights, index: number): PlacedStep[] {
  const residual = (norm: Name, layer: DecoderLayers["mixer"]): Step =>
    new Residual(model.norm(weights, norm), layer(weights, index), layers.residualScale);
  return [
    model.mixer(() => residual(mixerNormName, layers.mixer)),
    model.feedForward(() => residual(feedForwardNormName(weights), layers.feedForward)),
  ];
}

/** The usual pre-norm transformer around an architecture's own layers. */
export function decoder(model: Builder, layers: DecoderLayers): Network {
  const { embeddingScale = 1, logitScale } = layers;
  const steps = model.eachLayer((weights: Weights, index: number) => decoderSteps(model, layers, weights, index));
  return new Network({
    ...vocabularyParts(model, () => {
      const finalNorm = model.norm(model.body, ["norm", "output_norm"], model.hidden, logitScale);
      return (stream: Tensor, ops: Ops): Tensor => finalNorm.apply(stream, ops);
    }),
    enter(embedded: Tensor, ops: Ops): Tensor {
      if (embeddingScale !== 1) ops.kernels.mix(embedded, embeddingScale, embedded, 0, embedded);
      return embedded;
    },
    steps,
    carriedCols: layers.carriedCols,
  });
}
