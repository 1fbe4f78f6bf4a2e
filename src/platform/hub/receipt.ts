import { join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { staysInFolder } from "../file-names.js";
import { readJson, writeAtomically } from "../files.js";
import { isRecord } from "../json.js";
import { sizeOnDisk } from "./download.js";

const VERSION = 1;

/** Records a finished download, so that the next start needs no network. */
export interface Receipt {
  /** What to open: a file's name, or "" for the folder. */
  readonly model: string;
  /** In bytes, by file name. */
  readonly sizes: Readonly<Record<string, number>>;
}

const receiptPath = (folder: string, quant: string | undefined): string =>
  join(folder, quant === undefined ? ".pulled.json" : `.pulled-${encodeURIComponent(quant.toLowerCase())}.json`);

export function writeReceipt(folder: string, quant: string | undefined, receipt: Receipt): void {
  writeAtomically(receiptPath(folder, quant), [Buffer.from(JSON.stringify({ version: VERSION, ...receipt }))]);
}

function readIfSound(path: string): Record<string, unknown> {
  try {
    return readJson(path);
  } catch (error) {
    if (error instanceof TierwiseError) return {};
    throw error;
  }
}

/** The model's path, if it was downloaded and all its files are still there. A damaged receipt counts as none. */
export function downloadedModel(folder: string, quant: string | undefined): string | undefined {
  const path = receiptPath(folder, quant);
  const { version, model, sizes } = readIfSound(path);
  if (typeof version === "number" && version > VERSION) {
    throw new TierwiseError(`${path} was written by a newer tierwise. Upgrade, or delete that file.`);
  }
  if (typeof model !== "string" || !isRecord(sizes) || (model !== "" && !Object.hasOwn(sizes, model))) return undefined;
  const isThere = (name: string): boolean => staysInFolder(name) && sizeOnDisk(join(folder, name)) === sizes[name];
  return Object.keys(sizes).every(isThere) ? join(folder, model) : undefined;
}
