import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention, slides, slidingWindow } from "./parts/attention.js";
import { decoder } from "./parts/decoder.js";
import { denseMlp } from "./parts/feed-forward.js";

/** The releases name a window and switch it off. Where it is on, the first `max_window_layers` layers go without it. */
function windowOf(model: Builder, index: number): number | undefined {
  const { settings } = model;
  settings.ignore("sliding_window");
  if (!settings.flag(["use_sliding_window", ""], false)) return undefined;
  return slides(model, index, index >= settings.number(["max_window_layers", ""], 28))
    ? slidingWindow(model)
    : undefined;
}

/** Qwen2 and Qwen2.5: Llama's layers, with biases on the queries, keys and values. */
const build = (model: Builder): Network =>
  decoder(model, {
    mixer: attention(model, { window: (index) => windowOf(model, index) }),
    feedForward: (layer) => denseMlp(model, layer),
  });

export const qwen2: Architecture = { name: ["qwen2", "qwen2"], build };
