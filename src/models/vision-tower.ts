// The vision towers of Qwen3.5 and later, and of SmolVLM. They have the same blocks, under different names.
import { MAX_HEAD_SIZE } from "../backends/operands.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import type { Sight } from "../formats/pictures/views.js";
import type { Linear } from "../layers/linear.js";
import { EncoderBlock, LayerNorm, Merger, PatchEmbedding, type TowerShape, type TowerStage } from "../layers/vision.js";
import { readJson } from "../platform/files.js";
import { isRecord } from "../platform/json.js";
import { Sites } from "../store/sites.js";
import { tensorRows } from "../store/sources/source.js";
import { Trunk } from "../store/trunk.js";
import { type Name, Settings } from "./settings.js";
import { Weights } from "./weights.js";

/** As `clip.projector_type` names them. */
export type TowerKind = "qwen3vl_merger" | "idefics3";

/** A tower whose weights are listed, but not read. Each stage has its own, so that only one need be in memory. */
export interface BuiltTower {
  readonly source: Checkpoint;
  readonly shape: TowerShape;
  readonly stages: readonly { readonly trunk: Trunk; readonly stage: TowerStage }[];
  sight(identity: string, mostTokens: number): Sight;
}

/** Each part's name in Qwen's safetensors, in SmolVLM's, in llama.cpp's projectors, and in Ollama's models. */
const NAMES = {
  patches: ["patch_embed.proj", "vision_model.embeddings.patch_embedding", "v.patch_embd", "v.patch_embed"],
  positions: ["pos_embed", "vision_model.embeddings.position_embedding", "v.position_embd", "v.pos_embed"],
  block: ["blocks.#.", "vision_model.encoder.layers.#.", "v.blk.#."],
  attentionNorm: ["norm1", "layer_norm1", "ln1"],
  qkv: ["attn.qkv", "attn_qkv"],
  query: ["self_attn.q_proj", "attn_q"],
  key: ["self_attn.k_proj", "attn_k"],
  value: ["self_attn.v_proj", "attn_v"],
  output: ["attn.proj", "self_attn.out_proj", "attn_out"],
  mlpNorm: ["norm2", "layer_norm2", "ln2"],
  up: ["mlp.linear_fc1", "mlp.fc1", "ffn_up"],
  down: ["mlp.linear_fc2", "mlp.fc2", "ffn_down"],
  mergerNorm: ["merger.norm", "vision_model.post_layernorm", "v.post_ln", "v.merger.norm"],
  mergerHidden: ["merger.linear_fc1", "mm.0", "v.merger.linear_fc1"],
  mergerOutput: [
    "merger.linear_fc2",
    "connector.modality_projection.proj",
    "mm.2",
    "mm.model.fc",
    "v.merger.linear_fc2",
  ],
};
const PREFIXES = ["", "model.visual.", "visual.", "model.", "vision_tower."];
const MAX_BLOCKS = 256;

const both = (name: string): Name => [name, name];
const biasOf = ([name]: Name): Name => both(`${name}.bias`);

/** The one of a part's names that the file has, or else the first. */
const nameOf = (weights: Weights, part: keyof typeof NAMES): Name =>
  both(NAMES[part].find((name: string): boolean => weights.has(both(name))) ?? NAMES[part][0]);

/** What the tower's names start with. Undefined if these files have no tower. */
export const towerPrefix = ({ tensors }: Checkpoint): string | undefined =>
  PREFIXES.find((prefix: string): boolean => NAMES.patches.some((name) => tensors.has(`${prefix}${name}.weight`)));

/** Safetensors keep the settings for resizing in a file of their own. They become `processor.*`. */
function withProcessor(source: Checkpoint): Checkpoint {
  const [own, joint] = ["preprocessor_config.json", "processor_config.json"].map((name) => source.companion(name));
  const nested = joint ? readJson(joint).image_processor : undefined;
  const processor = isRecord(nested) ? nested : own ? readJson(own) : {};
  return { ...source, config: { ...source.config, processor } };
}

