import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { convertModel } from "../../src/convert/convert.js";
import { layerErrors, matchBanks } from "../../src/convert/verify.js";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { scratchFolder } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { logitsOf, withRuntime } from "../support/runtime.js";
import { safetensorsBytes } from "../support/safetensors.js";

export const TOKENS = [3, 1, 4, 1, 5, 9, 2, 6];

export const newFolder = () => join(scratchFolder(), "packed");

export async function pack(source, options = {}, path = newFolder()) {
  await convertModel(openCheckpoint(source), path, { experts: "keep", trunk: "keep", threads: 1, ...options });
  return path;
}

export const logitsAt = (path, options = {}, tokens = TOKENS) =>
  withRuntime(path, { threads: 1, ...options }, (runtime) => logitsOf(runtime, tokens));

export const errorsOf = async (path, source) =>
  (await layerErrors(matchBanks(openCheckpoint(path), openCheckpoint(source)))).map(({ error }) => error);

/** The hash of each file in a folder. */
export const contentsOf = (folder) =>
  Object.fromEntries(
    readdirSync(folder).map((name) => [
      name,
      createHash("sha256")
        .update(readFileSync(join(folder, name)))
        .digest("hex"),
    ]),
  );

export function flipByte(path, at) {
  const bytes = readFileSync(path);
  bytes[at < 0 ? bytes.length + at : at] ^= 1;
  writeFileSync(path, bytes);
}

/** A Qwen3-MoE of Gaussian weights. `change` may alter each tensor's numbers. */
export function gaussianModel({ hidden = 32, width = 32, experts = 2, layers = 1, seed = 1, change } = {}) {
  const random = seededRandom(seed);
  const tensors = [];
  const add = (name, ...shape) => {
    const data = new Float32Array(shape.reduce((a, b) => a * b));
    for (let i = 0; i < data.length; i++) {
      data[i] = Math.sqrt((-2 * Math.log(1 - random())) / shape.at(-1)) * Math.cos(2 * Math.PI * random());
    }
    change?.(name, data, shape);
    tensors.push({ name: `${name}.weight`, shape, data });
  };
  for (const name of ["model.embed_tokens", "lm_head", "visual.unused"]) add(name, 16, hidden);
  add("model.norm", hidden);
  for (let layer = 0; layer < layers; layer++) {
    const prefix = `model.layers.${layer}.`;
    for (const name of ["input", "post_attention"]) add(`${prefix}${name}_layernorm`, hidden);
    for (const name of ["q", "k", "v"]) add(`${prefix}self_attn.${name}_proj`, 16, hidden);
    for (const name of ["q", "k"]) add(`${prefix}self_attn.${name}_norm`, 16);
    add(`${prefix}self_attn.o_proj`, hidden, 16);
    add(`${prefix}mlp.gate`, experts, hidden);
    for (let expert = 0; expert < experts; expert++) {
      for (const name of ["gate", "up"]) add(`${prefix}mlp.experts.${expert}.${name}_proj`, width, hidden);
      add(`${prefix}mlp.experts.${expert}.down_proj`, hidden, width);
    }
  }
  const config = {
    model_type: "qwen3_moe",
    hidden_size: hidden,
    moe_intermediate_size: width,
    num_hidden_layers: layers,
    num_attention_heads: 1,
    num_key_value_heads: 1,
    head_dim: 16,
    num_experts: experts,
    num_experts_per_tok: 2,
  };
  return folderWith({ "config.json": JSON.stringify(config), "model.safetensors": safetensorsBytes(tensors) });
}
