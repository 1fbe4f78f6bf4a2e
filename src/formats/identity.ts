// A fingerprint samples the weights, so two fine-tunes can share one, and hashing a terabyte at each start is no answer.
// The file system knows more: every write to a file moves its change time, which no program can set back.
import { createHash } from "node:crypto";
import { type BigIntStats, closeSync, fstatSync, openSync, statSync } from "node:fs";
import { TierwiseError } from "../errors.js";
import { explainFileError, type FileRange } from "../platform/file-errors.js";
import { readExactly } from "../platform/files.js";
import type { Checkpoint } from "./checkpoint.js";

const REREAD_BYTES = 2 ** 20;

/** The files that hold a model's weights. */
export function weightFiles({ tensors, expertRecords }: Checkpoint): string[] {
  const files = new Set<string>();
  for (const { file, scales } of tensors.values()) files.add(file).add(scales?.file ?? file);
  for (const { file } of expertRecords?.values() ?? []) files.add(file);
  return [...files].sort();
}

/** Differs between two files, and between two contents of one. The device is left out: a restart may renumber it. */
export const stampOf = ({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string =>
  [ino, size, mtimeNs, ctimeNs].join(" ");

const hashOf = (fingerprint: string, stats: readonly BigIntStats[]): string =>
  createHash("sha256")
    .update([fingerprint, ...stats.map(stampOf)].join("\n"))
    .digest("hex")
    .slice(0, 32);

function reading<T>(path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw explainFileError(error, "read", path);
  }
}

/** Names exactly these weights, as they are now. A copy has another identity, and a file that was moved may have. */
export function identityOf(checkpoint: Checkpoint): string {
  const stats = weightFiles(checkpoint).map((path) => reading(path, () => statSync(path, { bigint: true })));
  return hashOf(checkpoint.fingerprint, stats);
}

export const modelChanged = (path: string): TierwiseError =>
  new TierwiseError(`${path} was changed while it was in use. Try again once nothing writes to it.`, {
    code: "model_changed",
  });

interface OpenFile {
  readonly path: string;
  readonly fd: number;
  stats: BigIntStats;
  /** Its path no longer leads to it. */
  isMoved: boolean;
}

function whatIsAt({ path, stats }: OpenFile): "same" | "another" | "nothing" {
  try {
    const { dev, ino } = statSync(path, { bigint: true });
    return dev === stats.dev && ino === stats.ino ? "same" : "another";
  } catch {
    return "nothing";
  }
}

/**
 * Renaming, deleting, linking and `chmod` move the change time too, and leave the weights alone. Without such a cause,
 * the file was written and its modification time set back, as `cp -p` does.
 */
function isUnchanged(file: OpenFile): boolean {
  const [before, now] = [file.stats, fstatSync(file.fd, { bigint: true })];
  if (now.size !== before.size || now.mtimeNs !== before.mtimeNs) return false;
  if (now.ctimeNs === before.ctimeNs) return true;
  const wasMoved = file.isMoved;
  file.stats = now;
  file.isMoved = whatIsAt(file) !== "same";
  return (
    file.isMoved !== wasMoved || (["nlink", "mode", "uid", "gid"] as const).some((key) => now[key] !== before[key])
  );
}

/** Holds a model's files open, to notice a change to them wherever they are moved. */
export class WatchedFiles {
  readonly identity: string;
  readonly #files: OpenFile[] = [];
  #change?: TierwiseError;

  constructor(checkpoint: Checkpoint) {
    try {
      for (const path of weightFiles(checkpoint)) {
        const fd = reading(path, () => openSync(path, "r"));
        this.#files.push({ path, fd, stats: fstatSync(fd, { bigint: true }), isMoved: false });
      }
    } catch (error) {
      this.close();
      throw error;
    }
    this.identity = hashOf(
      checkpoint.fingerprint,
      this.#files.map(({ stats }) => stats),
    );
  }

  /** While this is undefined, every read so far gave the weights that were loaded. It costs one `fstat` a file. */
  change(): TierwiseError | undefined {
    if (this.#change) return this.#change;
    const changed = this.#files.find((file) => !reading(file.path, () => isUnchanged(file)));
    this.#change = changed && modelChanged(changed.path);
    return this.#change;
  }

  check(): void {
    const change = this.change();
    if (change) throw change;
  }

  /** Also throws if another file has taken the place of one. That spoils no read, since the old one stays open. */
  checkPaths(): void {
    this.check();
    const replaced = this.#files.find((file) => whatIsAt(file) === "another");
    if (replaced) throw modelChanged(replaced.path);
  }

  /** Repeats a read that failed, and throws if it still does. */
  reread({ file, offset, bytes }: FileRange): void {
    const open = this.#files.find(({ path }) => path === file);
    const buffer = Buffer.allocUnsafe(Math.min(bytes, REREAD_BYTES));
    for (let done = 0; open && done < bytes; done += buffer.length) {
      readExactly(open.fd, buffer.subarray(0, bytes - done), offset + done, file);
    }
  }

  close(): void {
    for (const { fd } of this.#files.splice(0)) closeSync(fd);
  }
}