function channelValues(settings: Settings, key: string): number[] {
  const values = settings.list([`processor.${key}`, `vision.${key}`]) ?? [0.5, 0.5, 0.5];
  const isValid = (value: unknown): boolean => Number.isFinite(value) && (key === "image_mean" || Number(value) > 0);
  if (values.length !== 3 || !values.every(isValid)) settings.refuse(`its ${key} must be three numbers`);
  return values as number[];
}

function sightOf(settings: Settings, kind: TowerKind, shape: TowerShape, gridSide: number): BuiltTower["sight"] {
  const tokenSide = shape.patchSide * shape.groupSide;
  if (kind === "qwen3vl_merger") {
    const area = (key: string, older: string, tokens: number): number =>
      settings.positive(
        settings.either([`processor.${older}`, `processor.size.${key}`], `vision.${key}`),
        tokens * tokenSide ** 2,
      );
    // llama.cpp's projectors have no limits. This least size is its default, and the largest is the releases'.
    const limits = {
      leastPixels: area("shortest_edge", "min_pixels", 8),
      mostPixels: area("longest_edge", "max_pixels", 16384),
    };
    return (identity, mostTokens) => ({ kind: "whole", identity, mostTokens, tokenSide, ...limits });
  }
  if (gridSide % shape.groupSide !== 0) settings.refuse("its tiles are not made of whole groups of patches");
  const tileSide = gridSide * shape.patchSide;
  const longestSide = settings.size(["processor.size.longest_edge", "vision.preproc_image_size"], 4 * tileSide);
  const splits = settings.flag(["processor.do_image_splitting", ""], true);
  const tiles = { tileSide, mostTilesASide: splits ? Math.ceil(longestSide / tileSide) : 1 };
  const leastTokens = (tileSide / tokenSide) ** 2;
  return (identity, most) => ({
    kind: "tiled",
    identity,
    mostTokens: Math.max(most, leastTokens),
    tokenSide,
    ...tiles,
  });
}

