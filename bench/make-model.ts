// Writes a GGUF with the shapes of Qwen3.6-35B-A3B in Q4_K_M and seeded noise for weights, for timing only.
import { Command, Option } from "commander";
import { countFrom } from "../src/cli/flags.js";
import { float, ints, string, strings, type TensorSource, uint, type Value, writeGguf } from "./gguf-writer.js";
import { Noise } from "./noise.js";
import { blockTypeOf, NoiseTensors, OTHER_ENCODINGS, type OtherEncoding, Q4_K, Q6_K, Q8_0 } from "./noise-tensors.js";
import { runScript } from "./script.js";

const [HIDDEN, EXPERTS, EXPERTS_USED, WIDTH, ATTENTION_INTERVAL] = [2048, 256, 8, 512, 4];
const CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];

const noise = new Noise();
const tensors = new NoiseTensors(noise);
const nearOne = (): number => 1 + 0.1 * noise.normal();

function addAttention(block: string): void {
  tensors.quantized(`${block}.attn_q.weight`, [HIDDEN, 8192], Q4_K);
  tensors.quantized(`${block}.attn_k.weight`, [HIDDEN, 512], Q8_0);
  tensors.quantized(`${block}.attn_v.weight`, [HIDDEN, 512], Q8_0);
  tensors.quantized(`${block}.attn_output.weight`, [4096, HIDDEN], Q4_K, 0.006);
  tensors.floats(`${block}.attn_q_norm.weight`, [256], nearOne);
  tensors.floats(`${block}.attn_k_norm.weight`, [256], nearOne);
}

function addDeltaNet(block: string, moreBits: boolean): void {
  tensors.quantized(`${block}.attn_qkv.weight`, [HIDDEN, 8192], moreBits ? Q6_K : Q4_K);
  tensors.quantized(`${block}.attn_gate.weight`, [HIDDEN, 4096], Q4_K);
  tensors.quantized(`${block}.ssm_alpha.weight`, [HIDDEN, 32], Q8_0);
  tensors.quantized(`${block}.ssm_beta.weight`, [HIDDEN, 32], Q8_0);
  tensors.quantized(`${block}.ssm_out.weight`, [4096, HIDDEN], Q4_K, 0.006);
  tensors.floats(`${block}.ssm_conv1d.weight`, [4, 8192], (): number => 0.5 * noise.normal());
  tensors.floats(`${block}.ssm_dt.bias`, [32], (): number => noise.normal() - 2);
  tensors.floats(`${block}.ssm_a`, [32], (): number => -Math.exp(noise.normal()));
  tensors.floats(`${block}.ssm_norm.weight`, [128], nearOne);
}

function addExperts(block: string, moreBits: boolean): void {
  // Router rows differ in length, so a few experts take most of the traffic, as in the real model.
  const pull = Array.from({ length: EXPERTS }, (): number => Math.exp(0.45 * noise.normal()) / Math.sqrt(HIDDEN));
  const routerWeight = (index: number): number => pull[Math.floor(index / HIDDEN)] * noise.normal();
  tensors.floats(`${block}.ffn_gate_inp.weight`, [HIDDEN, EXPERTS], routerWeight);
  tensors.quantized(`${block}.ffn_gate_exps.weight`, [HIDDEN, WIDTH, EXPERTS], Q4_K);
  tensors.quantized(`${block}.ffn_up_exps.weight`, [HIDDEN, WIDTH, EXPERTS], Q4_K);
  tensors.quantized(`${block}.ffn_down_exps.weight`, [WIDTH, HIDDEN, EXPERTS], moreBits ? Q6_K : Q4_K);
  tensors.floats(`${block}.ffn_gate_inp_shexp.weight`, [HIDDEN], (): number => noise.normal() / Math.sqrt(HIDDEN));
  tensors.quantized(`${block}.ffn_gate_shexp.weight`, [HIDDEN, WIDTH], Q4_K);
  tensors.quantized(`${block}.ffn_up_shexp.weight`, [HIDDEN, WIDTH], Q4_K);
  tensors.quantized(`${block}.ffn_down_shexp.weight`, [WIDTH, HIDDEN], Q6_K);
}

function addLayer(layer: number, hasAttention: boolean): void {
  const block = `blk.${layer}`;
  const moreBits = layer % 2 === 0;
  tensors.floats(`${block}.attn_norm.weight`, [HIDDEN], nearOne);
  tensors.floats(`${block}.post_attention_norm.weight`, [HIDDEN], nearOne);
  if (hasAttention) addAttention(block);
  else addDeltaNet(block, moreBits);
  addExperts(block, moreBits);
}

function addPredictionHead(layer: number): void {
  addLayer(layer, true);
  tensors.quantized(`blk.${layer}.nextn.eh_proj.weight`, [2 * HIDDEN, HIDDEN], Q8_0);
  for (const norm of ["enorm", "hnorm", "shared_head_norm"]) {
    tensors.floats(`blk.${layer}.nextn.${norm}.weight`, [HIDDEN], nearOne);
  }
}

