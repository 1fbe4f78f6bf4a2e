import { MixtureOfExperts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention } from "./parts/attention.js";
import { decoder } from "./parts/decoder.js";
import { DENSE_WIDTH, routedExperts, router } from "./parts/feed-forward.js";

function build(model: Builder): Network {
  const { settings } = model;
  if (settings.has(["clip_qkv", "attention.clamp_kqv"]))
    settings.refuse("clipping queries, keys and values (clip_qkv) is unsupported");
  return decoder(model, {
    mixer: attention(model, { norm: "all heads" }),
    feedForward: (layer) =>
      new MixtureOfExperts(
        router(model, layer, { renormalize: settings.flag(["norm_topk_prob", "expert_weights_norm"], false) }),
        routedExperts(model, layer, settings.size(DENSE_WIDTH)),
      ),
  });
}

export const olmoe: Architecture = { name: ["olmoe", "olmoe"], build };
