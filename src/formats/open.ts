import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { TierwiseError } from "../errors.js";
import { adviceToJoin, adviceToJoinAny } from "../platform/cut-files.js";
import { explainFileError } from "../platform/file-errors.js";
import { ggufModelNames, SAFETENSORS_INDEX, safetensorsNames, sideFileKind } from "../platform/file-names.js";
import type { Checkpoint, OpenOptions } from "./checkpoint.js";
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
    const advice = adviceToJoinAny(names);
    if (advice) throw new TierwiseError(advice);
    const side = names.find(sideFileKind);
    const aside = side ? ` (${side} is only ${sideFileKind(side)?.title})` : "";
    throw new TierwiseError(
      `${folder} holds no model${aside}. ` +
        "Give a .gguf file, a .waste folder, or a folder with config.json and .safetensors files.",
    );
  }
  const path = join(folder, models[0]);
  if (!existsSync(path)) throw missingPart(path);
  return path;
}

function openFolder(folder: string, options: OpenOptions): Checkpoint {
  const names = readdirSync(folder);
  if (isPack(names)) return openPack(folder);
  const hasSafetensors = names.includes(SAFETENSORS_INDEX) || safetensorsNames(names).length > 0;
  if (hasSafetensors) return openSafetensors(folder, names, options);
  // Either file is enough, so that the lack of the other is named. Other programs leave manifests beside GGUFs.
  const hasWaste =
    names.includes(WASTE_TRUNK) || (names.includes(WASTE_MANIFEST) && ggufModelNames(names).length === 0);
  return hasWaste ? openWaste(folder) : openGguf(onlyGguf(folder, names), options);
}

function openPath(path: string, options: OpenOptions): Checkpoint {
  const absolute = resolve(path);
  const stats = statSync(absolute);
  if (stats.isDirectory()) return openFolder(absolute, options);
  if (!stats.isFile()) throw new TierwiseError(`${path} is not a regular file. Give a model that is on a disk.`);
  const isSafetensors = /\.safetensors(\.index\.json)?$/.test(absolute);
  return isSafetensors ? openFolder(dirname(absolute), options) : openGguf(absolute, options);
}

/** A piece of a GGUF looks like a damaged file, and the whole that was never joined like a missing one. */
function explainPiece(path: string): TierwiseError | undefined {
  try {
    const names = readdirSync(dirname(path));
    const isWhole = /\.gguf$/i.test(path) && names.includes(basename(path));
    const advice = isWhole ? undefined : adviceToJoin(basename(path), names);
    return advice === undefined ? undefined : new TierwiseError(advice);
  } catch {
    return undefined;
  }
}

/** Reads and checks the headers of a GGUF (any part of it), a folder of safetensors (or any of them), or a container. */
export function openCheckpoint(path: string, options: OpenOptions = {}): Checkpoint {
  try {
    const checkpoint = openPath(path, options);
    return { ...checkpoint, name: options.name ?? checkpoint.name };
  } catch (error) {
    throw explainPiece(path) ?? explainFileError(error, "read", path);
  }
}
