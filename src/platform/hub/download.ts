import { createHash } from "node:crypto";
import { createReadStream, mkdirSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { formatBytes, TierwiseError } from "../../errors.js";
import { freeDiskBytes } from "../files.js";
import { sizeOnDisk } from "../folders.js";
import { renameOver } from "../rename.js";
import type { HubClient, RemoteFile } from "./client.js";
import type { PlacedFile } from "./side-files.js";

/** The hub's servers refuse a single answer of tens of gigabytes. */
const REQUEST_BYTES = 2 ** 31;
const HASH_CHUNK_BYTES = 4 * 2 ** 20;

export interface DownloadProgress {
  readonly file: string;
  readonly doneBytes: number;
  readonly totalBytes: number;
}
type Reporter = ((progress: DownloadProgress) => void) | undefined;

/** Ends the name of a file until it has arrived whole. */
export const PARTIAL = ".partial";

/** Reads the file back, so that the check covers what is really on the disk, however many attempts wrote it. */
export async function isIntact(path: string, file: RemoteFile, signal: AbortSignal | undefined): Promise<boolean> {
  if (sizeOnDisk(path) !== file.bytes) return false;
  const hash = file.checksum.kind === "git" ? createHash("sha1").update(`blob ${file.bytes}\0`) : createHash("sha256");
  for await (const chunk of createReadStream(path, { highWaterMark: HASH_CHUNK_BYTES, signal })) hash.update(chunk);
  return hash.digest("hex") === file.checksum.hex;
}

async function completePartial(hub: HubClient, file: RemoteFile, partial: string, report: Reporter): Promise<void> {
  const handle = await open(partial, "a");
  let doneBytes = sizeOnDisk(partial) ?? 0;
  const fetchRest = async (): Promise<void> => {
    report?.({ file: file.path, doneBytes, totalBytes: file.bytes });
    while (doneBytes < file.bytes) {
      for await (const chunk of hub.read(file.path, doneBytes, Math.min(doneBytes + REQUEST_BYTES, file.bytes))) {
        const wanted = chunk.subarray(0, file.bytes - doneBytes);
        await handle.appendFile(wanted);
        doneBytes += wanted.length;
        report?.({ file: file.path, doneBytes, totalBytes: file.bytes });
        if (wanted.length < chunk.length) return;
      }
    }
  };
  try {
    await hub.retrying(file.path, fetchRest, { progress: (): number => doneBytes });
    await handle.sync();
  } finally {
    await handle.close();
    // A later try has nothing to resume from an empty file.
    if (doneBytes === 0 && file.bytes > 0) rmSync(partial, { force: true });
  }
}

async function downloadFile(hub: HubClient, file: RemoteFile, path: string, report: Reporter): Promise<void> {
  if (await isIntact(path, file, hub.signal)) return;
  mkdirSync(dirname(path), { recursive: true });
  const partial = path + PARTIAL;
  // What an earlier run left may be of an older revision, so a mismatch earns one fresh start.
  for (let attempt = 0; attempt < 2; attempt++) {
    await completePartial(hub, file, partial, report);
    if (await isIntact(partial, file, hub.signal)) return renameOver(partial, path);
    rmSync(partial);
  }
  throw new TierwiseError(
    `${file.path} of ${hub.title} arrived twice with the wrong checksum, and was discarded. ` +
      "Try again later, or on another network.",
  );
}

function checkSpace(title: string, files: readonly PlacedFile[], folder: string): void {
  let neededBytes = 0;
  for (const { target: name, bytes } of files) {
    const target = join(folder, name);
    if (sizeOnDisk(target) !== bytes) neededBytes += Math.max(bytes - (sizeOnDisk(target + PARTIAL) ?? 0), 0);
  }
  const freeBytes = freeDiskBytes(folder);
  if (neededBytes <= freeBytes) return;
  throw new TierwiseError(
    `${title} needs ${formatBytes(neededBytes)} more disk space, but ${folder} has ${formatBytes(freeBytes)} ` +
      "free. Free some space, or set TIERWISE_HOME to a folder on a larger disk.",
  );
}

/** Brings `files` into `folder`, resuming earlier work. A file gets its name only once its checksum is right. */
export async function downloadFiles(
  hub: HubClient,
  files: readonly PlacedFile[],
  folder: string,
  report: Reporter,
): Promise<void> {
  checkSpace(hub.title, files, folder);
  for (const file of files) await downloadFile(hub, file, join(folder, file.target), report);
}
