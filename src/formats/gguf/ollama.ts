// Ollama's own converters wrote some names and settings unlike llama.cpp's, and its library still serves those files.
// Here they become llama.cpp's. The differences are those that Ollama lists in llama/compat.
import type { Checkpoint, TensorLocation } from "../checkpoint.js";

type Stated = Pick<Checkpoint, "architecture" | "config">;
type Config = Stated["config"];

const PRE_TOKENIZER = "tokenizer.ggml.pre";
const KV_HEADS = "attention.head_count_kv";

/** Ollama's engine knows each model's pre-tokenizer, so its files may leave that out. */
const withPreTokenizer = (config: Config, name: string): Config =>
  (config[PRE_TOKENIZER] ?? "default") === "default" ? { ...config, [PRE_TOKENIZER]: name } : config;

/** A list of each layer's KV heads, with 0 for a delta net. */
function withOneKvHeadCount(config: Config): Config {
  const counts = config[KV_HEADS];
  if (!Array.isArray(counts)) return config;
  const [count, ...others] = new Set(counts.filter(Boolean));
  if (others.length > 0) return config;
  // Some lists have no zeros, and leave the layers to `full_attention_interval`.
  const kinds = counts.includes(0) && { "attention.recurrent_layers": counts.map((own: unknown) => own === 0) };
  return { ...config, [KV_HEADS]: count, ...kinds };
}

/** The `_mla` lengths describe the latent here, and the usual ones the heads, which is all that is needed. */
function withoutLatentLengths(config: Config): Config {
  const { "attention.key_length_mla": key, "attention.value_length_mla": value, ...rest } = config;
  return value === config["attention.kv_lora_rank"] && Number(key) > Number(value) ? rest : config;
}

/** Leaves the settings of any other GGUF as they are. */
export function restateSettings({ architecture, config: stated }: Stated): Stated {
  const { norm_top_k_prob: renormalizes, ...rest } = stated;
  const config = renormalizes === undefined ? stated : { expert_weights_norm: renormalizes, ...rest };
  switch (architecture) {
    case "gptoss":
    case "gpt-oss":
      return {
        architecture: "gpt-oss",
        config: { "rope.scaling.type": "yarn", ...withPreTokenizer(config, "gpt-4o") },
      };
    case "glm4moelite":
      return { architecture: "deepseek2", config: withoutLatentLengths(withPreTokenizer(config, "glm4")) };
    case "qwen35":
    case "qwen35moe":
    case "qwen3next":
      return { architecture, config: withOneKvHeadCount(config) };
    default:
      return { architecture, config };
  }
}

const usualName = (name: string): string =>
  name.replace(/^(blk\.\d+\.attn_out)\./, "$1put.").replace(/^blk\.\d+\.(ssm_dt|exp_probs_b)$/, "$&.bias");

export function renameTensors(tensors: Map<string, TensorLocation>): void {
  for (const tensor of [...tensors.values()]) {
    const name = usualName(tensor.name);
    if (tensors.has(name)) continue;
    tensors.delete(tensor.name);
    tensors.set(name, { ...tensor, name });
  }
}
