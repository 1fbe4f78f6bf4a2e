import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import { decoder } from "./parts/decoder.js";
import { INDEXED_KEYS, tokenIndexer } from "./parts/indexer.js";
import { latentAttention } from "./parts/latent-attention.js";

/** DeepSeek-V3's layers, each with an indexer that chooses its keys. */
const build = (model: Builder): Network =>
  decoder(model, {
    // The attention's RoPE pairs neighbours, and the indexer's a column of each half.
    mixer: latentAttention(model, { selector: (rope) => tokenIndexer(model, rope?.inHalves()) }),
    feedForward: (layer) => balancedExperts(model, layer),
    carriedCols: model.settings.size(INDEXED_KEYS),
  });

export const deepseekV32: Architecture = { name: ["deepseek_v32", "deepseek32"], build };
