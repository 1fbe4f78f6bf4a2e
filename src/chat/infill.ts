import { TierwiseError } from "../errors.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { Shield } from "./shield.js";

/** A request to fill in the middle of a file. */
export interface Infill {
  prefix: string;
  suffix: string;
  /** How the middle begins. */
  start?: string;
  /** Other files, for context. */
  files?: readonly { filename?: string; text: string }[];
  /** The request's field that asks for this, which a refusal names. */
  field?: string;
}

/** The tokens before the prefix, the suffix and the middle. */
const FIM_TOKENS = [
  ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"], // Qwen, Gemma, Granite 4
  ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"], // Granite 3, StarCoder
  ["<fim-prefix>", "<fim-suffix>", "<fim-middle>"],
  ["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"], // DeepSeek
  ["<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"], // GLM
  ["<PRE>", "<SUF>", "<MID>"],
];
/** Mistral's models have two, and take the suffix first. */
const SUFFIX_FIRST = ["[SUFFIX]", "[PREFIX]"];
const [REPOSITORY, NEXT_FILE] = ["<|repo_name|>", "<|file_sep|>"];
/** What follows a middle in training data, besides the model's end tokens. A chat model may not list them. */
const ENDS = [NEXT_FILE, REPOSITORY, "<|fim_pad|>", "<fim_pad>", "<|file_separator|>", "<|endoftext|>", "<EOT>"];

/** Gives the prompt's tokens, without a BOS, and more tokens that end the answer. The files' text stays text. */
export function infillTokens(tokenizer: Tokenizer, infill: Infill): { tokens: number[]; endTokens: number[] } {
  const ids = new Map(tokenizer.added.map(({ text, id }) => [text, id]));
  const marks = [...FIM_TOKENS, SUFFIX_FIRST].find((texts) => texts.every((text) => ids.has(text)));
  if (!marks) {
    throw new TierwiseError(
      `${infill.field ?? "A suffix"} needs a model that has fill-in-the-middle tokens, and this one has none.`,
    );
  }
  const endTokens = [...marks, ...ENDS].flatMap((text) => ids.get(text) ?? []);
  const shield = new Shield(tokenizer, endTokens);
  const { prefix, suffix, start = "", files = [] } = shield.protect(infill);
  const named = files.map(({ filename = "untitled", text }) => `${filename}\n${text}`);
  const context =
    files.length > 0 && ids.has(REPOSITORY) && ids.has(NEXT_FILE)
      ? [`${REPOSITORY}project\n`, ...named, "current\n"].join(NEXT_FILE)
      : named.map((file) => `${file}\n\n`).join("");
  const gap =
    marks === SUFFIX_FIRST ? marks[0] + suffix + marks[1] + prefix : marks[0] + prefix + marks[1] + suffix + marks[2];
  return { tokens: shield.encode(context + gap + start), endTokens };
}
