import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { TierwiseError } from "../errors.js";
import { explainFileError } from "../platform/file-errors.js";
import { ggufModelNames, SAFETENSORS_INDEX, safetensorsNames } from "../platform/file-names.js";
import type { Checkpoint } from "./checkpoint.js";
import { readGgufFile } from "./gguf/file.js";
import { accessoryKind, openGguf } from "./gguf/open.js";
import { isPack, openPack } from "./packed/pack.js";
import { openWaste, WASTE_MANIFEST, WASTE_TRUNK } from "./packed/waste.js";
import { missingPart } from "./refusals.js";
import { openSafetensors } from "./safetensors/open.js";

function onlyGguf(folder: string, names: readonly string[]): string {
  const candidates = ggufModelNames(names);
  const isModel = (name: string): boolean => !names.includes(name) || !accessoryKind(readGgufFile(join(folder, name)));
  // A projector may have any name, so only its header settles a choice.
  const models = candidates.length > 1 ? candidates.filter(isModel) : candidates;
  if (models.length > 1) {
    throw new TierwiseError(`${folder} holds several models. Name one of them: ${models.join(", ")}.`);
  }
  if (models.length === 0) {
    const projector = names.find((name: string): boolean => /mmproj/i.test(name));
    throw new TierwiseError(
      `${folder} holds no model${projector ? ` (${projector} is only a vision projector)` : ""}. ` +
        "Give a .gguf file, a .waste folder, or a folder with config.json and .safetensors files.",
    );
  }
  const path = join(folder, models[0]);
  if (!existsSync(path)) throw missingPart(path);
  return path;
}

function openFolder(folder: string): Checkpoint {
  const names = readdirSync(folder);
  if (isPack(names)) return openPack(folder);
  const hasSafetensors = names.includes(SAFETENSORS_INDEX) || safetensorsNames(names).length > 0;
  if (hasSafetensors) return openSafetensors(folder, names);
  // Either file is enough, so that the lack of the other is named. Other programs leave manifests beside GGUFs.
  const hasWaste =
    names.includes(WASTE_TRUNK) || (names.includes(WASTE_MANIFEST) && ggufModelNames(names).length === 0);
  return hasWaste ? openWaste(folder) : openGguf(onlyGguf(folder, names));
}

/** Reads and checks the headers of a GGUF (any part of it), a folder of safetensors (or any of them), or a container. */
export function openCheckpoint(path: string): Checkpoint {
  const absolute = resolve(path);
  try {
    const stats = statSync(absolute);
    if (stats.isDirectory()) return openFolder(absolute);
    if (!stats.isFile()) throw new TierwiseError(`${path} is not a regular file. Give a model that is on a disk.`);
    return /\.safetensors(\.index\.json)?$/.test(absolute) ? openFolder(dirname(absolute)) : openGguf(absolute);
  } catch (error) {
    throw explainFileError(error, "read", path);
  }
}
