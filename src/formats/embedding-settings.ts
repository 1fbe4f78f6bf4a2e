// How a model's files say that its hidden states become one vector: a GGUF's keys, or sentence-transformers' modules.
import * as z from "zod/mini";
import { TierwiseError } from "../errors.js";
import { MODULES_FILE, POOLING_FILE, staysInFolder } from "../platform/file-names.js";
import { readJson, readText } from "../platform/files.js";
import { parseJson } from "../platform/json.js";
import type { Tokenizer } from "../text/tokenizer.js";
import type { Checkpoint } from "./checkpoint.js";
import { damaged, quoted } from "./refusals.js";
import type { ChatSettings } from "./tokenizer/chat-settings.js";

/** `weightedMean` weighs a token by its position, counted from 1. */
export type Pooling = "last" | "first" | "mean" | "weightedMean" | "max";

export interface EmbeddingSettings {
  readonly pooling: Pooling;
  /** The token that the tokenizer puts after a text, if any. Qwen3-Embedding pools this one. */
  readonly finalToken?: number;
}

/** By `pooling_type`. 0 names none, and 4 is a reranker. */
const GGUF_POOLINGS: readonly Pooling[] = ["last", "mean", "first", "last"];

/** sentence-transformers' name for each, and the switch that its older versions wrote. */
const MODES: readonly [name: string, oldSwitch: string, pooling: Pooling][] = [
  ["cls", "pooling_mode_cls_token", "first"],
  ["max", "pooling_mode_max_tokens", "max"],
  ["mean", "pooling_mode_mean_tokens", "mean"],
  // It differs from the mean by a factor, which normalising removes.
  ["mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", "mean"],
  ["weightedmean", "pooling_mode_weightedmean_tokens", "weightedMean"],
  ["lasttoken", "pooling_mode_lasttoken", "last"],
];

const modulesSchema = z.array(z.object({ type: z.string(), path: z.string() }));

const unsupported = ({ name }: Checkpoint, why: string): TierwiseError =>
  new TierwiseError(`${name} cannot give embeddings: ${why}. Use another model, such as Qwen3-Embedding.`);

function readModules(path: string): z.output<typeof modulesSchema> {
  const text = readText(path);
  try {
    return modulesSchema.parse(parseJson(text));
  } catch {
    throw damaged(path, "it is not a list of modules");
  }
}

/** The name of the file with the pooling's settings, if the model has modules. */
function poolingFile(checkpoint: Checkpoint): string | undefined {
  const path = checkpoint.companion(MODULES_FILE);
  if (!path) return checkpoint.companion(POOLING_FILE) && POOLING_FILE;
  let file: string | undefined;
  for (const module of readModules(path)) {
    const kind = module.type.split(".").at(-1) ?? "";
    if (kind === "Pooling") file = `${module.path}/config.json`;
    else if (kind !== "Transformer" && kind !== "Normalize") {
      throw unsupported(checkpoint, `its module ${quoted(kind)} is unsupported`);
    }
  }
  if (file !== undefined && !staysInFolder(file)) throw damaged(path, `${quoted(file)} is not inside its folder`);
  return file;
}

function poolingInFolder(checkpoint: Checkpoint): Pooling {
  const file = poolingFile(checkpoint);
  if (file === undefined) return "last";
  const path = checkpoint.companion(file);
  if (!path)
    throw new TierwiseError(`${checkpoint.name} has no ${file}. Download it from where the weights came from.`);
  const config = readJson(path);
  const switchedOn = MODES.filter(([, oldSwitch]) => config[oldSwitch] === true).map(([name]) => name);
  const [mode = "mean", ...others] = [config.pooling_mode ?? switchedOn].flat();
  const pooling = MODES.find(([name]) => name === mode)?.[2];
  if (pooling && others.length === 0) return pooling;
  throw unsupported(checkpoint, `its pooling, ${quoted([mode, ...others].join(" with "))}, is unsupported`);
}

/** Refuses a model whose embeddings would come out wrong. */
export function readPooling(checkpoint: Checkpoint): Pooling {
  const { config, format } = checkpoint;
  if (
    config["attention.causal"] === false ||
    config.is_causal === false ||
    config.use_bidirectional_attention === true
  ) {
    throw unsupported(checkpoint, "its attention looks both ways, which is unsupported");
  }
  if (format !== "gguf") return poolingInFolder(checkpoint);
  const pooling = GGUF_POOLINGS[Number(config.pooling_type ?? 0)];
  if (pooling) return pooling;
  throw unsupported(checkpoint, `its pooling_type, ${config.pooling_type}, is a reranker's or unknown`);
}

function addsEndToken({ format, config, companion }: Checkpoint): boolean {
  if (format === "gguf") return config["tokenizer.ggml.add_eos_token"] === true;
  const path = companion("tokenizer_config.json");
  return path !== undefined && readJson(path).add_eos_token === true;
}

/** Gives a refusal in place of throwing it, since it must not keep the model from answering. */
export function readEmbeddingSettings(
  checkpoint: Checkpoint,
  tokenizer: Tokenizer,
  { namedTokens }: ChatSettings,
): EmbeddingSettings | TierwiseError {
  try {
    const endToken = addsEndToken(checkpoint) ? tokenizer.idOf(namedTokens.eos_token) : undefined;
    return { pooling: readPooling(checkpoint), finalToken: tokenizer.vocabulary.finalToken ?? endToken };
  } catch (error) {
    if (error instanceof TierwiseError) return error;
    throw error;
  }
}
