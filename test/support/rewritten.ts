// The fixtures as other converters write them. Each keeps its fixture's reference logits.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { decodeRow } from "../../src/backends/baseline/products.js";
import { MatrixReader } from "../../src/convert/matrix-reader.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { buildModel } from "../../src/models/registry.js";
import { readValues } from "../../src/store/sources/host-values.js";
import { tensorRows } from "../../src/store/sources/source.js";
import { fixture, scratchFolder } from "./files.js";
import { writeGguf } from "./gguf.js";
import { ggufVariant, safetensorsVariant } from "./variants.js";

export function joined(parts) {
  const all = new parts[0].constructor(parts.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const part of parts) {
    all.set(part, at);
    at += part.length;
  }
  return all;
}

/** `data` cut into `count` equal runs. */
export const runsOf = (data, count) =>
  Array.from({ length: count }, (_, i) => data.subarray((i * data.length) / count, ((i + 1) * data.length) / count));

const renamed = (tensor, from, to) => ({ ...tensor, name: tensor.name.replace(from, to) });
const stub = (name) => ({ name, shape: [2, 32] });

function mlx(name) {
  const change = (stored) => {
    const tensor = renamed(stored, /^model\.language_model\.|^(?=lm_head)/, (old) =>
      old ? "language_model.model." : "language_model.",
    );
    const { name, shape } = tensor;
    if (name.startsWith("mtp.")) return [];
    if (name.includes("visual")) return renamed(tensor, "model.visual", "vision_tower");
    if (name.includes("conv1d")) return { ...tensor, shape: [shape[0], shape[2], 1] };
    if (/(layernorm|model\.norm|[qk]_norm)\.weight$/.test(name))
      return { name, shape, data: tensor.floats().map((value) => value + 1) };
    if (name.endsWith("experts.down_proj")) return renamed(tensor, "experts.down_proj", "switch_mlp.down_proj.weight");
    if (!name.endsWith("gate_up_proj")) return tensor;
    return ["gate", "up"].map((part, half) => ({
      name: name.replace("experts.gate_up_proj", `switch_mlp.${part}_proj.weight`),
      shape: [shape[0], shape[1] / 2, shape[2]],
      data: joined(runsOf(tensor.floats(), 2 * shape[0]).filter((_, i) => i % 2 === half)),
    }));
  };
  return safetensorsVariant(name, {}, change, { format: "mlx" });
}

/**
 * Each expert comes twice, so that 3 experts from 2 of 4 groups become 6 from 4 of 8 groups, as in the release, with
 * the same sum.
 */
function olderDeepSeek() {
  const settings = {
    expert_count: 24,
    expert_used_count: 6,
    expert_group_count: undefined,
    expert_group_used_count: undefined,
    "rope.scaling.yarn_beta_fast": undefined,
    "rope.scaling.yarn_beta_slow": undefined,
  };
  return ggufVariant("deepseek_v3", settings, (tensor) =>
    /_exps|ffn_gate_inp|exp_probs_b/.test(tensor.name)
      ? { ...tensor, shape: tensor.shape.with(0, 24), data: joined([tensor.data, tensor.data]) }
      : tensor,
  );
}

function ollamaQwen(name) {
  const settings = {
    block_count: 4,
    nextn_predict_layers: undefined,
    full_attention_interval: undefined,
    "attention.recurrent_layers": undefined,
    "attention.head_count_kv": [0, 0, 0, 2],
    "rope.dimension_sections": [2, 1, 1],
    "rope.mrope_interleaved": true,
    "ssm.v_head_reordered": true,
    "vision.block_count": 1,
    image_token_id: 382,
    norm_top_k_prob: name.includes("moe") || name.includes("next") || undefined,
    ...(name.includes("next") && { "ssm.v_head_reordered": undefined }),
  };
  return ggufVariant(name, settings, (tensor) => {
    if (tensor.name.startsWith("blk.4.")) return [];
    if (tensor.name !== "token_embd.weight") return renamed(tensor, "ssm_dt.bias", "ssm_dt");
    return [tensor, ...["mtp.fc.weight", "v.blk.0.attn_q.weight", "mm.0.weight"].map(stub)];
  });
}

/** Weights and biases alike. Gives undefined for any other tensor. */
function fusedQkv(tensor, read) {
  if (/attn_[kv]\./.test(tensor.name)) return [];
  if (!tensor.name.includes("attn_q.")) return undefined;
  const parts = [..."qkv"].map((part) => read(tensor.name.replace("attn_q", `attn_${part}`)));
  const rows = parts.reduce((sum, { shape }) => sum + shape[0], 0);
  const data = joined(parts.map(({ data }) => data));
  return { name: tensor.name.replace("attn_q", "attn_qkv"), shape: tensor.shape.with(0, rows), data };
}