/** `outWidth` is the text model's. */
export function buildTower(source: Checkpoint, kind: TowerKind, outWidth: number): BuiltTower {
  const settings: Settings = new Settings(withProcessor(source));
  const isQwen = kind === "qwen3vl_merger";
  const setting = (keys: string[], gguf: string): Name =>
    settings.either(
      keys.map((key: string): string => `vision_config.${key}`),
      `vision.${gguf}`,
    );
  const width = settings.size(setting(["hidden_size"], "embedding_length"), 1152);
  const heads = settings.size(setting(["num_heads", "num_attention_heads"], "attention.head_count"), 16);
  const blocks = settings.size(setting(["depth", "num_hidden_layers"], "block_count"), isQwen ? 27 : 12);
  const patchSide = settings.size(setting(["patch_size"], "patch_size"), 16);
  const epsilon = settings.positive(setting(["layer_norm_eps"], "attention.layer_norm_epsilon"), 1e-6);
  const groupSide = settings.size(
    isQwen ? setting(["spatial_merge_size"], "spatial_merge_size") : ["scale_factor", "vision.projector.scale_factor"],
    2,
  );
  settings.choice(["vision_config.hidden_act", ""], ["gelu_pytorch_tanh"], "gelu_pytorch_tanh");
  const deepstack = settings.list(setting(["deepstack_visual_indexes"], "deepstack_visual_indexes")) ?? [];
  if (deepstack.length > 0 || settings.list(["", "vision.is_deepstack_layers"])?.some(Boolean))
    settings.refuse("its vision tower feeds several layers (DeepStack), which is unsupported");
  if (
    width % (heads * (isQwen ? 4 : 1)) !== 0 ||
    width % 2 !== 0 ||
    width / heads > MAX_HEAD_SIZE ||
    blocks > MAX_BLOCKS
  )
    settings.refuse(`its vision tower cannot have ${blocks} blocks of ${heads} heads in a width of ${width}`);

  const stages: BuiltTower["stages"][number][] = [];
  const addStage = (make: (weights: Weights) => TowerStage): void => {
    const trunk = new Trunk(new Sites());
    stages.push({ trunk, stage: make(new Weights(source, settings, trunk, towerPrefix(source))) });
  };
  const norm = (weights: Weights, part: keyof typeof NAMES): LayerNorm => {
    const name = nameOf(weights, part);
    return new LayerNorm(weights.vector(name, width), weights.vector(biasOf(name), width), epsilon);
  };
  const linear = (weights: Weights, part: keyof typeof NAMES, rows: number, cols: number): Linear =>
    weights.linear(nameOf(weights, part), rows, cols);
  let [widest, gridSide] = [Math.max(width, outWidth), 0];

  addStage((weights: Weights): TowerStage => {
    const name = nameOf(weights, "patches");
    // llama.cpp has a matrix for each frame. Ollama folds the channels into the rows, which moves no number.
    const parts = [name, both(`${name[0]}.weight.1`)].filter((part: Name): boolean => weights.has(part));
    const counts = parts.map((part: Name): number => weights.shapeOf(part).reduce((a, b) => a * b, 1));
    const cols = counts[0] / width;
    if (cols % (3 * patchSide ** 2) !== 0 || counts.some((count: number): boolean => count !== counts[0]))
      settings.refuse(`its tensor ${name[0]} is not for patches of ${patchSide} pixels a side`);
    const matrices = parts.map((part) =>
      weights.trunk.addMatrix(tensorRows(weights.locate(part, ...weights.shapeOf(part)), cols)),
    );
    const grid = nameOf(weights, "positions");
    const [cells] = weights.shapeOf(grid);
    [widest, gridSide] = [Math.max(widest, cols), Math.sqrt(cells)];
    if (!Number.isInteger(gridSide)) settings.refuse(`its ${cells} positions of patches are not a square`);
    return new PatchEmbedding(
      { mean: channelValues(settings, "image_mean"), deviation: channelValues(settings, "image_std") },
      matrices,
      weights.vector(biasOf(name), width),
      weights.trunk.addTensor(cells, width, weights.values(grid, cells, width)),
    );
  });

  const blockOf = (tower: Weights, index: number): Weights | undefined =>
    NAMES.block
      .map((prefix: string): Weights => tower.within(both(prefix.replace("#", String(index)))))
      .find((block: Weights): boolean => block.has(nameOf(block, "attentionNorm")));
  const miscounted = `its vision tower does not have the ${blocks} blocks that its settings call for`;
  for (let index = 0; index < blocks; index++) {
    addStage((tower: Weights): TowerStage => {
      const weights = blockOf(tower, index) ?? settings.refuse(miscounted);
      const [query, key, value] = weights.linears(
        nameOf(weights, "qkv"),
        width,
        ...(["query", "key", "value"] as const).map((part) => [nameOf(weights, part), width] as const),
      );
      // llama.cpp's first projectors for SmolVLM had these two names the other way round.
      const isSwapped = weights.shapeOf(nameOf(weights, "up"))[1] !== width;
      const [up, down] = isSwapped ? (["down", "up"] as const) : (["up", "down"] as const);
      const [hidden] = weights.shapeOf(nameOf(weights, up));
      widest = Math.max(widest, hidden);
      return new EncoderBlock({
        ...{ query, key, value, output: linear(weights, "output", width, width) },
        ...{ up: linear(weights, up, hidden, width), down: linear(weights, down, width, hidden) },
        ...{ attentionNorm: norm(weights, "attentionNorm"), mlpNorm: norm(weights, "mlpNorm") },
      });
    });
  }

  addStage((weights: Weights): TowerStage => {
    if (blockOf(weights, blocks)) settings.refuse(miscounted);
    const joined = width * groupSide ** 2;
    const [given] = weights.shapeOf(nameOf(weights, "mergerOutput"));
    if (given !== outWidth) settings.refuse(`it is for a model of width ${given}, and this one has ${outWidth}`);
    const hidden = isQwen ? linear(weights, "mergerHidden", joined, joined) : undefined;
    return new Merger(norm(weights, "mergerNorm"), hidden, linear(weights, "mergerOutput", outWidth, joined));
  });
  const shape = { width, heads, patchSide, groupSide, widest, hasRope: isQwen };
  return { source, shape, stages, sight: sightOf(settings, kind, shape, gridSide) };
}
