import { join } from "node:path";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { floatToHalf } from "../../src/quant/half.js";
import { scratchFolder } from "./files.js";
import { writeGguf } from "./gguf.js";

/** Blocks of 32 weights that are a float16 scale and then codes, whose spread is given for random bytes. */
const Q4_0 = { type: 2, blockBytes: 18, spread: 4.6 };
const Q8_0 = { type: 8, blockBytes: 34, spread: 74 };

export const NOISE_SHAPE = { layers: 4, hidden: 128, width: 96, experts: 48, perToken: 3, vocabulary: 200 };

/** Tokens for the model below. */
export function noiseTokens(length, seed = 1) {
  const random = seededRandom(seed);
  return Array.from({ length }, () => Math.floor(random() * NOISE_SHAPE.vocabulary));
}

/**
 * Writes a Qwen3 MoE of quantised noise, with far more experts than a token uses, and gives its path. Even layers'
 * experts are half the size of odd layers'. The experts end the file.
 */
export function writeNoiseModel(shape = {}) {
  const { layers, hidden, width, experts, perToken, vocabulary } = { ...NOISE_SHAPE, ...shape };
  const random = seededRandom(7);
  const matrix = (name, shape, { type, blockBytes, spread } = Q8_0) => {
    const data = Buffer.alloc((shape.reduce((a, b) => a * b) / 32) * blockBytes);
    const scale = floatToHalf(1 / spread / Math.sqrt(shape.at(-1)));
    for (let at = 0; at < data.length; at += 2) data.writeUInt16LE(at % blockBytes ? random() * 65535 : scale, at);
    return { name: `${name}.weight`, shape, type, data };
  };
  const norm = (name, size) => ({ name: `${name}.weight`, shape: [size], data: new Float32Array(size).fill(1) });
  const eachLayer = (make) => Array.from({ length: layers }, (_, i) => make(`blk.${i}.`, i)).flat();
  const tensors = [
    matrix("token_embd", [vocabulary, hidden]),
    matrix("output", [vocabulary, hidden]),
    norm("output_norm", hidden),
    ...eachLayer((layer) => [
      ...["attn_norm", "ffn_norm"].map((name) => norm(layer + name, hidden)),
      ...["attn_q_norm", "attn_k_norm"].map((name) => norm(layer + name, hidden / 4)),
      ...["attn_q", "attn_output"].map((name) => matrix(layer + name, [hidden, hidden])),
      ...["attn_k", "attn_v"].map((name) => matrix(layer + name, [hidden / 2, hidden])),
      matrix(`${layer}ffn_gate_inp`, [experts, hidden]),
    ]),
    ...eachLayer((layer, i) => [
      matrix(`${layer}ffn_gate_exps`, [experts, width, hidden], i % 2 ? Q8_0 : Q4_0),
      matrix(`${layer}ffn_up_exps`, [experts, width, hidden], i % 2 ? Q8_0 : Q4_0),
      matrix(`${layer}ffn_down_exps`, [experts, hidden, width], i % 2 ? Q8_0 : Q4_0),
    ]),
  ];
  const metadata = {
    "general.architecture": "qwen3moe",
    "qwen3moe.block_count": layers,
    "qwen3moe.embedding_length": hidden,
    "qwen3moe.context_length": shape.context ?? 1024,
    "qwen3moe.attention.head_count": 4,
    "qwen3moe.attention.head_count_kv": 2,
    "qwen3moe.expert_count": experts,
    "qwen3moe.expert_used_count": perToken,
    "qwen3moe.expert_feed_forward_length": width,
  };
  return writeGguf(join(scratchFolder(), "noise.gguf"), metadata, tensors);
}