function addTensors(layers: number, size: number): void {
  tensors.quantized("token_embd.weight", [HIDDEN, size], Q4_K, 1);
  tensors.floats("output_norm.weight", [HIDDEN], nearOne);
  tensors.quantized("output.weight", [HIDDEN, size], Q6_K, 0.06);
  for (let layer = 0; layer < layers; layer++) addLayer(layer, (layer + 1) % ATTENTION_INTERVAL === 0);
}

/** Byte-level: the 256 bytes, one merge, filler words, and the control tokens. */
function vocabulary(plainTokens: number): string[] {
  const tokens: string[] = [];
  for (let byte = 0, standIn = 256; byte < 256; byte++) {
    const printable = (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
    tokens.push(String.fromCodePoint(printable ? byte : standIn++));
  }
  tokens.push("th");
  while (tokens.length < plainTokens) tokens.push(`Ġw${tokens.length.toString(36)}`);
  return [...tokens, ...CONTROL_TOKENS];
}

function metadata(layers: number, heads: number, size: number): Record<string, Value> {
  const plainTokens = size - CONTROL_TOKENS.length;
  const tokens = vocabulary(plainTokens);
  return {
    "general.architecture": string("qwen35moe"),
    "general.name": string(`qwen3.6-shaped-noise-${layers}`),
    ...(tensors.substitute ? {} : { "general.file_type": uint(15) }),
    "qwen35moe.block_count": uint(layers + heads),
    ...(heads > 0 && { "qwen35moe.nextn_predict_layers": uint(heads) }),
    "qwen35moe.context_length": uint(262144),
    "qwen35moe.embedding_length": uint(HIDDEN),
    "qwen35moe.attention.head_count": uint(16),
    "qwen35moe.attention.head_count_kv": uint(2),
    "qwen35moe.attention.key_length": uint(256),
    "qwen35moe.attention.value_length": uint(256),
    "qwen35moe.attention.layer_norm_rms_epsilon": float(1e-6),
    "qwen35moe.full_attention_interval": uint(ATTENTION_INTERVAL),
    "qwen35moe.rope.freq_base": float(1e7),
    "qwen35moe.rope.dimension_count": uint(64),
    "qwen35moe.rope.dimension_sections": ints([11, 11, 10, 0]),
    "qwen35moe.expert_count": uint(EXPERTS),
    "qwen35moe.expert_used_count": uint(EXPERTS_USED),
    "qwen35moe.expert_feed_forward_length": uint(WIDTH),
    "qwen35moe.expert_shared_feed_forward_length": uint(WIDTH),
    "qwen35moe.ssm.conv_kernel": uint(4),
    "qwen35moe.ssm.state_size": uint(128),
    "qwen35moe.ssm.group_count": uint(16),
    "qwen35moe.ssm.time_step_rank": uint(32),
    "qwen35moe.ssm.inner_size": uint(4096),
    "tokenizer.ggml.model": string("gpt2"),
    "tokenizer.ggml.pre": string("qwen35"),
    "tokenizer.ggml.tokens": strings(tokens),
    "tokenizer.ggml.token_type": ints(tokens.map((_: string, id: number): number => (id < plainTokens ? 1 : 3))),
    "tokenizer.ggml.merges": strings(["t h"]),
    "tokenizer.ggml.bos_token_id": uint(plainTokens),
    "tokenizer.ggml.eos_token_id": uint(size - 1),
    "tokenizer.chat_template": string(
      "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
    ),
  };
}

function bytesPerToken({ name, bytes }: TensorSource): number {
  if (name.startsWith("token_embd")) return 0;
  return name.includes("_exps") ? (bytes * EXPERTS_USED) / EXPERTS : bytes;
}

function makeModel(
  out: string,
  layers: number,
  { vocabulary: size, encoding, head }: { vocabulary: number; encoding?: OtherEncoding; head?: true | "only" },
): void {
  tensors.substitute = encoding && blockTypeOf(encoding);
  if (head !== "only") addTensors(layers, size);
  const perToken = tensors.list.reduce((sum: number, tensor: TensorSource): number => sum + bytesPerToken(tensor), 0);
  if (head) addPredictionHead(layers);
  writeGguf(out, metadata(layers, head ? 1 : 0, size), tensors.list);
  if (head === "only") console.log(`${out}: a prediction head for ${layers} layers`);
  else console.log(`${out}: ${layers} layers, ${(perToken / 1e9).toFixed(3)} GB of weights read per token`);
}

await runScript((): void => {
  new Command("make-model")
    .argument("<out.gguf>")
    .argument("[layers]", "", countFrom(1), 40)
    .option("--vocabulary <tokens>", "", countFrom(260), 248320)
    .addOption(new Option("--encoding <name>", "use this in place of Q4_K and Q6_K").choices(OTHER_ENCODINGS))
    .addOption(
      new Option("--head [only]", "add a prediction head, or write only that, as a side file").choices(["only"]),
    )
    .action(makeModel)
    .parse();
});
