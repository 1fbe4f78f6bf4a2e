import type { Architecture, Builder } from "./builder.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import type { DecoderLayers } from "./parts/decoder.js";
import { INDEXED_KEYS, tokenIndexer } from "./parts/indexer.js";
import { latentAttention } from "./parts/latent-attention.js";
import { decoderWithHead } from "./parts/prediction-head.js";

/** DeepSeek-V3's layers, each with an indexer that chooses its keys. */
function layers(model: Builder): DecoderLayers {
  // transformers saves it, with the one type that this architecture has.
  model.settings.ignore("layer_types");
  return {
    // The attention's RoPE pairs neighbours, and the indexer's a column of each half.
    mixer: latentAttention(model, { selector: (rope) => tokenIndexer(model, rope?.inHalves()) }),
    feedForward: (layer) => balancedExperts(model, layer),
    carriedCols: model.settings.size(INDEXED_KEYS),
  };
}

export const deepseekV32: Architecture = { name: ["deepseek_v32", "deepseek32"], ...decoderWithHead(layers) };
