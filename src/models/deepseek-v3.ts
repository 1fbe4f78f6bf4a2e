import type { Architecture, Builder } from "./builder.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import type { DecoderLayers } from "./parts/decoder.js";
import { latentAttention } from "./parts/latent-attention.js";
import { decoderWithHead } from "./parts/prediction-head.js";
import { ropeScaling } from "./parts/rope.js";
import type { Name } from "./settings.js";

const GROUPS: Name = ["", "expert_group_count"];
const [KIMI_K2_EXPERTS, V3_EXPERTS, V2_EXPERTS] = [384, 256, 160];

/** Until late in 2025 a GGUF had no keys for expert groups or for YaRN's ramp, so those come from the releases. */
function completeOlderGguf(model: Builder): void {
  const { settings } = model;
  // The releases without YaRN have no groups either.
  if (ropeScaling(settings) !== "yarn") return;
  const experts = settings.count(["", "expert_count"]);
  const isNamedK2 = ["tokenizer.ggml.pre", "general.name"].some((key: string): boolean =>
    /kimi.?k2/i.test(String(settings.value(["", key]))),
  );
  if (experts === KIMI_K2_EXPERTS || isNamedK2) {
    settings.assume(["", "rope.scaling.yarn_beta_fast"], 1);
    return;
  }
  const isV3 = model.findLayer(["", "exp_probs_b.bias"]) !== undefined;
  if (settings.has(GROUPS) || !(isV3 || experts === V2_EXPERTS)) return;
  const hasGroups = experts % 8 === 0;
  if (hasGroups) {
    settings.assume(GROUPS, 8);
    settings.assume(["", "expert_group_used_count"], isV3 ? 4 : 3);
  }
  if (!isV3 || experts === V3_EXPERTS) return;
  const guess = hasGroups ? "keeps 4 of 8 groups as DeepSeek-V3 does" : "uses no groups";
  settings.warn(`it does not say how its experts are grouped, so it ${guess}. A newer GGUF of it would say`);
}

function layers(model: Builder): DecoderLayers {
  if (model.settings.isGguf) completeOlderGguf(model);
  return {
    mixer: latentAttention(model),
    // GGUFs of DeepSeek-V2, which does not renormalise, have no key for it.
    feedForward: (layer) => balancedExperts(model, layer, { renormalize: !model.settings.isGguf }),
  };
}

export const deepseekV3: Architecture = { name: ["deepseek_v3", "deepseek2"], ...decoderWithHead(layers) };
export const kimiK2: Architecture = { name: ["kimi_k2", ""], ...decoderWithHead(layers) };
export const kimiK25: Architecture = { name: ["kimi_k25", ""], ...decoderWithHead(layers) };
export const glm4MoeLite: Architecture = { name: ["glm4_moe_lite", ""], ...decoderWithHead(layers) };
