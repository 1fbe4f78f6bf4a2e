// Writes safetensors with the shapes of Qwen3.8-Flash-Next's FP8 release and seeded noise for weights, for timing only.
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { countFrom } from "../src/cli/flags.js";
import { TierwiseError } from "../src/errors.js";
import { writeAtomically } from "../src/platform/files.js";
import { Noise } from "./noise.js";
import { count, type NoiseBlocks, NoiseTensors } from "./noise-tensors.js";
import { type Entry, writeSafetensors } from "./safetensors-writer.js";
import { runScript } from "./script.js";

const [HIDDEN, VOCABULARY, EXPERTS, WIDTH, SCALE_BLOCK, ATTENTION_INTERVAL] = [2560, 248320, 512, 640, 128, 4];
const [STREAMS, MIXER_RANK, NGRAM_LAYER, NGRAM_HEADS, NGRAM_SHARDS] = [4, 320, 1, 16, 128];
const WIDE = STREAMS * HIDDEN;
const BODY = "model.language_model";

const TEXT_CONFIG = {
  model_type: "qwen4_exp_text",
  vocab_size: VOCABULARY,
  hidden_size: HIDDEN,
  max_position_embeddings: 262144,
  eos_token_id: 248044,
  tie_word_embeddings: false,
  full_attention_interval: ATTENTION_INTERVAL,
  num_attention_heads: 24,
  num_key_value_heads: 2,
  head_dim: 256,
  rope_parameters: { rope_type: "default", rope_theta: 1e7, partial_rotary_factor: 0.25 },
  indexer_n_heads: 4,
  indexer_kv_heads: 1,
  indexer_head_dim: 128,
  indexer_budget: 2048,
  indexer_compress_ratio: 4,
  linear_num_key_heads: 16,
  linear_num_value_heads: 48,
  linear_key_head_dim: 128,
  linear_value_head_dim: 128,
  linear_conv_kernel_dim: 4,
  output_gate_type: "sigmoid",
  num_experts: EXPERTS,
  num_experts_per_tok: 10,
  moe_intermediate_size: WIDTH,
  shared_expert_intermediate_size: WIDTH,
  hc_count: STREAMS,
  hc_lowrank: MIXER_RANK,
  ple_layer_ids: [NGRAM_LAYER + 1],
  ple_conv_kernel_size: 4,
  ngram_size: 3,
  heads_per_ngram: NGRAM_HEADS / 2,
  split_ngram_parts: NGRAM_SHARDS,
};

const noise = new Noise();
const pools = new NoiseTensors(noise);
const toBf16 = (values: Float32Array): Buffer =>
  Buffer.from(Uint16Array.from(new Uint32Array(values.buffer), (bits: number): number => bits >>> 16).buffer);

const BF16: NoiseBlocks = {
  weights: 512,
  bytes: 1024,
  scale(block: Buffer, deviation: number): void {
    const even = new Int16Array(block.buffer, block.byteOffset, block.length / 2);
    toBf16(new Float32Array(even).map((value: number): number => (value / 2 ** 15) * Math.sqrt(3) * deviation)).copy(
      block,
    );
  },
};

/** Any code but the two NaNs, which gives this deviation. */
const FP8_DEVIATION = 100;
const FP8: NoiseBlocks = {
  weights: 1024,
  bytes: 1024,
  scale(block: Buffer): void {
    for (let i = 0; i < block.length; i++) if ((block[i] & 0x7f) === 0x7f) block[i] &= 0x80;
  },
};

function drawn(name: string, shape: number[], value: (index: number) => number): Entry {
  const values = (): Float32Array => new Float32Array(count(shape)).map((_: number, i: number): number => value(i));
  return { name, dtype: "BF16", shape, data: () => [toBf16(values())] };
}

const norm = (name: string, size: number, mean = 0): Entry =>
  drawn(`${name}.weight`, [size], (): number => mean + 0.1 * noise.normal());
const filter = (name: string, channels: number): Entry =>
  drawn(`${name}.weight`, [channels, 1, 4], (): number => 0.5 * noise.normal());

