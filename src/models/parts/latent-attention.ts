import type { Matrix } from "../../backends/matrix.js";
import { LatentAttention, type LatentAttentionParts } from "../../layers/latent-attention.js";
import { Norm } from "../../layers/norm.js";
import type { Rope } from "../../layers/rope.js";
import type { MatrixSource } from "../../store/sources/source.js";
import { transposed } from "../../store/sources/transposed.js";
import type { Builder } from "../builder.js";
import type { Name, Settings } from "../settings.js";
import type { Weights } from "../weights.js";
import type { SelectorMaker } from "./attention.js";
import { checkHeadSize, HEADS } from "./attention.js";
import { rope, ropeFactor, ropeName, ropeScaling, yarnGain } from "./rope.js";

export const QUERY_RANK: Name = ["q_lora_rank", "attention.q_lora_rank"];
/** Most releases' code gives the two latents' norms this epsilon, whatever the settings say. */
const LATENT_EPSILON = 1e-6;

interface Sizes {
  readonly heads: number;
  readonly latentSize: number;
  /** A key is a head's own columns, and then some that all heads share. */
  readonly ownSize: number;
  readonly sharedSize: number;
  readonly valueSize: number;
}

function readSizes(settings: Settings, rotates: boolean): Sizes {
  // In GGUFs with split matrices the usual keys describe the latent, and those that end in `_mla` the heads.
  const suffix = settings.has(["", "attention.key_length_mla"]) ? "_mla" : "";
  const shared: Name = ["qk_rope_head_dim", "rope.dimension_count"];
  const sharedSize = !rotates && settings.value(shared) === 0 ? 0 : settings.size(shared);
  const keyLength = settings.size(["qk_nope_head_dim", `attention.key_length${suffix}`]);
  return {
    heads: settings.size(HEADS),
    latentSize: settings.size(["kv_lora_rank", "attention.kv_lora_rank"]),
    ownSize: settings.isGguf ? keyLength - sharedSize : keyLength,
    sharedSize,
    valueSize: settings.size(["v_head_dim", `attention.value_length${suffix}`]),
  };
}

/** Each head's matrices are loaded on their own, so their rows need not fill whole panels. */
function headMatrices(weights: Weights, sizes: Sizes): Pick<LatentAttentionParts, "keyMatrices" | "valueMatrices"> {
  const { heads, latentSize, ownSize, valueSize } = sizes;
  const eachHead = (source: (head: number) => MatrixSource): Matrix[] =>
    Array.from({ length: heads }, (_: unknown, head: number): Matrix => weights.trunk.addMatrix(source(head)));
  if (weights.settings.isGguf && weights.has(["", "k_b"])) {
    // ik_llama.cpp counts the heads' rows through, and keeps the matrix that both were split from.
    const stack = (name: Name, rows: number, cols: number): MatrixSource =>
      weights.source(name, ...(weights.shapeOf(name).length === 2 ? [heads * rows] : [heads, rows]), cols);
    const keys = stack(["", "k_b"], latentSize, ownSize);
    const values = stack(["", "v_b"], valueSize, latentSize);
    weights.ignore(["", "kv_b"]);
    return {
      keyMatrices: eachHead((head) => keys.sliceRows(head * latentSize, latentSize)),
      valueMatrices: eachHead((head) => values.sliceRows(head * valueSize, valueSize)),
    };
  }
  const headRows = ownSize + valueSize;
  const both = weights.source(["kv_b_proj", "kv_b"], heads * headRows, latentSize);
  return {
    keyMatrices: eachHead((head) => transposed(both.sliceRows(head * headRows, ownSize))),
    valueMatrices: eachHead((head) => both.sliceRows(head * headRows + ownSize, valueSize)),
  };
}

/** YaRN's correction is applied to whole scores here, so RoPE's own gain is only what remains. */
function rotation(model: Builder, size: number): { rope: Rope; scoreGain: number } {
  const { settings } = model;
  const factor = ropeScaling(settings) === "yarn" ? ropeFactor(settings) : 1;
  const stored = settings.number(ropeName(settings, "mscale_all_dim", "rope.scaling.yarn_log_multiplier"), 0);
  // A GGUF holds a tenth of the one strength, and nothing of the other, which is the same in every release.
  const strength = settings.isGguf ? stored * 10 : stored;
  const turnedStrength = settings.number(ropeName(settings, "mscale", ""), settings.isGguf ? strength : 0);
  const derived = strength > 0 && turnedStrength > 0 && !settings.has(ropeName(settings, "attention_factor", ""));
  return {
    rope: rope(model, size, {
      size,
      adjacent: settings.flag(["rope_interleave", ""], true),
      gain: derived ? yarnGain(factor, turnedStrength) / yarnGain(factor, strength) : undefined,
    }),
    scoreGain: yarnGain(factor, strength) ** 2,
  };
}

export interface LatentAttentionOptions {
  /** Whether RoPE is used, as it is by default. */
  readonly rotates?: boolean;
  readonly gated?: boolean;
  /** Of the latents' norms. */
  readonly epsilon?: number;
  readonly selector?: (rope?: Rope) => SelectorMaker;
}

/** Reads the settings once, and returns a maker of each layer's latent attention. */
export function latentAttention(
  model: Builder,
  { rotates = true, gated, epsilon = LATENT_EPSILON, selector }: LatentAttentionOptions = {},
): (layer: Weights, index: number) => LatentAttention {
  const { settings, hidden } = model;
  const sizes = readSizes(settings, rotates);
  const { heads, latentSize, ownSize, sharedSize, valueSize } = sizes;
  const keySize = latentSize + sharedSize;
  checkHeadSize(model, keySize);
  const queryRank = settings.count(QUERY_RANK);
  const queryWidth = heads * (ownSize + sharedSize);
  const turning = rotates ? rotation(model, sharedSize) : undefined;
  const selectorFor = selector?.(turning?.rope);

  return (layer: Weights, index: number): LatentAttention => {
    const weights = layer.within(["self_attn.", "attn_"]);
    const norm = (name: Name, size: number): Norm => new Norm(weights.vector(name, size), epsilon);
    const queryParts =
      queryRank === 0
        ? { query: weights.linear(["q_proj", "q"], queryWidth, hidden) }
        : {
            query: weights.linear(["q_a_proj", "q_a"], queryRank, hidden),
            queryExpansion: {
              norm: norm(["q_a_layernorm", "q_a_norm"], queryRank),
              matrix: weights.matrix(["q_b_proj", "q_b"], queryWidth, queryRank),
            },
          };
    return new LatentAttention({
      ...queryParts,
      ...headMatrices(weights, sizes),
      scale: (turning?.scoreGain ?? 1) / Math.sqrt(ownSize + sharedSize),
      rope: turning?.rope,
      latent: weights.linear(["kv_a_proj_with_mqa", "kv_a_mqa"], keySize, hidden),
      latentNorm: norm(["kv_a_layernorm", "kv_a_norm"], latentSize),
      gate: gated ? weights.linear(["g_proj", "gate"], heads * valueSize, hidden) : undefined,
      output: weights.linear(["o_proj", "output"], hidden, heads * valueSize),
      cache: model.state.addCache({ heads: 1, keySize, valueAt: 0, valueSize: latentSize }),
      selector: selectorFor?.(layer, index),
    });
  };
}
