// Which of a repository's files make up the model that a name means.
import { posix } from "node:path";
import { TierwiseError } from "../../errors.js";
import { adviceToJoinAny } from "../cut-files.js";
import {
  baseName,
  ggufModelNames,
  ggufNames,
  ggufStem,
  MODULES_FILE,
  POOLING_FILE,
  SAFETENSORS_INDEX,
  safetensorsNames,
  sideFileKind,
} from "../file-names.js";
import { isRecord } from "../json.js";
import { formatHubName, type HubName } from "./name.js";

const DEFAULT_QUANT = "Q4_K_M";
const QUANT_LABEL = /(?<=^|[-._/])(UD-)?([IT]?Q\d\w*|BF16|FP?16|FP?32|MXFP4\w*)(?=$|[-./])/gi;
const SETTINGS = [
  "config.json",
  "generation_config.json",
  "preprocessor_config.json",
  "tokenizer_config.json",
  "special_tokens_map.json",
  "added_tokens.json",
  "chat_template.jinja",
  "chat_template.json",
  MODULES_FILE,
  POOLING_FILE,
];
/** The later forms are of use only where there is no `tokenizer.json`. */
export const VOCABULARIES = ["tokenizer.json", "tokenizer.model", "tiktoken.model", "vocab.json", "merges.txt"];

/** The quantisation in a GGUF's name, such as `UD-Q4_K_XL`. */
export const labelOf = (name: string): string | undefined => ggufStem(name).match(QUANT_LABEL)?.at(-1);

/** The models that `quant` names to the letter: by their label, their folder, or any of their files. */
export function modelsCalled(models: readonly string[], quant: string): string[] {
  const wanted = (ggufNames([quant])[0] ?? quant).toLowerCase();
  const calledBy = (nameOf: (model: string) => string | undefined): string[] =>
    models.filter((model: string): boolean => nameOf(model)?.toLowerCase() === wanted);
  return [String, baseName, labelOf, posix.dirname].map(calledBy).find((found) => found.length > 0) ?? [];
}

/** The same, or else what is meant by leaving out `quant`, or the `UD-` of Unsloth's labels. */
export function modelsMeant(models: readonly string[], quant: string | undefined): string[] {
  if (quant === undefined && models.length === 1) return [...models];
  const exact = modelsCalled(models, quant ?? DEFAULT_QUANT);
  return exact.length > 0 ? exact : modelsCalled(models, `UD-${quant ?? DEFAULT_QUANT}`);
}

/** The model, if there is just one. One stem under two names is one model, offered both whole and split. */
export const onlyOne = (models: readonly string[]): string | undefined =>
  new Set(models.map(ggufStem)).size === 1 ? models.at(-1) : undefined;

/** The shortest `:QUANT` that picks `model` among `models`. */
export function quantFor(model: string, models: readonly string[]): string {
  const label = labelOf(model);
  return label !== undefined && onlyOne(modelsCalled(models, label)) === model ? label : model;
}

/** Pieces that must be joined are never downloaded, since the whole would take their room again. */
function piecesOnly(repo: string, quant: string, files: readonly string[]): TierwiseError | undefined {
  const advice = adviceToJoinAny(files.filter((file: string) => file.toLowerCase().includes(quant.toLowerCase())));
  if (advice === undefined) return undefined;
  return new TierwiseError(`Choose another quantisation of ${repo}, or download this one yourself. ${advice}`);
}

/** Says why `name` picks no single GGUF among a repository's files. */
export function unclearChoice(name: HubName, files: readonly string[]): TierwiseError {
  const { quant } = name;
  const repo = formatHubName({ ...name, quant: undefined });
  const models = ggufModelNames(files);
  const [side] = modelsCalled(ggufNames(files).filter(sideFileKind), quant ?? "");
  const aside = side ? ` (${side} is only ${sideFileKind(side)?.title})` : "";
  const pieces = modelsMeant(models, quant).length === 0 && piecesOnly(repo, quant ?? DEFAULT_QUANT, files);
  if (pieces) return pieces;
  if (models.length === 0) {
    return new TierwiseError(
      quant === undefined
        ? `${repo} holds neither a GGUF model nor safetensors with a config.json. Choose another repository.`
        : `${repo} holds no GGUF model${aside}, so :${quant} does not apply. Leave it out, or name a GGUF repository.`,
    );
  }
  const found = modelsMeant(models, quant);
  const choices = new Set((found.length > 0 ? found : models).map((model) => quantFor(model, models)));
  return new TierwiseError(
    `${repo} has ${found.length > 0 ? "more than one" : "no"} ${quant ?? DEFAULT_QUANT} model${aside}. ` +
      `Write ${repo}:CHOICE with one of: ${[...choices].join(", ")}.`,
  );
}

export const hasSafetensorsModel = (names: readonly string[]): boolean =>
  names.includes("config.json") && (names.includes(SAFETENSORS_INDEX) || safetensorsNames(names).length > 0);

/** The settings, tokenizer and template that go with safetensors. */
export const chooseCompanions = (names: readonly string[]): string[] =>
  [...SETTINGS, ...(names.includes(VOCABULARIES[0]) ? [VOCABULARIES[0]] : VOCABULARIES)].filter(
    (name: string): boolean => names.includes(name),
  );

/** All the files of a model in safetensors. `index` is the content of its index, if it has one. */
export function safetensorsFiles(names: readonly string[], index: Record<string, unknown> | undefined): string[] {
  const shardOf = index?.weight_map;
  const shards = isRecord(shardOf) ? new Set(Object.values(shardOf).map(String)) : safetensorsNames(names);
  return [...chooseCompanions(names), ...(index ? [SAFETENSORS_INDEX] : []), ...shards];
}