const withFusedQkv = (name, layers = /./) =>
  ggufVariant(name, {}, (tensor, read) => (layers.test(tensor.name) && fusedQkv(tensor, read)) || tensor);

const OLLAMA_GPT_OSS = {
  "general.architecture": "gptoss",
  "tokenizer.ggml.pre": "default",
  "rope.scaling.type": undefined,
  feed_forward_length: undefined,
  expert_feed_forward_length: undefined,
};
const OLLAMA_NAMES = { attn_output: "attn_out", "attn_sinks.weight": "attn_sinks", post_attention_norm: "ffn_norm" };
const withOllamaNames = (tensor) => Object.entries(OLLAMA_NAMES).reduce((own, pair) => renamed(own, ...pair), tensor);

/** Gate and up alternate, and MXFP4 has the type 4 and the release's order of codes. */
function firstOllamaGptOss() {
  const release = openCheckpoint(fixture("models", "gpt_oss_mxfp4")).tensors;
  const file = readFileSync(fixture("models", "gpt_oss_mxfp4", "model.safetensors"));
  return ggufVariant("gpt_oss_mxfp4", OLLAMA_GPT_OSS, (tensor, read) => {
    const [, layer, part, kind] = /^blk\.(\d+)\.ffn_(\w+)_exps\.(\w+)$/.exec(tensor.name) ?? [];
    if (!part) return fusedQkv(tensor, read) ?? withOllamaNames(tensor);
    if (part === "up") return [];
    const own = part === "gate" ? "gate_up" : part;
    const name = `blk.${layer}.ffn_${own}_exps.${kind}`;
    const stored = release.get(`model.layers.${layer}.mlp.experts.${own}_proj${kind === "bias" ? "_bias" : ""}`);
    const { shape, offset, bytes, scales } = stored;
    if (!scales) return { name, shape, data: readValues(tensorRows(stored)) };
    const codes = runsOf(file.subarray(offset, offset + bytes), scales.bytes);
    const data = Buffer.concat(codes.flatMap((block, i) => [Buffer.of(file[scales.offset + i]), block]));
    return { name, shape, type: 4, data };
  });
}

function ollamaGlmLite() {
  const { config } = openCheckpoint(fixture("models", "glm4_moe_lite", "model.gguf"));
  const swapped = ["attention.key_length", "attention.value_length"].flatMap((key) => [
    [key, config[`${key}_mla`]],
    [`${key}_mla`, config[key]],
  ]);
  return ggufVariant("glm4_moe_lite", {
    "general.architecture": "glm4moelite",
    "attention.head_count_kv": config["attention.head_count"],
    expert_group_count: undefined,
    expert_group_used_count: undefined,
    ...Object.fromEntries(swapped),
  });
}

function ikDeepSeek() {
  const settings = {
    "attention.head_count_kv": 4,
    "attention.key_length": 48,
    "attention.value_length": 24,
    "attention.key_length_mla": undefined,
    "attention.value_length_mla": undefined,
  };
  const release = openCheckpoint(fixture("models", "deepseek_v3")).tensors;
  return ggufVariant("deepseek_v3", settings, (tensor) => {
    const [, layer, part] = /^blk\.(\d+)\.attn_([kv])_b/.exec(tensor.name) ?? [];
    if (!part) return tensor;
    const flat = { ...tensor, shape: [tensor.shape[0] * tensor.shape[1], tensor.shape[2]] };
    const both = release.get(`model.layers.${layer}.self_attn.kv_b_proj.weight`);
    const unsplit = { name: `blk.${layer}.attn_kv_b.weight`, shape: both.shape, data: readValues(tensorRows(both)) };
    return part === "k" ? [flat, unsplit] : flat;
  });
}

/** Before April 2024 each expert had tensors of its own. */
const olderMixtral = (name) =>
  ggufVariant(name, {}, (tensor) => {
    if (!tensor.name.includes("_exps")) return tensor;
    const [experts, ...shape] = tensor.shape;
    return runsOf(tensor.data, experts).map((data, i) => ({
      name: tensor.name.replace("_exps", `.${i}`),
      shape,
      data,
    }));
  });

const ollamaGemma = (name) =>
  ggufVariant(name, {}, (tensor) => renamed(tensor, "ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale"));

const RESAVED_NAMES = [
  [/^embed/, "embed_tokens"],
  [/^hc_head_/, "hc_head.hc_"],
  ["attn.kv_norm", "attn.norm"],
  [/^(?!head)/, "model."],
];

