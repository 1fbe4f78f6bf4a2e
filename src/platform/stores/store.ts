// What the stores of models have in common. Nothing in this folder writes to one, or uses the network.
import { basename, join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { ggufModelNames, partNames, SAFETENSORS_INDEX } from "../file-names.js";
import { readJson } from "../files.js";
import { filesUnder, namesIn } from "../folders.js";
import { hasSafetensorsModel, safetensorsFiles } from "../hub/choice.js";

export type Notice = (message: string) => void;
/** For a second look at the stores, whose faults the first has reported, or a look that only adds a hint. */
export const silently: Notice = (): void => {};

export const SOURCE_TITLES = {
  tierwise: "tierwise",
  huggingface: "the Hugging Face cache",
  lmstudio: "LM Studio",
  ollama: "Ollama",
} as const;
export type Source = keyof typeof SOURCE_TITLES;

export interface ModelPath {
  /** A GGUF's first part, or a folder. */
  readonly path: string;
  /** A short name for the loaded model, where its path has none. */
  readonly title?: string;
}

/** A model that is on this machine. */
export interface StoredModel extends ModelPath {
  /** What the user writes to get it. */
  readonly name: string;
  readonly bytes: number;
  /** Whose store holds it. */
  readonly source: Source;
}

/** Each model's files and their sizes, by its entry: a GGUF's first part, or "" for the safetensors. */
export type Models = ReadonlyMap<string, Readonly<Record<string, number>>>;

/** A folder with some of the files of one revision of a hub's repository. */
export interface Checkout {
  readonly source: Exclude<Source, "ollama">;
  readonly repo: string;
  readonly folder: string;
  /** The branches and tags that it is known to be, `main` first. */
  readonly refs: readonly string[];
  readonly commit?: string;
  /** Those whose files are all there. */
  readonly models: Models;
}

/** One damaged or locked entry of a store must not hide the others. */
export function skippingFaults<T>(notice: Notice, find: () => T[]): T[] {
  try {
    return find();
  } catch (error) {
    if (!(error instanceof TierwiseError)) throw error;
    notice(error.message);
    return [];
  }
}

/** The hub ignores case in a repository's name. Without `wanted`, any will do. */
export const isRepo = (repo: string, wanted: string | undefined): boolean =>
  wanted === undefined || repo.toLowerCase() === wanted.toLowerCase();

/** Every `owner/name` two levels under `root`. */
export const repoFolders = (root: string, notice: Notice): string[] =>
  skippingFaults(notice, () => namesIn(root)).flatMap((owner: string): string[] =>
    skippingFaults(notice, () => namesIn(join(root, owner)).map((name: string): string => `${owner}/${name}`)),
  );

/** The models of which a folder has every part. */
export function modelsIn(folder: string): Models {
  const sizes = filesUnder(folder);
  const names = [...sizes.keys()];
  const wanted = ggufModelNames(names).map((entry: string): [string, string[]] => [entry, partNames(entry)]);
  if (hasSafetensorsModel(names)) {
    const index = sizes.has(SAFETENSORS_INDEX) ? readJson(join(folder, SAFETENSORS_INDEX)) : undefined;
    wanted.unshift(["", safetensorsFiles(names, index)]);
  }
  return new Map(
    wanted
      .filter(([, files]) => files.every((name) => sizes.has(name)))
      .map(([entry, files]) => [entry, Object.fromEntries(files.map((name) => [name, sizes.get(name) ?? 0]))]),
  );
}

/** A GGUF goes by its file's name, and safetensors by their repository's. */
export const titleOf = (repo: string, entry: string): string | undefined => (entry === "" ? basename(repo) : undefined);
