import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { explainFileError } from "../file-errors.js";
import { withLock } from "../lock.js";
import { LocalCopies } from "../stores/checkouts.js";
import { downloadFolder } from "../stores/downloads.js";
import type { StoredModel } from "../stores/store.js";
import type { ClientOptions, RemoteFile } from "./client.js";
import { type DownloadProgress, downloadFiles } from "./download.js";
import { formatHubName, type HubName } from "./name.js";
import { type FiledReceipt, type Receipt, readReceipt, readReceipts, receiptPath, writeReceipt } from "./receipt.js";
import { HubRepository, type RemoteModel } from "./repository.js";
import { linkTwins } from "./reuse.js";
import { offlineVariable } from "./settings.js";
import type { PlacedFile } from "./side-files.js";

export interface PullOptions extends ClientOptions {
  readonly onProgress?: (progress: DownloadProgress) => void;
  /** Refuses a model before any of it is written. */
  readonly vet?: (model: RemoteModel) => Promise<void>;
  /** Also fetches the side files that an earlier download lacks. */
  readonly completes?: boolean;
}

/** Runs `work`, whose failure is only worth a notice that starts with `outcome`. Offline, failure is expected. */
export async function optionally<T>(
  options: ClientOptions,
  outcome: string,
  work: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof TierwiseError)) throw error;
    if (!offlineVariable()) options.onNotice?.(`${outcome} ${error.message}`);
    return undefined;
  }
}

/** The model that a name means: on this machine if it is there, and otherwise on the hub. It writes nothing. */
export async function lookUp(
  name: HubName,
  options: ClientOptions,
  opened?: HubRepository,
): Promise<StoredModel | RemoteModel> {
  const copies = new LocalCopies(name, options.onNotice);
  const exact = copies.exact();
  if (exact) return exact;
  const likely = copies.likely();
  const ask = async (): Promise<StoredModel | RemoteModel> => {
    const repository = opened ?? (await HubRepository.open(name, options, likely !== undefined));
    const remote = await repository.choose(name.quant);
    return copies.copyOf(remote) ?? remote;
  };
  return likely
    ? ((await optionally(options, `Using ${likely.name}, which is on this machine.`, ask)) ?? likely)
    : ask();
}

/** Runs `work` as the only writer of a name's folder. */
async function inFolder(name: HubName, options: PullOptions, work: (folder: string) => Promise<void>): Promise<void> {
  const folder = downloadFolder(name);
  try {
    mkdirSync(folder, { recursive: true });
    await withLock(join(folder, ".lock"), options.signal, () => work(folder));
  } catch (error) {
    throw explainFileError(error, "write", folder);
  }
}

async function bring(from: HubRepository, files: PlacedFile[], folder: string, options: PullOptions): Promise<void> {
  const { client } = from;
  try {
    const rest = await linkTwins(client, files, folder, new LocalCopies(client.name).all);
    await downloadFiles(client, rest, folder, options.onProgress);
  } catch (error) {
    throw explainFileError(error, "write", folder);
  }
}

const withoutSideFiles = (name: HubName): string =>
  `${formatHubName(name)} can be used, but its prediction head or vision projector may be missing until it is pulled again.`;

/** Another model that had this spelling is filed under its file's name, so that it can still be found and removed. */
function record(folder: string, quant: string | undefined, receipt: Receipt): void {
  const earlier = readReceipt(receiptPath(folder, quant));
  if (earlier?.model && earlier.model !== receipt.model) writeReceipt(receiptPath(folder, earlier.model), earlier);
  writeReceipt(receiptPath(folder, quant), receipt);
}

async function download(name: HubName, remote: RemoteModel, options: PullOptions): Promise<StoredModel> {
  const { repository, entry } = remote;
  const files = remote.files.map((file: RemoteFile): PlacedFile => ({ ...file, target: file.path }));
  const sideFiles = repository.sideFilesOf(entry);
  const receipt: Receipt = {
    model: entry,
    sizes: Object.fromEntries(files.map(({ path, bytes }: RemoteFile): [string, number] => [path, bytes])),
    sideFiles: sideFiles.map(({ target }: PlacedFile): string => target),
  };
  const find = (): StoredModel | undefined => new LocalCopies(name).copyOf(remote);
  await options.vet?.(remote);
  await inFolder(name, options, async (folder: string): Promise<void> => {
    // Another process may have done the work while this one waited for the lock.
    if (find()) return;
    await bring(repository, files, folder, options);
    record(folder, name.quant, receipt);
    // Only the hub knows what the name means without a quantisation, so that is noted while it can be asked.
    if (repository.entryFor(undefined) === entry && !existsSync(receiptPath(folder, undefined)))
      record(folder, undefined, receipt);
    await optionally(options, withoutSideFiles(name), () => bring(repository, sideFiles, folder, options));
  });
  return find() as StoredModel;
}

async function addSideFiles(name: HubName, model: StoredModel, options: PullOptions): Promise<void> {
  const folder = downloadFolder(name);
  const receipts = (): FiledReceipt[] =>
    readReceipts(folder).filter((receipt) => receipt.model !== "" && join(folder, receipt.model) === model.path);
  const isComplete = ({ sideFiles }: FiledReceipt): boolean =>
    sideFiles?.every((file: string): boolean => existsSync(join(folder, file))) ?? false;
  const known = receipts();
  if (known.length === 0 || known.some(isComplete)) return;
  const repository = await HubRepository.open(name, options, true);
  const files = repository.sideFilesOf(known[0].model);
  await inFolder(name, options, async (): Promise<void> => {
    const sideFiles = files.map(({ target }: PlacedFile): string => target);
    for (const receipt of receipts()) writeReceipt(receipt.path, { ...receipt, sideFiles });
    await bring(repository, files, folder, options);
  });
}

/** The model that a name means, after downloading it if it is nowhere on this machine. */
export async function pullModel(name: HubName, options: PullOptions = {}): Promise<StoredModel> {
  const found = await lookUp(name, options);
  if ("repository" in found) return download(name, found, options);
  if (options.completes) await optionally(options, withoutSideFiles(name), () => addSideFiles(name, found, options));
  return found;
}
