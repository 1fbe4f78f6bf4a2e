import { type KvShape, MAX_HEAD_SIZE } from "../../backends/operands.js";
import { Attention } from "../../layers/attention.js";
import type { KeySelector } from "../../layers/key-selection.js";
import type { CacheId } from "../../layers/layer.js";
import type { Norm } from "../../layers/norm.js";
import type { Rope } from "../../layers/rope.js";
import type { Site } from "../../store/sites.js";
import type { Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";
import { type RopeOptions, rope } from "./rope.js";

export const HEADS: Name = ["num_attention_heads", "attention.head_count"];

const KEY: Name = ["k_proj", "k"];
const VALUE: Name = ["v_proj", "v"];

export function checkHeadSize(model: Builder, size: number): void {
  if (size > MAX_HEAD_SIZE)
    model.settings.refuse(`its heads have ${size} columns, and up to ${MAX_HEAD_SIZE} are supported`);
}

export const WINDOW: Name = ["sliding_window", "attention.sliding_window"];

/** The sliding window, unless it holds the longest context and so limits nothing. */
export function slidingWindow({ settings, maxContext }: Builder): number | undefined {
  const window = settings.size(WINDOW);
  return window < maxContext ? window : undefined;
}

/** Whether the settings list a layer among those with the window. Without a list, `usual` decides. */
export function slides({ settings }: Builder, index: number, usual: boolean): boolean {
  const name: Name = ["layer_types", "attention.sliding_window_pattern"];
  if (!settings.has(name)) return usual;
  // A GGUF may give a period, whose last layer has full attention.
  if (settings.isGguf && typeof settings.value(name) === "number") return (index + 1) % settings.size(name) !== 0;
  const entry = settings.list(name)?.[index];
  if (["sliding_attention", true, 1].includes(entry as string)) return true;
  if (["full_attention", false, 0].includes(entry as string)) return false;
  return settings.refuse(`its setting ${settings.pick(name)} gives layer ${index} neither sliding nor full attention`);
}

export type SelectorMaker = (layer: Weights, index: number) => KeySelector;

export interface AttentionOptions {
  /** In place of the usual settings, for a model whose layers differ in them. */
  readonly headSize?: number;
  readonly kvHeads?: number;
  readonly rope?: RopeOptions;
  /** Whether a layer uses RoPE, as all do by default. */
  readonly rotates?: (index: number) => boolean;
  /** Whether queries and keys are normalised, and over what. */
  readonly norm?: "each head" | "all heads";
  /** Whether each head's values are normalised too, without weights. */
  readonly normalizesValues?: boolean;
  /** Whether the keys' projection also gives the values. */
  readonly valuesFromKeys?: boolean;
  readonly gated?: boolean;
  readonly scale?: number;
  /** Their name in safetensors. */
  readonly sinks?: string;
  /** How many keys a layer's tokens see, where that is limited. */
  readonly window?: (index: number) => number | undefined;
  /** Whether a layer has no keys or values of its own, and uses those of the last layer that `lends` them. */
  readonly sharing?: (index: number) => "lends" | "borrows" | undefined;
  /** For sparse attention, whose indexer shares its RoPE. */
  readonly selector?: (rope: Rope) => SelectorMaker;
}

/** A ring has room for this many tokens at once, which is enough to keep the threads busy. */
export const RING_BLOCK_TOKENS = 64;

/** A cache that keeps only a window of the latest positions, and how many tokens it can take at once. */
export function addRing(
  model: Builder,
  shape: KvShape,
  window: number,
  blockTokens: number = Math.min(window, RING_BLOCK_TOKENS),
): { cache: CacheId; blockTokens: number } {
  const ring = { ringRows: window + blockTokens - 1, window };
  return { cache: model.state.addCache({ ...shape, ...ring }), blockTokens };
}

/** Reads the settings once, and returns a maker of each layer's attention. */
export function attention(
  model: Builder,
  options: AttentionOptions = {},
): (layer: Weights, index: number) => Attention {
  const { settings, hidden } = model;
  const heads = settings.size(HEADS);
  const kvHeads = options.kvHeads ?? settings.size(["num_key_value_heads", "attention.head_count_kv"], heads);
  const headSize = options.headSize ?? settings.size(["head_dim", "attention.key_length"], Math.floor(hidden / heads));
  if (heads % kvHeads !== 0) settings.refuse(`its ${heads} heads cannot share ${kvHeads} KV heads evenly`);
  checkHeadSize(model, headSize);
  const { gated, scale = headSize ** -0.5 } = options;
  const shared = { heads, headSize, gated, scale, rope: rope(model, headSize, options.rope) };
  const selector = options.selector?.(shared.rope);
  const shape = { heads: kvHeads, keySize: headSize, valueAt: headSize, valueSize: headSize };
  const own = options.valuesFromKeys ? [KEY] : [KEY, VALUE];
  let lent: CacheId | undefined;

  function cacheOf(window: number | undefined, sharing: string | undefined): { cache: CacheId } {
    if (!sharing) return window ? addRing(model, shape, window) : { cache: model.state.addCache(shape) };
    (model.sites.current as Site).sharesCache = true;
    // A ring would forget a long chunk's first keys before the borrowers see them.
    if (sharing === "lends") lent = model.state.addCache(shape);
    return { cache: lent ?? settings.refuse("some of its layers share the keys of a kind of layer that has none") };
  }

  return (layer: Weights, index: number): Attention => {
    const window = options.window?.(index);
    const sharing = options.sharing?.(index);
    const weights = layer.within(["self_attn.", "attn_"]);
    const norm = (name: string, count: number): Norm | undefined =>
      options.norm && model.norm(weights, [name, name], options.norm === "each head" ? headSize : count * headSize);
    const [query, key, value] = weights.linears(
      ["qkv_proj", "qkv"],
      hidden,
      [["q_proj", "q"], heads * headSize * (gated ? 2 : 1)],
      ...(sharing === "borrows" ? [] : own).map((name: Name) => [name, kvHeads * headSize] as const),
    );
    // Releases keep these tensors in the layers that borrow.
    if (sharing === "borrows") weights.ignore(KEY, VALUE, ["k_norm", "k_norm"]);
    return new Attention({
      ...shared,
      rope: options.rotates?.(index) === false ? undefined : shared.rope,
      query,
      key,
      value,
      keyNorm: key && norm("k_norm", kvHeads),
      valueNorm: key && options.normalizesValues ? model.plainNorm(headSize) : undefined,
      output: weights.linear(["o_proj", "output"], hidden, heads * headSize),
      queryNorm: norm("q_norm", heads),
      ...cacheOf(window, sharing),
      window,
      sinks: options.sinks ? weights.vector([options.sinks, "sinks"], heads) : undefined,
      selector: selector?.(layer, index),
    });
  };
}
