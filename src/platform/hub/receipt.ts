import { join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { staysInFolder } from "../file-names.js";
import { readJson, writeAtomically } from "../files.js";
import { namesIn, sizeOnDisk } from "../folders.js";
import { isRecord } from "../json.js";

const VERSION = 1;
const RECEIPT_NAME = /^\.pulled(-.+)?\.json$/;

/** Records a finished download, so that the next start needs no network. Each spelling of a name has its own. */
export interface Receipt {
  /** What to open: a file's name, or "" for the folder. */
  readonly model: string;
  /** In bytes, by file name. */
  readonly sizes: Readonly<Record<string, number>>;
  /** The side files that were chosen. The model is complete without them. Release 0.1.0 neither wrote nor reads this. */
  readonly sideFiles?: readonly string[];
}

export interface FiledReceipt extends Receipt {
  readonly path: string;
}

export const receiptPath = (folder: string, quant: string | undefined): string =>
  join(folder, quant === undefined ? ".pulled.json" : `.pulled-${encodeURIComponent(quant.toLowerCase())}.json`);

export function writeReceipt(path: string, { model, sizes, sideFiles }: Receipt): void {
  writeAtomically(path, [Buffer.from(JSON.stringify({ version: VERSION, model, sizes, sideFiles }))]);
}

function readIfSound(path: string): Record<string, unknown> {
  try {
    return readJson(path);
  } catch (error) {
    if (error instanceof TierwiseError) return {};
    throw error;
  }
}

const isSafeName = (name: unknown): name is string => typeof name === "string" && staysInFolder(name);

/** A damaged receipt counts as none. */
export function readReceipt(path: string): FiledReceipt | undefined {
  const { version, model, sizes, sideFiles } = readIfSound(path);
  if (typeof version === "number" && version > VERSION) {
    throw new TierwiseError(`${path} was written by a newer tierwise. Upgrade, or delete that file.`);
  }
  if (typeof model !== "string" || !isRecord(sizes) || (model !== "" && !Object.hasOwn(sizes, model))) return undefined;
  if (!Object.entries(sizes).every(([name, bytes]) => isSafeName(name) && typeof bytes === "number")) return undefined;
  const sides = Array.isArray(sideFiles) ? sideFiles.filter(isSafeName) : undefined;
  return { path, model, sizes: sizes as Receipt["sizes"], sideFiles: sides };
}

export const receiptPaths = (folder: string): string[] =>
  namesIn(folder)
    .filter((name: string): boolean => RECEIPT_NAME.test(name))
    .map((name: string): string => join(folder, name));

export const readReceipts = (folder: string): FiledReceipt[] =>
  receiptPaths(folder).flatMap((path: string): FiledReceipt | [] => readReceipt(path) ?? []);

/** Whether these files are all in `folder`, at these sizes. */
export const holdsFiles = (folder: string, sizes: Receipt["sizes"]): boolean =>
  Object.entries(sizes).every(([name, bytes]): boolean => sizeOnDisk(join(folder, name)) === bytes);
