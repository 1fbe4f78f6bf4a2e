import type { Ops } from "../../backends/ops.js";
import type { Tensor } from "../../backends/tensor.js";
import type { Layer } from "../../layers/layer.js";
import { Network, type NetworkParts, type Step } from "../../layers/network.js";
import { Residual } from "../../layers/residual.js";
import { type Builder, EMBEDDINGS } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";

const HEAD: Name = ["lm_head", "output"];

export const mixerNormName: Name = ["input_layernorm", "attn_norm"];

/** GGUF's name for it differs between architectures. */
export function feedForwardNormName(weights: Weights): Name {
  const usual: Name = ["post_attention_layernorm", "ffn_norm"];
  return weights.has(usual) ? usual : [usual[0], "post_attention_norm"];
}

/** The embeddings and the head, which is the same matrix where they are tied. */
export function vocabularyParts(model: Builder): Pick<NetworkParts, "embeddings" | "head"> {
  const { body, outer, settings, vocabulary, hidden } = model;
  const untied = outer.has(HEAD) || !settings.flag(["tie_word_embeddings", ""], true);
  return {
    embeddings: body.table(EMBEDDINGS, vocabulary, hidden),
    head: untied ? outer.matrix(HEAD, vocabulary, hidden) : body.matrix(EMBEDDINGS, vocabulary, hidden),
  };
}

export interface DecoderLayers {
  /** What lets a token see earlier ones: attention or a recurrence. */
  mixer(weights: Weights, index: number): Layer;
  feedForward(weights: Weights, index: number): Layer;
  readonly embeddingScale?: number;
  readonly residualScale?: number;
  readonly logitScale?: number;
}

/** The usual pre-norm transformer around an architecture's own layers. */
export function decoder(model: Builder, layers: DecoderLayers): Network {
  const { embeddingScale = 1, residualScale, logitScale } = layers;
  const steps = model.eachLayer((weights: Weights, index: number): Step[] => [
    new Residual(model.norm(weights, mixerNormName), layers.mixer(weights, index), residualScale),
    new Residual(model.norm(weights, feedForwardNormName(weights)), layers.feedForward(weights, index), residualScale),
  ]);
  const finalNorm = model.norm(model.body, ["norm", "output_norm"], model.hidden, logitScale);
  return new Network({
    ...vocabularyParts(model),
    enter(embedded: Tensor, ops: Ops): Tensor {
      if (embeddingScale !== 1) ops.kernels.mix(embedded, embeddingScale, embedded, 0, embedded);
      return embedded;
    },
    steps,
    leave: (stream: Tensor, ops: Ops): Tensor => finalNorm.apply(stream, ops),
  });
}
