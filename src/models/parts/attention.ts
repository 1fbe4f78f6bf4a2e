import { MAX_HEAD_SIZE } from "../../backends/operands.js";
import { Attention } from "../../layers/attention.js";
import type { KeySelector } from "../../layers/key-selection.js";
import type { Norm } from "../../layers/norm.js";
import type { Rope } from "../../layers/rope.js";
import type { Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";
import { type RopeOptions, rope } from "./rope.js";

export const HEADS: Name = ["num_attention_heads", "attention.head_count"];

export function checkHeadSize(model: Builder, size: number): void {
  if (size > MAX_HEAD_SIZE)
    model.settings.refuse(`its heads have ${size} columns, and up to ${MAX_HEAD_SIZE} are supported`);
}

export type SelectorMaker = (layer: Weights, index: number) => KeySelector;

export interface AttentionOptions {
  readonly rope?: RopeOptions;
  /** Whether queries and keys are normalised, and over what. */
  readonly norm?: "each head" | "all heads";
  readonly gated?: boolean;
  readonly scale?: number;
  readonly sinks?: boolean;
  /** How many keys a layer's tokens see, where that is limited. */
  readonly window?: (index: number) => number | undefined;
  /** For sparse attention, whose indexer shares its RoPE. */
  readonly selector?: (rope: Rope) => SelectorMaker;
}

/** A window's ring has room for this many tokens at once, which is enough to keep the threads busy. */
const RING_BLOCK_TOKENS = 64;

/** Reads the settings once, and returns a maker of each layer's attention. */
export function attention(
  model: Builder,
  options: AttentionOptions = {},
): (layer: Weights, index: number) => Attention {
  const { settings, hidden } = model;
  const heads = settings.size(HEADS);
  const kvHeads = settings.size(["num_key_value_heads", "attention.head_count_kv"], heads);
  const headSize = settings.size(["head_dim", "attention.key_length"], Math.floor(hidden / heads));
  if (heads % kvHeads !== 0) settings.refuse(`its ${heads} heads cannot share ${kvHeads} KV heads evenly`);
  checkHeadSize(model, headSize);
  const { gated, scale = headSize ** -0.5 } = options;
  const shared = { heads, headSize, gated, scale, rope: rope(model, headSize, options.rope) };
  const selector = options.selector?.(shared.rope);

  return (layer: Weights, index: number): Attention => {
    const window = options.window?.(index);
    const ringRows = window && window + Math.min(window, RING_BLOCK_TOKENS) - 1;
    const weights = layer.within(["self_attn.", "attn_"]);
    const norm = (name: string, count: number): Norm | undefined =>
      options.norm && model.norm(weights, [name, name], options.norm === "each head" ? headSize : count * headSize);
    return new Attention({
      ...shared,
      query: weights.linear(["q_proj", "q"], heads * headSize * (gated ? 2 : 1), hidden),
      key: weights.linear(["k_proj", "k"], kvHeads * headSize, hidden),
      value: weights.linear(["v_proj", "v"], kvHeads * headSize, hidden),
      output: weights.linear(["o_proj", "output"], hidden, heads * headSize),
      queryNorm: norm("q_norm", heads),
      keyNorm: norm("k_norm", kvHeads),
      cache: model.state.addCache({
        heads: kvHeads,
        keySize: headSize,
        valueAt: headSize,
        valueSize: headSize,
        ringRows,
      }),
      window,
      sinks: options.sinks ? weights.vector(["sinks", "sinks"], heads) : undefined,
      selector: selector?.(layer, index),
    });
  };
}
