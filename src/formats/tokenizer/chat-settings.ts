import { readJson, readText } from "../../platform/files.js";
import type { Tokenizer } from "../../text/tokenizer.js";
import type { Checkpoint } from "../checkpoint.js";

/** Only what the model's makers chose is present. */
export interface SamplingDefaults {
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  repetitionPenalty?: number;
  presencePenalty?: number;
  frequencyPenalty?: number;
}

export interface ChatSettings {
  readonly template: string | undefined;
  /** Tells releases apart that have one vocabulary and no template. */
  readonly architecture?: string;
  /** Some models have a second template, named `tool_use`, for conversations with tools. */
  readonly toolTemplate?: string;
  /** `bos_token`, `eos_token` and their kin, as templates name them. */
  readonly namedTokens: Readonly<Record<string, string>>;
  /** The BOS, if raw text should begin with one. A template writes its own. */
  readonly startToken: number | undefined;
  readonly endTokens: number[];
  readonly sampling: SamplingDefaults;
}

type Settings = Readonly<Record<string, unknown>>;

/** What either format says, unchecked. */
interface Declared {
  template: unknown;
  toolTemplate: unknown;
  tokenId(name: "bos" | "eos" | "pad" | "unk"): unknown;
  addsBos: unknown;
  endTokens: unknown[];
  sampling(key: { json: string; gguf: string }): unknown;
}

const isPositive = (value: number): boolean => value > 0;
const isShare = (value: number): boolean => value >= 0 && value <= 1;

const SAMPLING_KEYS = [
  { name: "temperature", json: "temperature", gguf: "temp", isValid: (value: number) => value >= 0 },
  { name: "topK", json: "top_k", gguf: "top_k", isValid: (value: number) => Number.isInteger(value) && value >= 0 },
  { name: "topP", json: "top_p", gguf: "top_p", isValid: (value: number) => isPositive(value) && isShare(value) },
  { name: "minP", json: "min_p", gguf: "min_p", isValid: isShare },
  { name: "repetitionPenalty", json: "repetition_penalty", gguf: "penalty_repeat", isValid: isPositive },
  { name: "presencePenalty", json: "presence_penalty", gguf: "penalty_present", isValid: Number.isFinite },
  { name: "frequencyPenalty", json: "frequency_penalty", gguf: "penalty_freq", isValid: Number.isFinite },
] as const;

/** A GGUF has room for few end tokens, and converters drop the rest, so these are also known by name. */
const END_MARKERS = [
  "<|im_end|>",
  "<|endoftext|>",
  "<|end_of_text|>",
  "<|eot_id|>",
  "<|eom_id|>",
  "<|return|>",
  "<|call|>",
  "<|end_of_msg|>",
  "<end_of_turn>",
  "[EOS]",
];

function endMarkers(tokenizer: Tokenizer): number[] {
  const has = (text: string): boolean => tokenizer.idOf(text) !== undefined;
  const markers = [...END_MARKERS];
  // In gpt-oss this ends the reasoning, and the answer follows.
  if (!has("<|channel|>")) markers.push("<|end|>");
  // GLM and Flint end their turn by opening the next one.
  if (has("<|observation|>")) markers.push("<|user|>", "<|observation|>", "<|developer|>");
  const idsOf = (texts: string[]): number[] => texts.flatMap((text) => tokenizer.idOf(text) ?? []);
  // Gemma 4 ends its calls by opening their result. GGUFs do not mark that as a control token.
  return [...idsOf(markers).filter((id) => tokenizer.isControl(id)), ...idsOf(["<turn|>", "<|tool_response>"])];
}

const asSettings = (value: unknown): Settings => (typeof value === "object" && value ? (value as Settings) : {});

