import type { Architecture, Builder } from "./builder.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import type { DecoderLayers } from "./parts/decoder.js";
import { INDEXED_KEYS, sharedIndexer, tokenIndexer } from "./parts/indexer.js";
import { latentAttention } from "./parts/latent-attention.js";
import { decoderWithHead } from "./parts/prediction-head.js";

/** GLM-5: DeepSeek-V3's layers, with attention to only the keys that an indexer chooses. */
function layers(model: Builder): DecoderLayers {
  const { settings } = model;
  if (settings.flag(["indexer_rope_interleave", ""], true) !== settings.flag(["rope_interleave", ""], true))
    settings.refuse("its indexer pairs RoPE's columns unlike its attention, which is unsupported");
  // Early GGUFs of GLM-5.2 have no list of indexers. llama.cpp tells them from GLM-5's by their context.
  const usual = settings.isGguf && model.maxContext >= 2 ** 20 ? { period: 4, lead: 3 } : undefined;
  return {
    mixer: latentAttention(model, { selector: (rope) => sharedIndexer(model, tokenIndexer(model, rope), 1, usual) }),
    feedForward: (layer) => balancedExperts(model, layer),
    carriedCols: settings.size(INDEXED_KEYS),
  };
}

export const glmMoeDsa: Architecture = { name: ["glm_moe_dsa", "glm-dsa"], ...decoderWithHead(layers) };
