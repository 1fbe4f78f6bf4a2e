import { compilePattern } from "./patterns.js";
import type { Vocabulary } from "./tokenizer.js";

// The patterns are those of each family's own tokenizer, and the names are llama.cpp's `tokenizer.ggml.pre`.
const CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const LEAD = String.raw`[^\r\n\p{L}\p{N}]?`;
const SYMBOLS = String.raw` ?[^\s\p{L}\p{N}]+[\r\n]*`;
const SYMBOLS_AND_SLASHES = String.raw` ?[^\s\p{L}\p{N}]+[\r\n/]*`;
const SPACES = String.raw`\s*[\r\n]+|\s+(?!\S)|\s+`;
const DIGIT = String.raw`\p{N}`;
const THREE_DIGITS = String.raw`\p{N}{1,3}`;
const UPPER = String.raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`;
const LOWER = String.raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`;
const WORDS = String.raw`${CONTRACTION}|${LEAD}\p{L}+`;

export const GPT2_PATTERN = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

const casedWords = (upper: string, lower: string, suffix = `${CONTRACTION}?`): string =>
  `${LEAD}${upper}*${lower}+${suffix}|${LEAD}${upper}+${lower}*${suffix}`;
const withoutHan = (letters: string): string => letters.replace("]", String.raw`&&[^\p{Han}]]`);

const QWEN2 = `${WORDS}|${DIGIT}|${SYMBOLS}|${SPACES}`;
const QWEN35 = String.raw`${CONTRACTION}|${LEAD}[\p{L}\p{M}]+|${DIGIT}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|${SPACES}`;
const GPT4 = `${WORDS}|${THREE_DIGITS}|${SYMBOLS}|${SPACES}`;
const GPT4O = `${casedWords(UPPER, LOWER)}|${THREE_DIGITS}|${SYMBOLS_AND_SLASHES}|${SPACES}`;
const TEKKEN = `${casedWords(UPPER, LOWER, "")}|${DIGIT}|${SYMBOLS_AND_SLASHES}|${SPACES}`;
const KIMI = String.raw`\p{Han}+|${casedWords(withoutHan(UPPER), withoutHan(LOWER))}|${THREE_DIGITS}|${SYMBOLS}|${SPACES}`;
const SEED = String.raw`${WORDS}|${DIGIT}| ?[^\s\p{L}\p{N}\r\n]+|${SPACES}`;
const HAN_AND_KANA = String.raw`[\u4e00-\u9fa5\u3040-\u30ff]+`;
const FLINT = [THREE_DIGITS, HAN_AND_KANA, String.raw`${casedWords(UPPER, LOWER)}| ?[\p{P}\p{S}]+[\r\n]*|${SPACES}`];
const DEEPSEEK_V3 = [
  THREE_DIGITS,
  HAN_AND_KANA,
  String.raw`[!-/:-@\[-\x60{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|${SPACES}`,
];
const DEEPSEEK_CODER = [
  String.raw`[\r\n]`,
  String.raw`\s?\p{L}+`,
  String.raw`\s?\p{P}+`,
  String.raw`[\u0800-\u9fa5\uac00-\ud7ff]+`,
  DIGIT,
];
const FALCON = [String.raw`[\p{P}$+<=>^~|\x60]+`, GPT2_PATTERN, "[0-9]{3}"];
const UNNAMED = [String.raw`[\p{P}$+<=>^~|]+`, GPT2_PATTERN, String.raw`\p{N}+`, "[0-9]{3}"];

interface Family {
  names: string;
  patterns: string[];
  nfc?: true;
  wholeWords?: true;
  addsBos?: true;
}

const FAMILIES: Family[] = [
  { names: "gpt-2 phi-2 jais gigachat mellum exaone4 trillion granite-docling", patterns: [GPT2_PATTERN] },
  { names: "olmo mpt", patterns: [GPT2_PATTERN], nfc: true },
  { names: "smollm refact starcoder codeshell exaone minerva-7b mellum2", patterns: [DIGIT, GPT2_PATTERN] },
  { names: "command-r", patterns: [DIGIT, GPT2_PATTERN], nfc: true },
  { names: "qwen2 deepseek-r1-qwen megrez bailingmoe bailingmoe2 llada-moe", patterns: [QWEN2], nfc: true },
  { names: "stablelm2 hunyuan grok-2 solar-open", patterns: [QWEN2] },
  { names: "qwen35", patterns: [QWEN35], nfc: true },
  { names: "llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2", patterns: [GPT4], wholeWords: true, addsBos: true },
  { names: "glm4 glm5 chatglm-bpe", patterns: [GPT4], wholeWords: true },
  { names: "dbrx smaug-bpe", patterns: [GPT4] },
  { names: "gpt-4o llama4", patterns: [GPT4O], wholeWords: true },
  { names: "minimax-m2", patterns: [GPT4O], nfc: true },
  { names: "tekken pixtral", patterns: [TEKKEN], wholeWords: true, addsBos: true },
  { names: "kimi-k2", patterns: [KIMI], wholeWords: true },
  { names: "seed-coder", patterns: [SEED], nfc: true },
  { names: "deepseek-v3 hunyuan-dense joyai-llm", patterns: DEEPSEEK_V3 },
  { names: "flint", patterns: FLINT },
  { names: "deepseek-coder", patterns: DEEPSEEK_CODER },
  { names: "falcon", patterns: FALCON },
  { names: "default", patterns: UNNAMED },
];

type FamilyRules = Pick<Vocabulary, "normalizers" | "patterns" | "wholeWords"> & { addsBos: boolean };

/** How a family of byte-level tokenizers prepares text, for files that only name the family. */
export function familyRules(name: string): FamilyRules | undefined {
  const family = FAMILIES.find(({ names }) => names.split(" ").includes(name));
  return (
    family && {
      normalizers: family.nfc ? [{ type: "unicode", form: "NFC" }] : [],
      patterns: family.patterns.map(compilePattern),
      wholeWords: family.wholeWords ?? false,
      addsBos: family.addsBos ?? false,
    }
  );
}
