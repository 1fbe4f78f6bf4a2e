// The folder that a conversion fills. A file gets its name only once it is whole and on the disk, and the manifest
// comes last. So after a kill at any point the folder does not load, and what it holds can be trusted.
import {
  closeSync,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  realpathSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { setImmediate as yieldToEvents } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { formatBytes, TierwiseError } from "../errors.js";
import {
  MANIFEST_FILE,
  type Manifest,
  manifestText,
  PACK_VERSION,
  UNFINISHED_FILE,
} from "../formats/packed/pack-manifest.js";
import { existingPart, explainFileError } from "../platform/file-errors.js";
import { freeDiskBytes, readJson } from "../platform/files.js";
import { withLock } from "../platform/lock.js";
import { renameOver } from "../platform/rename.js";

const LOCK_FILE = ".lock";
const partOf = (name: string): string => `${name}.part`;
/** What a conversion can leave behind before it has said which one it is. */
const FIRST_FILES = [LOCK_FILE, partOf(UNFINISHED_FILE)];
/** For the manifest, and for the file system's own needs. */
const SPARE_BYTES = 4 * 2 ** 20;

/** A file to write. Its bytes depend only on the source and the options. */
export interface OutputFile {
  readonly name: string;
  readonly bytes: number;
  /** How much of an interrupted try can stay. Without this, none. */
  intactBytes?(path: string): number;
  /** From 0, or from what `intactBytes` gave. A chunk is valid until the next is asked for. */
  contents(from: number): Iterable<Uint8Array>;
}

const fileOfBytes = (name: string, data: Uint8Array): OutputFile => ({
  name,
  bytes: data.length,
  contents: (): Uint8Array[] => [data],
});

const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0;

export class OutputFolder {
  readonly path: string;

  constructor(
    path: string,
    private readonly origin: Manifest["origin"],
    /** The source's. Its fingerprint, which is in `origin`, does not tell fine-tunes apart. */
    private readonly identity: string,
  ) {
    this.path = resolve(path);
  }

  /** Refuses, before anything is written, a folder that is not ours to fill or has no room. */
  check(sourcePath: string, files: readonly OutputFile[]): void {
    try {
      const existing = realpathSync(existingPart(this.path));
      if (`${existing}${sep}`.startsWith(`${realpathSync(sourcePath)}${sep}`)) {
        throw new TierwiseError(`${this.path} is, or is inside, the model to convert. Name a new folder elsewhere.`);
      }
      if (!statSync(existing).isDirectory()) throw new TierwiseError(`${existing} is a file. Name a new folder.`);
      if (existsSync(this.path)) this.checkContents();
      this.checkSpace(files, existing);
    } catch (error) {
      throw explainFileError(error, "write", this.path);
    }
  }

  has(file: OutputFile): boolean {
    return existsSync(join(this.path, file.name)) && sizeOf(join(this.path, file.name)) === file.bytes;
  }

  /** `work` writes the files and describes them. Another conversion into the same folder waits for this one. */
  async fill(work: () => Promise<Manifest>, onWait?: () => void): Promise<void> {
    const writeNote = (text: string): Promise<void> => this.replace(fileOfBytes(UNFINISHED_FILE, Buffer.from(text)));
    try {
      mkdirSync(this.path, { recursive: true });
      await withLock(
        join(this.path, LOCK_FILE),
        undefined,
        async (): Promise<void> => {
          this.checkContents();
          await writeNote(JSON.stringify({ version: PACK_VERSION, origin: this.origin, identity: this.identity }));
          await writeNote(manifestText(await work()));
        },
        onWait,
      );
      // The note has become the manifest, so one step both ends the conversion and leaves nothing of it behind.
      renameOver(join(this.path, UNFINISHED_FILE), join(this.path, MANIFEST_FILE));
    } catch (error) {
      throw explainFileError(error, "write", this.path);
    }
  }

  /** Writes a file, or what an earlier try left undone. `onWritten` hears how much of it is there. */
  async replace(file: OutputFile, onWritten?: (bytes: number) => void): Promise<void> {
    const part = join(this.path, partOf(file.name));
    let written = existsSync(part) ? (file.intactBytes?.(part) ?? 0) : 0;
    mkdirSync(dirname(part), { recursive: true });
    const fd = openSync(part, "a");
    let isWhole = false;
    try {
      truncateSync(part, written);
      for (const chunk of file.contents(written)) {
        writeFileSync(fd, chunk);
        written += chunk.length;
        onWritten?.(written);
        await yieldToEvents();
      }
      fsyncSync(fd);
      isWhole = true;
    } finally {
      closeSync(fd);
      // A later try has nothing to resume from an empty file.
      if (!isWhole && written === 0) rmSync(part, { force: true });
    }
    renameOver(part, join(this.path, file.name));
  }

  private checkContents(): void {
    const names = readdirSync(this.path).filter((name: string): boolean => !FIRST_FILES.includes(name));
    if (names.length === 0) return;
    if (!names.includes(UNFINISHED_FILE) || names.includes(MANIFEST_FILE)) {
      const holds = names.includes(MANIFEST_FILE) ? "already holds a model" : `is not empty: it holds ${names[0]}`;
      throw new TierwiseError(`${this.path} ${holds}. Nothing is overwritten: name a new folder, or delete this one.`);
    }
    const { version, origin, identity = this.identity } = readJson(join(this.path, UNFINISHED_FILE));
    if (version === PACK_VERSION && isDeepStrictEqual(origin, this.origin)) {
      if (identity === this.identity) return;
      throw new TierwiseError(
        `${this.path} holds an unfinished conversion, and its source has since been changed, copied or moved. Delete the folder, or name a new one.`,
      );
    }
    throw new TierwiseError(
      `${this.path} holds an unfinished conversion of another model, or with other options (see its ${UNFINISHED_FILE}). Repeat that command, delete the folder, or name a new one.`,
    );
  }

  private checkSpace(files: readonly OutputFile[], existing: string): void {
    const lacking = (file: OutputFile): number =>
      this.has(file) ? 0 : file.bytes - sizeOf(join(this.path, partOf(file.name)));
    const neededBytes = files.reduce((sum: number, file: OutputFile): number => sum + lacking(file), SPARE_BYTES);
    const freeBytes = freeDiskBytes(existing);
    if (neededBytes <= freeBytes) return;
    throw new TierwiseError(
      `${basename(this.path)} needs ${formatBytes(neededBytes)} more disk space, but ${existing} has ${formatBytes(freeBytes)} free. Free some space, or name a folder on a larger disk.`,
    );
  }
}
