// The parts of a multi-token-prediction (MTP) head: one more layer, which has the number after the model's last.
import { PredictionInput } from "../../layers/prediction-input.js";
import type { Network } from "../../pass/network.js";
import type { PredictionHeadParts } from "../../pass/prediction-head.js";
import type { Architecture, Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";
import { type DecoderLayers, decoder, decoderSteps } from "./decoder.js";

/** Qwen's safetensors have the head under `mtp.`, with names of their own. The others have it as one more layer. */
const NAMES = {
  qwen: { embeddingNorm: "pre_fc_norm_embedding", hiddenNorm: "pre_fc_norm_hidden", matrix: "fc", norm: "norm" },
  usual: { embeddingNorm: "enorm", hiddenNorm: "hnorm", matrix: "eh_proj", norm: "shared_head.norm" },
};

export interface HeadWeights {
  /** What only a head has, and its layer. */
  readonly own: Weights;
  readonly layer: Weights;
  readonly names: (typeof NAMES)["usual"];
}

/** Undefined where the files have no head, whatever their settings say: many conversions leave it out. */
export function headWeights(model: Builder): HeadWeights | undefined {
  const last = model.layer(model.layers);
  const usual = { own: last.within(["", "nextn."]), layer: last, names: NAMES.usual };
  const qwen = (model.settings.isGguf ? [] : [model.outer, model.body]).map((root: Weights): HeadWeights => {
    const own = root.within(["mtp.", ""]);
    return { own, layer: own.within(["layers.0.", ""], last.records), names: NAMES.qwen };
  });
  return [usual, ...qwen].find(({ own, names }): boolean => own.has([names.embeddingNorm, "enorm"]));
}

/** The part of a head before its layer, for a model with this many residual streams. */
export function headEntry(
  model: Builder,
  { own, names }: HeadWeights,
  streams = 1,
): Pick<PredictionHeadParts, "width" | "enter"> {
  const { hidden } = model;
  const [joint, ofEmbedding, ofHidden]: Name[] = [
    [names.matrix, "eh_proj"],
    ["fc_embedding", ""],
    ["fc_hidden", ""],
  ];
  const input = new PredictionInput({
    embeddingNorm: model.norm(own, [names.embeddingNorm, "enorm"]),
    hiddenNorm: model.norm(own, [names.hiddenNorm, "hnorm"], streams * hidden, 1, hidden),
    matrices:
      !model.settings.isGguf && own.has(ofEmbedding)
        ? [own.matrix(ofEmbedding, hidden, hidden), own.matrix(ofHidden, hidden, hidden)]
        : [own.matrix(joint, hidden, 2 * hidden)],
  });
  return { width: streams * hidden, enter: (embedded, state, ops) => input.apply(embedded, state, ops) };
}

function decoderHead(model: Builder, layers: DecoderLayers): PredictionHeadParts {
  const weights = headWeights(model) as HeadWeights;
  const norm = model.norm(weights.own, [weights.names.norm, "shared_head_norm"]);
  return {
    ...headEntry(model, weights),
    form: "output",
    steps: model.inLayer(model.layers, () => decoderSteps(model, layers, weights.layer, model.layers)),
    carriedCols: layers.carriedCols,
    leave: (stream, ops) => norm.apply(stream, ops),
  };
}

/** The usual transformer, whose files may have a head. The head's layer is made like the others. */
export const decoderWithHead = (layers: (model: Builder) => DecoderLayers): Omit<Architecture, "name"> => ({
  build: (model: Builder): Network => decoder(model, layers(model)),
  buildHead: (model: Builder): PredictionHeadParts => decoderHead(model, layers(model)),
});