function matrix(name: string, rows: number, cols: number, deviation: number = cols ** -0.5): Entry {
  const data = (): Iterable<Buffer> => pools.runs(BF16, deviation, (rows * cols) / BF16.weights);
  return { name: `${name}.weight`, dtype: "BF16", shape: [rows, cols], data };
}

function fp8Matrix(name: string, rows: number, cols: number): Entry[] {
  const data = (): Iterable<Buffer> => pools.runs(FP8, FP8_DEVIATION, (rows * cols) / FP8.weights);
  const scale = (): number => Math.exp(0.1 * noise.normal()) / Math.sqrt(cols) / FP8_DEVIATION;
  return [
    { name: `${name}.weight`, dtype: "F8_E4M3", shape: [rows, cols], data },
    drawn(`${name}.weight_scale_inv`, [rows / SCALE_BLOCK, cols / SCALE_BLOCK], scale),
  ];
}

const streamMixer = (at: string): Entry[] => [
  norm(`${at}.hc_norm`, WIDE),
  matrix(`${at}.input_mix_weight_down`, MIXER_RANK, WIDE),
  matrix(`${at}.input_mix_weight_up`, WIDE, MIXER_RANK),
];

const hyperConnection = (at: string): Entry[] => [
  ...streamMixer(at),
  matrix(`${at}.block_inject_weight`, STREAMS, WIDE),
];

const attention = (at: string): Entry[] => [
  matrix(`${at}.q_proj`, 12288, HIDDEN),
  matrix(`${at}.k_proj`, 512, HIDDEN),
  matrix(`${at}.v_proj`, 512, HIDDEN),
  matrix(`${at}.o_proj`, HIDDEN, 6144, 0.004),
  norm(`${at}.q_norm`, 256),
  norm(`${at}.k_norm`, 256),
  matrix(`${at}.indexer.index_qk_proj`, 640, HIDDEN),
  norm(`${at}.indexer.q_layernorm`, 128),
  norm(`${at}.indexer.k_layernorm`, 128),
];

const deltaNet = (at: string): Entry[] => [
  matrix(`${at}.in_proj_qkv`, 10240, HIDDEN),
  matrix(`${at}.in_proj_z`, 6144, HIDDEN),
  matrix(`${at}.in_proj_a`, 48, HIDDEN),
  matrix(`${at}.in_proj_b`, 48, HIDDEN),
  matrix(`${at}.out_proj`, HIDDEN, 6144, 0.004),
  filter(`${at}.conv1d`, 10240),
  drawn(`${at}.dt_bias`, [48], (): number => noise.normal() - 2),
  drawn(`${at}.A_log`, [48], (): number => noise.normal()),
  norm(`${at}.norm`, 128, 1),
];

function experts(at: string): Entry[] {
  // Router rows differ in length, so a few experts take most of the traffic.
  const pull = Array.from({ length: EXPERTS }, (): number => Math.exp(0.45 * noise.normal()) / Math.sqrt(HIDDEN));
  const mlp = (name: string, make: (name: string, rows: number, cols: number) => Entry | Entry[]): Entry[] =>
    [
      make(`${name}.gate_proj`, WIDTH, HIDDEN),
      make(`${name}.up_proj`, WIDTH, HIDDEN),
      make(`${name}.down_proj`, HIDDEN, WIDTH),
    ].flat();
  return [
    drawn(`${at}.gate.weight`, [EXPERTS, HIDDEN], (i: number): number => pull[Math.floor(i / HIDDEN)] * noise.normal()),
    matrix(`${at}.shared_expert_gate`, 1, HIDDEN),
    ...mlp(`${at}.shared_expert`, matrix),
    ...pull.flatMap((_: number, expert: number): Entry[] => mlp(`${at}.experts.${expert}`, fp8Matrix)),
  ];
}

