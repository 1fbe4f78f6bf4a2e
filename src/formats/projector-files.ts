// Vision projectors: the GGUF side files that hold a model's vision tower.
import { statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { TierwiseError } from "../errors.js";
import { explainFileError } from "../platform/file-errors.js";
import { ggufNames, partNames, sideFileKind, VISION_PROJECTOR } from "../platform/file-names.js";
import { ollamaProjectors } from "../platform/stores/ollama.js";
import type { Checkpoint } from "./checkpoint.js";
import { readGgufFile } from "./gguf/file.js";
import { ggufSettings } from "./gguf/open.js";
import { namesIn, sharedLength } from "./head-files.js";
import { addTensors } from "./tensor-table.js";

export function openProjector(path: string): Checkpoint {
  try {
    if (!statSync(path).isFile()) throw new TierwiseError(`${path} is not a regular file. Give an mmproj-*.gguf.`);
    const file = readGgufFile(path);
    const tensors = new Map();
    addTensors(tensors, file.tensors);
    const companion = (): undefined => undefined;
    return {
      format: "gguf",
      path,
      name: basename(path),
      ...ggufSettings(path, file),
      tensors,
      fingerprint: "",
      companion,
    };
  } catch (error) {
    throw explainFileError(error, "read", path);
  }
}

/**
 * The projectors beside a GGUF, in a packed model's folder, or in a model's Ollama manifest. Those whose names are most
 * like the model's come first, and of such the smaller.
 */
export function projectorFilesOf({ path, format }: Checkpoint): string[] {
  if (format !== "gguf") return [];
  const stem = (name: string): string => name.toLowerCase().replace(/^mmproj[-_.]/, "");
  // A model in parts usually has a folder to itself.
  const parents = [dirname(path), ...(partNames(path).length > 1 ? [dirname(dirname(path))] : [])];
  const files = (/\.gguf$/i.test(path) ? parents : [path]).flatMap((folder: string) =>
    ggufNames(namesIn(folder))
      .filter((name: string): boolean => sideFileKind(name) === VISION_PROJECTOR)
      .map((name: string) => ({
        path: join(folder, name),
        likeness: sharedLength(stem(name), stem(basename(path))),
        bytes: statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0,
      })),
  );
  files.sort((a, b): number => b.likeness - a.likeness || a.bytes - b.bytes);
  return [...files.map((file): string => file.path), ...ollamaProjectors(path)];
}
