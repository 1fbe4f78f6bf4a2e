import { isUtf8 } from "node:buffer";
import {
  closeSync,
  fstatSync,
  fsyncSync,
  openSync,
  readdirSync,
  readSync,
  realpathSync,
  rmSync,
  statfsSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { formatBytes, TierwiseError } from "../errors.js";
import { explainFileError, ReadFailure, refusePlaceholder } from "./file-errors.js";
import { heartbeat } from "./heartbeat.js";
import { parseJsonObject } from "./json.js";
import { renameOver } from "./rename.js";
import { removeIfAbandoned, TEMPORARY_PREFIX, temporaryName } from "./temporary-files.js";

/** Several times the largest real `tokenizer.json`, and below the longest string that V8 can hold. */
export const MAX_TEXT_BYTES = 256 * 2 ** 20;
const CHUNK_BYTES = 2 ** 20;
/** A slow disk gives this much in a second or two, so that a long read shows its progress. */
const MAX_READ_BYTES = 2 ** 24;

/** Runs `use` on a file opened for reading, and closes it. */
export function withFile<T>(path: string, use: (fd: number) => T): T {
  let fd: number | undefined;
  try {
    fd = openSync(path, "r");
    // On Windows a folder would pass for an empty file.
    if (fstatSync(fd).isDirectory()) throw Object.assign(new Error("EISDIR"), { code: "EISDIR", syscall: "read" });
    return use(fd);
  } catch (error) {
    throw explainFileError(error, "read", path);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** A file is read into one buffer of its size. A pipe does not tell its size, so there the buffer grows. */
function readToEnd(fd: number, path: string, mostBytes: number): Buffer {
  const { size } = fstatSync(fd);
  let buffer = Buffer.allocUnsafe(size > mostBytes ? 0 : size + 1);
  for (let total = 0; Math.max(size, total) <= mostBytes; ) {
    if (total === buffer.length) buffer = Buffer.concat([buffer], Math.min(2 * total + CHUNK_BYTES, mostBytes + 1));
    const count = readSync(fd, buffer, total, buffer.length - total, null);
    if (count === 0) return buffer.subarray(0, total);
    total += count;
  }
  throw new TierwiseError(
    `${path} is over ${formatBytes(mostBytes)}, too large for a text file of its kind. Check the path.`,
    { code: "too_large" },
  );
}

/** All of a file that is no larger than a text may be. */
export const readBytes = (path: string, mostBytes: number = MAX_TEXT_BYTES): Buffer =>
  withFile(path, (fd: number): Buffer => readToEnd(fd, path, mostBytes));

/** A file's text, from UTF-8 or UTF-16, without its byte order mark. Line ends stay as they are. */
export const readText = (path: string): string => decodeText(readBytes(path));

/** UTF-8, or UTF-16 after its byte order mark, as the WHATWG's "decode" reads it. Bad bytes become U+FFFD. */
export const decodeText = (bytes: Uint8Array): string => legacyHookDecode(bytes);

/** Whether `decodeText` replaced any of the bytes to give `text`. */
export const hasBadBytes = (bytes: Uint8Array, text: string): boolean => text.includes("\uFFFD") && !isUtf8(bytes);

/** Leaves UTF-8 exactly as it is, with its byte order mark, and recodes anything else. */
export const asUtf8 = (bytes: Buffer): Buffer => (isUtf8(bytes) ? bytes : Buffer.from(decodeText(bytes)));

/** A file that holds one JSON object, as Python writes it. */
export function readJson(path: string): Record<string, unknown> {
  const text = readText(path);
  refusePlaceholder(text.slice(0, 256), path);
  return parseJsonObject(text, path);
}

function writeAndClose(fd: number, chunks: Iterable<Uint8Array>): void {
  try {
    for (const chunk of chunks) {
      writeFileSync(fd, chunk);
      heartbeat();
    }
    if (fstatSync(fd).isFile()) fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** Removes what killed writers have left. The folder may be the user's, so only names with our prefix count. */
function sweep(folder: string): void {
  try {
    for (const name of readdirSync(folder)) if (name.startsWith(TEMPORARY_PREFIX)) removeIfAbandoned(folder, name);
  } catch {
    // A folder may be writable without being readable.
  }
}

function replaceFile(path: string, chunks: Iterable<Uint8Array>): void {
  sweep(dirname(path));
  const temporary = join(dirname(path), temporaryName());
  const fd = openSync(temporary, "wx", 0o600);
  try {
    writeAndClose(fd, chunks);
    renameOver(temporary, path);
  } finally {
    rmSync(temporary, { force: true });
  }
}

/** Replaces a file, readable by its owner alone. After any failure the old one is intact. */
export function writeAtomically(path: string, chunks: Iterable<Uint8Array>): void {
  try {
    const existing = statSync(path, { throwIfNoEntry: false });
    // Renaming over a link, a pipe or a device would destroy it, so these are written through.
    if (existing && !existing.isFile()) writeAndClose(openSync(path, "w"), chunks);
    else replaceFile(existing ? realpathSync(path) : path, chunks);
  } catch (error) {
    throw explainFileError(error, "write", path);
  }
}

/** Fills `into` from byte `offset`. `path` is for messages. */
export function readExactly(fd: number, into: Uint8Array, offset: number, path: string): void {
  try {
    for (let done = 0; done < into.length; ) {
      const count = readSync(fd, into, done, Math.min(into.length - done, MAX_READ_BYTES), offset + done);
      if (count === 0) {
        throw new TierwiseError(
          `${path} ends too soon: only ${done} of the ${into.length} bytes at offset ${offset} are there. ` +
            "It is incomplete, or was changed while in use.",
        );
      }
      done += count;
      heartbeat();
    }
  } catch (error) {
    const explained = explainFileError(error, "read", path);
    if (!(explained instanceof TierwiseError)) throw explained;
    throw new ReadFailure(explained.message, { file: path, offset, bytes: into.length }, explained.cause);
  }
}

/** A part of a file, of any size. Each chunk is valid until the next is asked for. */
export function* readChunks(path: string, offset: number, bytes: number): Iterable<Uint8Array> {
  const buffer = Buffer.allocUnsafe(Math.min(bytes, CHUNK_BYTES));
  for (let done = 0; done < bytes; done += buffer.length) {
    const chunk = buffer.subarray(0, bytes - done);
    withFile(path, (fd: number): void => readExactly(fd, chunk, offset + done, path));
    yield chunk;
  }
}

/** The room on a folder's disk. Some network file systems report no size at all, and are taken to have enough. */
export function freeDiskBytes(folder: string): number {
  const { blocks, bavail, bsize } = statfsSync(folder);
  return blocks === 0 ? Number.POSITIVE_INFINITY : bavail * bsize;
}
