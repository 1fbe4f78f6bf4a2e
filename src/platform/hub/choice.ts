import { TierwiseError } from "../../errors.js";
import { ggufModelNames, ggufStem, partNames, SAFETENSORS_INDEX, safetensorsNames } from "../file-names.js";

const DEFAULT_QUANT = "Q4_K_M";
const QUANT_LABEL = /(?<=^|[-._/])(UD-)?([IT]?Q\d\w*|BF16|FP?16|FP?32|MXFP4\w*)(?=$|[-./])/gi;
const COMPANIONS = [
  "config.json",
  "generation_config.json",
  "tokenizer.json",
  "tokenizer_config.json",
  "special_tokens_map.json",
  "added_tokens.json",
  "chat_template.jinja",
  "chat_template.json",
];
/** Older forms of the vocabulary, of use only where there is no `tokenizer.json`. */
const OLDER_VOCABULARIES = ["tokenizer.model", "tiktoken.model", "vocab.json", "merges.txt"];

const labelOf = (name: string): string => ggufStem(name).match(QUANT_LABEL)?.at(-1) ?? name;

function modelsCalled(models: readonly string[], quant: string): string[] {
  const called = (wanted: string): string[] =>
    models.filter((name: string): boolean =>
      [name, labelOf(name)].some((known: string): boolean => known.toLowerCase() === wanted.toLowerCase()),
    );
  const exact = called(quant);
  return exact.length > 0 ? exact : called(`UD-${quant}`);
}

/** The parts of the GGUF that `quant` means. It is a label such as `Q8_0`, or a file's name. */
export function chooseGguf(repo: string, names: readonly string[], quant: string | undefined): string[] {
  const models = ggufModelNames(names);
  if (models.length === 0) {
    throw new TierwiseError(
      quant === undefined
        ? `hf:${repo} holds neither a GGUF model nor safetensors with a config.json. Choose another repository.`
        : `hf:${repo} holds no GGUF model, so :${quant} does not apply. Leave it out, or name a GGUF repository.`,
    );
  }
  const found = quant === undefined && models.length === 1 ? models : modelsCalled(models, quant ?? DEFAULT_QUANT);
  // One stem under two names is one model, offered both whole and split.
  if (new Set(found.map(ggufStem)).size === 1) return partNames(found[found.length - 1]);
  const choices = found.length > 0 ? found : [...new Set(models.map(labelOf))];
  throw new TierwiseError(
    `hf:${repo} has ${found.length > 0 ? "more than one" : "no"} ${quant ?? DEFAULT_QUANT} model. ` +
      `Write hf:${repo}:CHOICE with one of: ${choices.join(", ")}.`,
  );
}

export const hasSafetensorsModel = (names: readonly string[]): boolean =>
  names.includes("config.json") && (names.includes(SAFETENSORS_INDEX) || safetensorsNames(names).length > 0);

/** The settings, tokenizer and template that go with safetensors. */
export const chooseCompanions = (names: readonly string[]): string[] =>
  [...COMPANIONS, ...(names.includes("tokenizer.json") ? [] : OLDER_VOCABULARIES)].filter((name: string): boolean =>
    names.includes(name),
  );
