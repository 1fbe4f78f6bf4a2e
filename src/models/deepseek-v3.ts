import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import { decoder } from "./parts/decoder.js";
import { latentAttention } from "./parts/latent-attention.js";

const build = (model: Builder): Network =>
  decoder(model, {
    mixer: latentAttention(model),
    // GGUFs of DeepSeek-V2, which does not renormalise, have no key for it.
    feedForward: (layer) => balancedExperts(model, layer, { renormalize: !model.settings.isGguf }),
  });

export const deepseekV3: Architecture = { name: ["deepseek_v3", "deepseek2"], build };
export const kimiK2: Architecture = { name: ["kimi_k2", ""], build };
export const glm4MoeLite: Architecture = { name: ["glm4_moe_lite", ""], build };
