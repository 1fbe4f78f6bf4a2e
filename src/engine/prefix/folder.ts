import { chmodSync, lstatSync, mkdirSync, readdirSync, renameSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { formatBytes } from "../../errors.js";
import { errorCode, explainFileError } from "../../platform/file-errors.js";
import { freeDiskBytes } from "../../platform/files.js";
import { isTemporary, removeIfAbandoned, temporaryName } from "../../platform/temporary-files.js";
import { RefusedFile } from "../../platform/versioned-file.js";
import { prefixFileBytes, readPrefixFile, writePrefixFile } from "./file.js";

const AUTOMATIC = { mostBytes: 16 * 2 ** 30, diskShare: 1 / 4 };
/** Left to other programs, whatever the limit. */
const SPARED_DISK_BYTES = 256 * 2 ** 20;
/** Every prompt lists the folder. */
const MAX_FILES = 16384;
/** Making room asks every file for its age, so it makes more than is needed. */
const TRIMMED_SHARE = 0.9;

/** No other file in the folder is read, and only temporary ones are removed. A name starts with the position where its tokens end. */
const NAME = /^\d+-[0-9a-f-]+\.(rows|state)$/;

export interface Piece {
  readonly name: string;
  readonly buffers: readonly Uint8Array[];
}

interface Entry {
  readonly bytes: number;
  /** This process is writing it. */
  pending?: boolean;
  /** It is of a newer format, or is damaged and cannot be removed. */
  unusable?: boolean;
}

/** A cache must not fail the work that it serves, and another process may remove any file at any time. */
function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/**
 * The files of saved prefixes, of every model, within a size limit. A name fixes a file's content and a file appears
 * whole, so processes share the folder without locks. A file's time of change is that of its last use.
 */
export class PrefixFolder {
  readonly #path: string;
  readonly #limit: number | "auto";
  readonly #notice: (message: string) => void;
  readonly #told = new Set<string>();
  /** Temporary files that are being written here. Their bytes count under their final names. */
  readonly #temporaries = new Set<string>();
  readonly #entries = new Map<string, Entry>();

  constructor(path: string, limit: number | "auto", notice: (message: string) => void) {
    this.#path = path;
    this.#limit = limit;
    this.#notice = notice;
    this.refresh();
  }

  get bytes(): number {
    let sum = 0;
    for (const { bytes } of this.#entries.values()) sum += bytes;
    return sum;
  }

  names(): Iterable<string> {
    return this.#entries.keys();
  }

  has(name: string): boolean {
    const entry = this.#entries.get(name);
    return entry !== undefined && !entry.unusable;
  }

  /** Learns what other processes have added and removed. */
  refresh(): void {
    const listed = new Set(attempt((): string[] => readdirSync(this.#path)));
    for (const [name, { pending }] of this.#entries) {
      if (isTemporary(name) || !(pending || listed.has(name))) this.#entries.delete(name);
    }
    for (const name of listed) {
      if (this.#entries.has(name) || this.#temporaries.has(name) || removeIfAbandoned(this.#path, name)) continue;
      const stats = isTemporary(name) || NAME.test(name) ? attempt(() => lstatSync(join(this.#path, name))) : undefined;
      if (stats?.isFile()) this.#entries.set(name, { bytes: stats.size });
    }
  }

  /** False if the file did not serve. Then `has` denies it too. */
  read({ name, buffers }: Piece): boolean {
    const path = join(this.#path, name);
    try {
      readPrefixFile(path, name, buffers);
      return true;
    } catch (error) {
      if (errorCode((error as Error).cause) === "ENOENT") {
        this.#entries.delete(name);
      } else if (error instanceof RefusedFile && error.reason === "newer") {
        this.#shun(name);
        this.#tellOnce("newer", `The saved prefix ${path} has a newer format, and is not used. Update tierwise.`);
      } else {
        this.#remove(name);
        this.#tellOnce(
          "damaged",
          `The saved prefix ${path} is damaged. It was dropped, and its tokens are computed again.`,
        );
      }
      return false;
    }
  }

  /** Marks files as used now, or as the first to go. */
  touch(names: Iterable<string>, time: Date): void {
    for (const name of names) attempt((): void => utimesSync(join(this.#path, name), time, time));
  }

  /** Adds the pieces, which are of no use without the files `needed`. It never rejects: a failure is a notice. */
  async write(pieces: readonly Piece[], needed: readonly string[], time: Date): Promise<void> {
    const fail = (error: unknown): void => {
      const { message } = explainFileError(error, "write", this.#path) as Error;
      this.#tellOnce("write", `A prompt's state was not saved, so it may be computed again. ${message}`);
    };
    const fresh = pieces.filter(({ name }: Piece): boolean => !this.#entries.has(name));
    try {
      mkdirSync(this.#path, { recursive: true, mode: 0o700 });
      attempt((): void => chmodSync(this.#path, 0o700));
      this.#makeRoom(fresh, new Set(needed));
    } catch (error) {
      return fail(error);
    }
    await Promise.all(fresh.map((piece: Piece): Promise<void> => this.#add(piece, time).catch(fail)));
  }

  async #add({ name, buffers }: Piece, time: Date): Promise<void> {
    const temporary = temporaryName();
    const path = join(this.#path, temporary);
    const entry: Entry = { bytes: prefixFileBytes(buffers), pending: true };
    this.#entries.set(name, entry);
    this.#temporaries.add(temporary);
    try {
      await writePrefixFile(path, name, buffers);
      this.touch([temporary], time);
      renameSync(path, join(this.#path, name));
    } catch (error) {
      this.#entries.delete(name);
      attempt((): void => rmSync(path));
      throw error;
    } finally {
      entry.pending = false;
      this.#temporaries.delete(temporary);
    }
  }

  /** Removes the files that were used longest ago, and of equals the later positions, which depend on the earlier. */
  #makeRoom(pieces: readonly Piece[], needed: ReadonlySet<string>): void {
    const addedBytes = pieces.reduce((sum: number, { buffers }: Piece): number => sum + prefixFileBytes(buffers), 0);
    let bytes = this.bytes;
    const roomBytes = Math.max(bytes + freeDiskBytes(this.#path) - SPARED_DISK_BYTES, 0);
    const wishedBytes =
      this.#limit === "auto" ? Math.min(AUTOMATIC.mostBytes, roomBytes * AUTOMATIC.diskShare) : this.#limit;
    const limitBytes = Math.floor(Math.min(wishedBytes, roomBytes));
    const fits = (share: number): boolean =>
      bytes + addedBytes <= limitBytes * share && this.#entries.size + pieces.length <= MAX_FILES * share;
    if (fits(1)) return;

    const spare = [...this.#entries].filter(([name, { pending }]) => !pending && !needed.has(name) && NAME.test(name));
    const leastBytes = spare.reduce((sum, [, entry]): number => sum - entry.bytes, bytes + addedBytes);
    if (leastBytes > limitBytes) {
      const remedy =
        this.#limit === limitBytes ? "Raise --prefix-disk" : `Free some space on the disk of ${this.#path}`;
      throw new Error(
        `It needs ${formatBytes(leastBytes)}, and there is room for ${formatBytes(limitBytes)}. ${remedy}.`,
      );
    }
    const oldestFirst = spare
      .map(([name, entry]) => ({ name, entry, ms: attempt(() => lstatSync(join(this.#path, name)).mtimeMs) ?? 0 }))
      .sort((a, b): number => a.ms - b.ms || Number.parseInt(b.name, 10) - Number.parseInt(a.name, 10));
    for (const { name, entry } of oldestFirst) {
      if (fits(TRIMMED_SHARE)) break;
      rmSync(join(this.#path, name), { force: true });
      this.#entries.delete(name);
      bytes -= entry.bytes;
    }
  }

  #remove(name: string): void {
    try {
      rmSync(join(this.#path, name), { force: true });
      this.#entries.delete(name);
    } catch {
      this.#shun(name);
    }
  }

  #shun(name: string): void {
    const entry = this.#entries.get(name);
    if (entry) entry.unusable = true;
  }

  #tellOnce(kind: string, message: string): void {
    if (!this.#told.has(kind)) this.#notice(message);
    this.#told.add(kind);
  }
}
