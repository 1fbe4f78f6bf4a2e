import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention } from "./parts/attention.js";
import { decoder } from "./parts/decoder.js";
import { denseMlp } from "./parts/feed-forward.js";

export const llama: Architecture = {
  name: ["llama", "llama"],
  build: (model: Builder): Network =>
    decoder(model, {
      // GGUF permutes the rows of q and k, which makes neighbours of each pair.
      mixer: attention(model, { rope: { adjacent: model.settings.isGguf } }),
      feedForward: (layer) => denseMlp(model, layer),
    }),
};
