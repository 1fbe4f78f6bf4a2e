// Chooses the prediction head and the vision projector that go with a GGUF.
import { posix } from "node:path";
import {
  baseName,
  ggufNames,
  ggufStem,
  PREDICTION_HEAD,
  partNames,
  type SideFileKind,
  sideFileKind,
  VISION_PROJECTOR,
} from "../file-names.js";
import { labelOf } from "./choice.js";
import type { RemoteFile } from "./client.js";

/** A file of the repository, and its name in the download's folder. */
export interface PlacedFile extends RemoteFile {
  readonly target: string;
}

const HEADS_FOLDER = /(^|\/)MTP$/i;

const folderOf = (path: string): string => path.slice(0, Math.max(path.lastIndexOf("/"), 0));

/** The folder whose models, and whose subfolders' models, a side file is for. */
const scopeOf = (side: string): string => folderOf(side).replace(HEADS_FOLDER, "");

/** Roughly, from the label: 4 for `IQ4_XS`, 16 for `BF16`. */
const bitsOf = (name: string): number => Number(/\d+/.exec(labelOf(name) ?? "")?.[0] ?? 16);

const wordsOf = (name: string): string[] =>
  ggufStem(baseName(name))
    .replace(labelOf(name) ?? "", "")
    .toLowerCase()
    .split(/[-_]/)
    .filter(Boolean);

function bestOfKind(kind: SideFileKind, model: string, files: ReadonlyMap<string, RemoteFile>): string | undefined {
  const modelWords = wordsOf(model);
  const sharedWords = (side: string): number => wordsOf(side).filter((word) => modelWords.includes(word)).length;
  const bitsApart = (side: string): number => Math.abs(bitsOf(side) - bitsOf(model));
  const bytesOf = (side: string): number => files.get(side)?.bytes ?? 0;
  const suits = (side: string): boolean =>
    sideFileKind(side) === kind &&
    (scopeOf(side) === "" || model.startsWith(`${scopeOf(side)}/`)) &&
    partNames(side).every((part: string): boolean => files.has(part));
  // Of two heads at one precision, the smaller leaves out the matrices that it shares with the model.
  return ggufNames([...files.keys()])
    .filter(suits)
    .sort(
      (a: string, b: string): number =>
        scopeOf(b).length - scopeOf(a).length ||
        sharedWords(b) - sharedWords(a) ||
        bitsApart(a) - bitsApart(b) ||
        bytesOf(a) - bytesOf(b),
    )[0];
}

/** Beside the model, or in `MTP/` beside it, under the prefix by which loading looks for it. */
function targetOf(side: string, model: string): string {
  const name = baseName(side).replace(/^(?!mtp-|mmproj-)/i, "mmproj-");
  return posix.join(folderOf(model), HEADS_FOLDER.test(folderOf(side)) ? "MTP" : "", name);
}

/** One of each kind, where there are any: the nearest to `model` by folder, then by name, then by precision. */
export function chooseSideFiles(model: string, files: ReadonlyMap<string, RemoteFile>): PlacedFile[] {
  return [PREDICTION_HEAD, VISION_PROJECTOR]
    .flatMap((kind: SideFileKind): string | [] => bestOfKind(kind, model, files) ?? [])
    .flatMap(partNames)
    .map((path: string): PlacedFile => ({ ...(files.get(path) as RemoteFile), target: targetOf(path, model) }));
}
