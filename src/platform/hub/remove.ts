import { existsSync, lstatSync, rmdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { explainFileError } from "../file-errors.js";
import { ggufModelNames, partNames, SAFETENSORS_INDEX } from "../file-names.js";
import { filesUnder } from "../folders.js";
import { homeFolder } from "../home.js";
import { withLock } from "../lock.js";
import { downloadFolder } from "../stores/downloads.js";
import { chooseCompanions, modelsCalled, modelsMeant, quantFor } from "./choice.js";
import { PARTIAL } from "./download.js";
import { formatHubName, type HubName } from "./name.js";
import { readReceipt, readReceipts, receiptPath } from "./receipt.js";

export interface Removal {
  readonly name: string;
  /** Links free nothing. */
  readonly freedBytes: number;
}

/** The files of each download in a folder, finished or not, by its entry. Files that the user put there are in none. */
function downloadsIn(folder: string): Map<string, string[]> {
  const downloads = new Map<string, string[]>();
  const add = (entry: string, files: readonly string[]): void =>
    void downloads.set(entry, [...(downloads.get(entry) ?? []), ...files]);
  for (const { model, sizes, sideFiles = [] } of readReceipts(folder))
    add(model, [...Object.keys(sizes), ...sideFiles]);

  // An unfinished download has no receipt yet, so its files are known by the one at which it stopped.
  const names = [...filesUnder(folder).keys()];
  const stopped = names.filter((name) => name.endsWith(PARTIAL)).map((name) => name.slice(0, -PARTIAL.length));
  for (const entry of ggufModelNames(stopped)) add(entry, partNames(entry));
  const safetensorsFiles = (among: readonly string[]): string[] => [
    ...chooseCompanions(among),
    ...among.filter((name: string): boolean => name === SAFETENSORS_INDEX || name.endsWith(".safetensors")),
  ];
  if (safetensorsFiles(stopped).length > 0) add("", safetensorsFiles([...names, ...stopped]));
  return downloads;
}

function entriesMeant(folder: string, entries: readonly string[], quant: string | undefined): readonly string[] {
  const called = quant === undefined ? [] : modelsCalled(entries, quant);
  if (called.length > 0) return called;
  const receipt = readReceipt(receiptPath(folder, quant));
  if (receipt) return [receipt.model];
  if (quant !== undefined) return modelsMeant(entries, quant);
  return entries.includes("") ? [""] : entries;
}

/** Removes `folder` and those above it in the store, for as long as they are empty. */
function prune(folder: string): void {
  try {
    for (let at = folder; at !== homeFolder("models"); at = dirname(at)) if (existsSync(at)) rmdirSync(at);
  } catch {
    // It is not empty.
  }
}

function removeFile(path: string): number {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  rmSync(path, { force: true });
  prune(dirname(path));
  return stats?.isFile() && stats.nlink === 1 ? stats.size : 0;
}

function removeFrom(folder: string, name: HubName): Removal | undefined {
  const downloads = downloadsIn(folder);
  const entries = [...downloads.keys()].sort();
  const nameOf = (entry: string): string =>
    formatHubName({ ...name, quant: entry === "" ? undefined : quantFor(entry, entries) });
  const meant = entriesMeant(folder, entries, name.quant);
  if (meant.length > 1) {
    throw new TierwiseError(
      `${formatHubName(name)} is several downloads. Name one of them: ${meant.map(nameOf).join(", ")}.`,
    );
  }
  if (meant.length === 0) return undefined;
  const [entry] = meant;
  const shared = new Set(
    entries.flatMap((other: string): string[] => (other === entry ? [] : (downloads.get(other) ?? []))),
  );
  let freedBytes = 0;
  for (const file of new Set(downloads.get(entry))) {
    if (!shared.has(file)) freedBytes += removeFile(join(folder, file)) + removeFile(join(folder, file + PARTIAL));
  }
  // The receipts go last, so that a removal which failed can be tried again.
  for (const { model, path } of readReceipts(folder)) if (model === entry) rmSync(path);
  return { name: nameOf(entry), freedBytes };
}

/** Removes a download of tierwise's, finished or not. It gives nothing if there is none of that name. */
export async function removeDownload(name: HubName): Promise<Removal | undefined> {
  const folder = downloadFolder(name);
  if (!existsSync(folder)) return undefined;
  try {
    const removal = await withLock(join(folder, ".lock"), undefined, async () => removeFrom(folder, name));
    prune(folder);
    return removal;
  } catch (error) {
    throw explainFileError(error, "write", folder);
  }
}
