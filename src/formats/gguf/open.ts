import { existsSync } from "node:fs";
import { basename } from "node:path";
import { TierwiseError } from "../../errors.js";
import { ggufStem, partNames } from "../../platform/file-names.js";
import type { Checkpoint, OpenOptions, TensorLocation } from "../checkpoint.js";
import { fingerprintOf } from "../fingerprint.js";
import { damaged, missingPart } from "../refusals.js";
import { addTensors, byName, isCount } from "../tensor-table.js";
import { type GgufFile, readGgufFile } from "./file.js";
import { readList } from "./metadata.js";
import { renameTensors, restateSettings } from "./ollama.js";
import { joinFactors } from "./scales.js";

const NOT_MODELS = new Map<unknown, string>([
  ["clip", "a vision projector (mmproj)"],
  ["mmproj", "a vision projector (mmproj)"],
  ["adapter", "a LoRA adapter"],
  ["imatrix", "an importance matrix"],
]);

/** What a GGUF is, when it only goes with a model. */
export const accessoryKind = ({ values }: GgufFile): string | undefined =>
  NOT_MODELS.get(values.get("general.type")) ?? NOT_MODELS.get(values.get("general.architecture"));

/** Links are not followed: in a hub's cache the parts are side by side only as links. */
function partPaths(path: string, given: GgufFile): string[] {
  const count = given.values.get("split.count") ?? 1;
  if (!isCount(count)) throw damaged(path, "split.count is not a count");
  if (count <= 1) return [path];
  const paths = partNames(path);
  if (paths.length !== count || !paths.includes(path)) {
    throw new TierwiseError(
      `${path} is one of ${count} parts, but its name does not lead to the others. ` +
        `Give the parts their names back, which end like -00001-of-${String(count).padStart(5, "0")}.gguf.`,
    );
  }
  const missing = paths.find((part: string): boolean => !existsSync(part));
  if (missing) throw missingPart(missing);
  return paths;
}

function joinParts(paths: readonly string[], parts: readonly GgufFile[]): Map<string, TensorLocation> {
  const tensors = new Map<string, TensorLocation>();
  for (const [index, { values, tensors: own }] of parts.entries()) {
    if (parts.length > 1 && (values.get("split.no") !== index || values.get("split.count") !== parts.length)) {
      throw damaged(paths[index], `its header does not say that it is part ${index + 1} of ${parts.length}`);
    }
    addTensors(tensors, own);
  }
  const expected = parts[0].values.get("split.tensors.count");
  if (parts.length > 1 && isCount(expected) && expected !== tensors.size) {
    throw damaged(paths[0], `its parts hold ${tensors.size} tensors, not ${expected}, so they do not belong together`);
  }
  return tensors;
}

function statedSettings(path: string, { values }: GgufFile): Pick<Checkpoint, "architecture" | "config"> {
  const architecture = values.get("general.architecture");
  if (typeof architecture !== "string") throw damaged(path, "it has no general.architecture");
  const prefix = `${architecture}.`;
  const config = new Map<string, unknown>();
  for (const [key, value] of values) {
    if (!key.startsWith("split.")) config.set(key.startsWith(prefix) ? key.slice(prefix.length) : key, value);
  }
  return { architecture, config: Object.fromEntries(config) };
}

type Settings = Pick<Checkpoint, "architecture" | "config" | "listLength" | "readList">;

/** The part of a checkpoint that comes from the metadata of the file at `path`. */
export function ggufSettings(path: string, file: GgufFile): Settings {
  return {
    ...restateSettings(statedSettings(path, file)),
    listLength: (key: string): number => file.lists.get(key)?.length ?? 0,
    readList(key: string): string[] | number[] | undefined {
      const list = file.lists.get(key);
      return list && readList(path, list);
    },
  };
}

/** Opens a GGUF, given any of its parts. */
export function openGguf(anyPart: string, { headersOnly }: OpenOptions = {}): Checkpoint {
  const read = (part: string): GgufFile => readGgufFile(part, headersOnly?.(part));
  const given = read(anyPart);
  const paths = partPaths(anyPart, given);
  const parts = paths.map((part: string): GgufFile => (part === anyPart ? given : read(part)));
  const tensors = joinParts(paths, parts);
  const [path] = paths;
  const [first] = parts;

  const accessory = accessoryKind(first);
  if (accessory) throw new TierwiseError(`${path} is ${accessory}, not a language model. Give the model's own GGUF.`);
  const { config } = statedSettings(path, first);
  const fingerprint = headersOnly ? "" : fingerprintOf(config, [...tensors.values()].sort(byName));
  renameTensors(tensors);
  joinFactors(tensors);

  return {
    format: "gguf",
    path,
    name: ggufStem(basename(path)),
    ...ggufSettings(path, first),
    tensors,
    fingerprint,
    // A GGUF is whole in itself, and the files beside it may belong to any model.
    companion: (): undefined => undefined,
  };
}
