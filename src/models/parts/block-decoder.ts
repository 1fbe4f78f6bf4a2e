import type { Ops } from "../../backends/ops.js";
import type { Tensor } from "../../backends/tensor.js";
import { AttentionResidual, BlockReader } from "../../layers/attention-residual.js";
import { Network, type PlacedStep } from "../../pass/network.js";
import type { Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";
import { type DecoderLayers, feedForwardNormName, mixerNormName, vocabularyParts } from "./decoder.js";

/** What scores a block: a direction times a norm's weights. A GGUF holds only the product. */
function probe(weights: Weights, name: Name, hidden: number): Tensor {
  if (weights.settings.isGguf) return weights.vector(["", `${name[1]}_res_score`], hidden);
  const gains = weights.values([`${name[0]}_res_norm`, ""], hidden);
  return weights.vector([`${name[0]}_res_proj`, ""], hidden, (direction: Float32Array): Float32Array => {
    const factors = gains();
    return direction.map((value: number, i: number): number => value * factors[i]);
  });
}

/**
 * A transformer with attention residuals. The stream holds the embedding and then the sum of each block of layers,
 * side by side, and a layer's input is a learnt average of those so far.
 */
export function blockDecoder(
  model: Builder,
  blockLayers: number,
  layers: Pick<DecoderLayers, "mixer" | "feedForward">,
): Network {
  const { hidden } = model;
  const reader = (weights: Weights, name: Name, blocks: number, norm: Name): BlockReader =>
    new BlockReader(blocks, probe(weights, name, hidden), model.epsilon, model.norm(weights, norm));
  const steps = model.eachLayer((weights: Weights, index: number): PlacedStep[] => {
    const block = 1 + Math.floor(index / blockLayers);
    const opens = index % blockLayers === 0;
    return [
      model.mixer(() => {
        const before = reader(weights, ["self_attention", "attn"], opens ? block : block + 1, mixerNormName);
        return new AttentionResidual(before, layers.mixer(weights, index), block, opens);
      }),
      model.feedForward(() => {
        const before = reader(weights, ["mlp", "ffn"], block + 1, feedForwardNormName(weights));
        return new AttentionResidual(before, layers.feedForward(weights, index), block, false);
      }),
    ];
  });
  const blocks = 1 + Math.ceil(model.layers / blockLayers);
  return new Network({
    ...vocabularyParts(model, () => {
      const last = reader(model.body, ["output_attn", "output"], blocks, ["norm", "output_norm"]);
      return (stream: Tensor, ops: Ops): Tensor => last.read(stream, ops);
    }),
    enter(embedded: Tensor, ops: Ops): Tensor {
      const stream = ops.tensor(embedded.rows, blocks * hidden);
      ops.copy(embedded, stream.sliceColumns(0, hidden));
      return stream;
    },
    steps,
  });
}