/** transformers restates its settings and some of its names. */
const resavedDeepSeekV4 = (name) =>
  safetensorsVariant(
    name,
    (config) => {
      const {
        compress_ratios,
        num_hash_layers,
        qk_rope_head_dim,
        rope_scaling,
        rope_theta,
        compress_rope_theta,
        ...rest
      } = config;
      const partial_rotary_factor = qk_rope_head_dim / config.head_dim;
      const main = { rope_type: "default", rope_theta, partial_rotary_factor };
      const compress = {
        ...rope_scaling,
        ...main,
        rope_type: "yarn",
        rope_theta: compress_rope_theta,
        attention_factor: 1,
      };
      return { ...rest, partial_rotary_factor, rope_parameters: { main, compress } };
    },
    (tensor) => RESAVED_NAMES.reduce((own, pair) => renamed(own, ...pair), tensor),
  );

const kimiK25 = () =>
  safetensorsVariant(
    "deepseek_v3",
    (config) => ({ model_type: "kimi_k25", vision_config: { patch_size: 14 }, text_config: config }),
    (tensor) => [
      renamed(tensor, /^/, "language_model."),
      ...(tensor.name === "lm_head.weight" ? ["vision_tower.a.weight", "mm_projector.b.weight"].map(stub) : []),
    ],
  );

/** From the release's names to those of llama.cpp's converter. The first that matches applies. */
const K3_NAMES = Object.entries({
  embed_tokens: "token_embd",
  lm_head: "output",
  "^norm": "output_norm",
  output_attn_res_proj: "output_res_score",
  self_attention_res_proj: "attn_res_score",
  mlp_res_proj: "ffn_res_score",
  input_layernorm: "attn_norm",
  post_attention_layernorm: "ffn_norm",
  "self_attn.o_proj": "attn_output",
  "self_attn.o_norm": "ssm_norm",
  "self_attn.b_proj": "ssm_beta",
  "self_attn.A_log": "ssm_a",
  "self_attn.dt_bias": "ssm_dt.bias",
  "self_attn.kv_a_proj_with_mqa": "attn_kv_a_mqa",
  "self_attn.(.)_conv1d": "ssm_conv1d_$1",
  "self_attn.(f_.)_proj": "ssm_$1",
  "(?<=^blk.[012].)self_attn.g_proj": "ssm_g",
  "self_attn.g_proj": "attn_gate",
  "self_attn.(\\w+)_layernorm": "attn_$1_norm",
  "self_attn.(\\w+)_proj": "attn_$1",
  "mlp.(\\w+)_proj": "ffn_$1",
  "block_sparse_moe.gate.e_score_correction_bias": "exp_probs_b.bias",
  "block_sparse_moe.gate": "ffn_gate_inp",
  "block_sparse_moe.shared_experts.(\\w+)_proj": "ffn_$1_shexp",
  "block_sparse_moe.routed_expert_(down|up|norm)(_proj)?": "ffn_routed_$1",
}).map(([from, to]) => [new RegExp(from), to]);

const K3_SETTINGS = {
  block_count: 5,
  context_length: 4096,
  embedding_length: 128,
  feed_forward_length: 256,
  "attention.head_count": 4,
  "attention.head_count_kv": [0, 0, 0, 1, 1],
  "attention.layer_norm_rms_epsilon": 1e-5,
  "attention.q_lora_rank": 48,
  "attention.kv_lora_rank": 32,
  "attention.key_length": 40,
  "attention.value_length": 32,
  "attention.key_length_mla": 24,
  "attention.value_length_mla": 16,
  "rope.dimension_count": 8,
  "ssm.conv_kernel": 4,
  "kda.head_dim": 32,
  "kda.gate_lower_bound": -5,
  expert_count: 12,
  expert_used_count: 3,
  expert_shared_count: 2,
  expert_feed_forward_length: 64,
  expert_latent_length: 64,
  expert_gating_func: 2,
  expert_weights_norm: true,
  expert_weights_scale: 1,
  leading_dense_block_count: 1,
  "activation.situ_beta": 4,
  "activation.situ_linear_beta": 25,
  "attn_res.block_size": 2,
};

/** Every expert of a container, decoded and stacked. */
export function stackedExperts(checkpoint) {
  const reader = new MatrixReader();
  const stacks = buildModel(checkpoint).parts.banks.flatMap(({ layer, experts, shapes, sources }) =>
    ["gate", "up", "down"].map((part, index) => {
      const { rows, cols } = shapes[index];
      const data = new Float32Array(experts * rows * cols);
      for (const [expert, own] of runsOf(data, experts).entries()) {
        const matrix = reader.read(sources(expert)[index]);
        for (const [row, values] of runsOf(own, rows).entries()) decodeRow(matrix, row, values);
      }
      return { name: `blk.${layer}.ffn_${part}_exps.weight`, shape: [experts, rows, cols], data };
    }),
  );
  reader.free();
  return stacks;
}