function ngrams(at: string, headRows: number, fill: boolean): Entry[] {
  const integers = (name: string, values: number[]): Entry => ({
    name: `${at}.ple_embedding.${name}`,
    dtype: "I64",
    shape: [values.length],
    data: () => [Buffer.from(BigInt64Array.from(values, BigInt).buffer)],
  });
  const heads = Array.from({ length: NGRAM_HEADS }, (_: unknown, head: number): number => head);
  const shape = [Math.ceil((headRows * NGRAM_HEADS) / NGRAM_SHARDS / 32) * 32, HIDDEN / NGRAM_HEADS];
  const data = (): Iterable<Buffer> => pools.runs(FP8, FP8_DEVIATION, count(shape) / FP8.weights);
  const table = `${at}.ple_embedding.ngram_embedding`;
  return [
    matrix(`${at}.key_proj`, WIDE, HIDDEN),
    matrix(`${at}.value_proj`, HIDDEN, HIDDEN),
    ...["key", "query", "conv"].map((part: string): Entry => norm(`${at}.norm_${part}`, WIDE)),
    filter(`${at}.conv1d`, WIDE),
    integers(
      "layer_multipliers",
      [0, 1, 2].map((): number => noise.uint32() * 2 ** 13 + 1),
    ),
    integers(
      "ngram_heads_offsets",
      heads.map((head: number): number => head * headRows),
    ),
    integers(
      "ngram_heads_vocab_sizes",
      heads.map((head: number): number => headRows - 2 * head - 1),
    ),
    drawn(`${table}.weight_scale`, [1], (): number => 1 / FP8_DEVIATION),
    ...Array.from(
      { length: NGRAM_SHARDS },
      (_: unknown, shard: number): Entry => ({
        name: `${table}.shard_${shard}.weight`,
        dtype: "F8_E4M3",
        shape,
        data: fill ? data : undefined,
      }),
    ),
  ];
}

interface Options {
  ngramRows: number;
  fillTable?: boolean;
}

function layerTensors(layer: number, { ngramRows, fillTable = false }: Options): Entry[] {
  const at = `${BODY}.layers.${layer}`;
  return [
    ...(layer === NGRAM_LAYER ? ngrams(`${at}.ple`, ngramRows, fillTable) : []),
    ...hyperConnection(`${at}.attn_hyper_connection`),
    ...((layer + 1) % ATTENTION_INTERVAL === 0 ? attention(`${at}.self_attn`) : deltaNet(`${at}.linear_attn`)),
    ...hyperConnection(`${at}.mlp_hyper_connection`),
    ...experts(`${at}.mlp`),
  ];
}

function makeModel(out: string, layers: number, options: Options): void {
  if (existsSync(out)) throw new TierwiseError(`${out} already exists. Remove it, or name a new folder.`);
  mkdirSync(out, { recursive: true });
  const shardOf: Record<string, string> = {};
  const writeShard = (index: number, entries: Entry[]): void => {
    const file = `model-${String(index).padStart(5, "0")}.safetensors`;
    writeSafetensors(join(out, file), entries);
    for (const { name } of entries) shardOf[name] = file;
  };
  const writeJson = (file: string, value: object): void =>
    writeAtomically(join(out, file), [Buffer.from(JSON.stringify(value, null, 2))]);
  for (let layer = 0; layer < layers; layer++) writeShard(layer, layerTensors(layer, options));
  writeShard(layers, [
    matrix(`${BODY}.embed_tokens`, VOCABULARY, HIDDEN, 1),
    ...streamMixer(`${BODY}.hyper_connection_mixer`),
    matrix("lm_head", VOCABULARY, HIDDEN),
  ]);
  writeJson("model.safetensors.index.json", { weight_map: shardOf });
  writeJson("config.json", {
    model_type: "qwen4_exp",
    text_config: { ...TEXT_CONFIG, num_hidden_layers: layers },
    quantization_config: { quant_method: "fp8", weight_block_size: [SCALE_BLOCK, SCALE_BLOCK] },
  });
}

await runScript((): void => {
  new Command("make-fp8-model")
    .argument("<folder>")
    .argument("[layers]", "", countFrom(1), 48)
    .option("--ngram-rows <rows>", "of each of the n-gram table's 16 heads", countFrom(64), 20_000_000)
    .option("--fill-table", "write noise in the n-gram table, which is otherwise a hole that costs no disk reads")
    .action(makeModel)
    .parse();
});