function declaredInGguf({ config, readList }: Checkpoint): Declared {
  const spelled = { bos: "bos", eos: "eos", pad: "padding", unk: "unknown" };
  return {
    template: config["tokenizer.chat_template"],
    toolTemplate: config["tokenizer.chat_template.tool_use"],
    tokenId: (name) => config[`tokenizer.ggml.${spelled[name]}_token_id`],
    addsBos: config["tokenizer.ggml.add_bos_token"],
    endTokens: [
      config["tokenizer.ggml.eot_token_id"],
      config["tokenizer.ggml.eom_token_id"],
      ...(readList("tokenizer.ggml.eos_token_ids") ?? []),
    ],
    sampling: ({ gguf }) => {
      const value = config[`general.sampling.${gguf}`];
      // 0.6 is stored as a float32, and reads back as 0.60000002.
      return typeof value === "number" ? Number(value.toPrecision(7)) : undefined;
    },
  };
}

function declaredInFolder(checkpoint: Checkpoint, tokenizer?: Tokenizer): Declared {
  const read = (name: string): Settings => {
    const path = checkpoint.companion(name);
    return asSettings(path && readJson(path));
  };
  const tokenizerConfig = { ...read("special_tokens_map.json"), ...read("tokenizer_config.json") };
  const generation = read("generation_config.json");
  // `text_config` hides the outer settings in the checkpoint's configuration, and either may name an end token.
  const configs = [generation, checkpoint.config, read("config.json"), asSettings(checkpoint.config._outer)];
  const templatePath = checkpoint.companion("chat_template.jinja");
  const templates = templatePath
    ? readText(templatePath)
    : (tokenizerConfig.chat_template ?? read("chat_template.json").chat_template);
  const list = Array.isArray(templates) ? templates.map(asSettings) : [{ template: templates }];
  const named = (name: string): Settings | undefined => list.find((entry) => entry.name === name);
  return {
    template: (named("default") ?? list[0])?.template,
    toolTemplate: named("tool_use")?.template,
    tokenId: (name) => {
      const token = tokenizerConfig[`${name}_token`];
      const text = asSettings(token).content ?? token;
      if (typeof text === "string") return tokenizer?.idOf(text);
      return configs.flatMap((config) => config[`${name}_token_id`] ?? [])[0];
    },
    addsBos: tokenizerConfig.add_bos_token,
    endTokens: configs.flatMap((config) => config.eos_token_id),
    sampling: ({ json }) => (json === "temperature" && generation.do_sample === false ? 0 : generation[json]),
  };
}

const isTokenId = (value: unknown): value is number => Number.isInteger(value) && (value as number) >= 0;

/** The chat template alone, which needs no tokenizer. */
export function readTemplate(checkpoint: Checkpoint): string | undefined {
  const { template } = checkpoint.format === "gguf" ? declaredInGguf(checkpoint) : declaredInFolder(checkpoint);
  return typeof template === "string" ? template : undefined;
}

export function readChatSettings(checkpoint: Checkpoint, tokenizer: Tokenizer): ChatSettings {
  const declared = checkpoint.format === "gguf" ? declaredInGguf(checkpoint) : declaredInFolder(checkpoint, tokenizer);

  const namedTokens: Record<string, string> = {};
  for (const name of ["bos", "eos", "pad", "unk"] as const) {
    const id = declared.tokenId(name);
    namedTokens[`${name}_token`] = isTokenId(id) ? Buffer.from(tokenizer.bytesOf(id)).toString() : "";
  }
  const sampling: SamplingDefaults = {};
  for (const key of SAMPLING_KEYS) {
    const value = declared.sampling(key);
    if (typeof value === "number" && Number.isFinite(value) && key.isValid(value)) sampling[key.name] = value;
  }
  const addsBos = declared.addsBos ?? tokenizer.startToken !== undefined;
  const bos = [tokenizer.startToken, declared.tokenId("bos")].filter(isTokenId).find((id) => id < tokenizer.size);
  const sourceOf = (template: unknown): string | undefined =>
    (typeof template === "string" && template.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n")) || undefined;
  return {
    template: sourceOf(declared.template),
    toolTemplate: sourceOf(declared.toolTemplate),
    architecture: checkpoint.architecture,
    namedTokens,
    startToken: addsBos ? bos : undefined,
    endTokens: [
      ...new Set([declared.tokenId("eos"), ...declared.endTokens, ...endMarkers(tokenizer)].filter(isTokenId)),
    ],
    sampling,
  };
}