/** `kv_b_proj` as each head's keys, transposed, and its values. Both have 16 rows a head. */
function splitHeads({ name, shape: [, latent], data }) {
  const [keys, values] = [0, 1].map((half) => runsOf(data, 8).filter((_, i) => i % 2 === half));
  const turned = keys.map((own) => own.map((_, i) => own[(i % 16) * latent + Math.floor(i / 16)]));
  return [
    { name: name.replace("kv_b", "k_b"), shape: [4, latent, 16], data: joined(turned) },
    { name: name.replace("kv_b", "v_b"), shape: [4, 16, latent], data: joined(values) },
  ];
}

function k3Gguf() {
  const checkpoint = openCheckpoint(fixture("models", "k3-vq3r"));
  const valuesOf = (name) => readValues(tensorRows(checkpoint.tensors.get(name)));
  const trunk = [...checkpoint.tensors.values()].flatMap(({ name: released, shape }) => {
    if (released.includes("_res_norm")) return [];
    const short = released.replace(/^language_model\.(model\.)?/, "").replace("layers.", "blk.");
    const name = short.replace(...K3_NAMES.find(([from]) => from.test(short)));
    const data = valuesOf(released);
    if (name.endsWith("ssm_a")) return { name, shape: [4], data: data.slice(0, 4).map((log) => -Math.exp(log)) };
    if (name.includes("attn_kv_b")) return splitHeads({ name, shape, data });
    if (!name.includes("_res_score")) return { name, shape, data };
    const gains = valuesOf(released.replace("_res_proj", "_res_norm"));
    return { name, shape: [data.length], data: data.map((value, i) => value * gains[i]) };
  });
  const settings = Object.entries(K3_SETTINGS).map(([key, value]) => [`kimi-k3.${key}`, value]);
  const metadata = { "general.architecture": "kimi-k3", ...Object.fromEntries(settings) };
  return writeGguf(join(scratchFolder(), "k3.gguf"), metadata, [...trunk, ...stackedExperts(checkpoint)]);
}

/** Each form's title, its fixture, and what writes it and gives its path. */
export const REWRITTEN = [
  ["MLX's Qwen3.5", "qwen3_5", mlx],
  ["MLX's Qwen3.6", "qwen3_5_moe", mlx],
  ["an older GGUF of DeepSeek-V3", "deepseek_v3", olderDeepSeek],
  [
    "Flash-Next without ratios",
    "qwen4_exp",
    (name) => ggufVariant(name, { "attention.compress_ratios": [0, 0, 0, 0] }),
  ],
  ["Ollama's Qwen3.5", "qwen3_5", ollamaQwen],
  ["Ollama's Qwen3.6", "qwen3_5_moe", ollamaQwen],
  ["Ollama's Qwen3-Next", "qwen3_next", ollamaQwen],
  ["Ollama's gpt-oss", "gpt_oss", (name) => ggufVariant(name, OLLAMA_GPT_OSS, withOllamaNames)],
  ["Ollama's first gpt-oss", "gpt_oss_mxfp4", firstOllamaGptOss],
  ["Ollama's GLM-4.7-Flash", "glm4_moe_lite", ollamaGlmLite],
  ["GLM-4.5 with --fuse-qkv", "glm4_moe", withFusedQkv],
  ["Qwen3.6 with --fuse-qkv", "qwen3_5_moe", withFusedQkv],
  ["Kimi-Linear with --fuse-qkv", "kimi_linear", (name) => withFusedQkv(name, /^blk\.[013]\./)],
  ["ik_llama.cpp's DeepSeek", "deepseek_v3", ikDeepSeek],
  ["Gemma 4 with --fuse-qkv", "gemma4", (name) => withFusedQkv(name, /^blk\.[013]\./)],
  ["Ollama's Gemma 4", "gemma4", ollamaGemma],
  ["Mixtral's first GGUFs", "mixtral", olderMixtral],
  ["DeepSeek V4 from transformers", "deepseek_v4", resavedDeepSeekV4],
  ["Kimi K2.5", "deepseek_v3", kimiK25],
  ["Kimi K3's GGUF", "k3-vq3r", k3Gguf],
].map(([title, name, write]) => ({ title, fixture: name, write: () => write(name) }));
