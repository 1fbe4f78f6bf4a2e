import { randomUUID } from "node:crypto";
import { closeSync, fsyncSync, openSync, readSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { formatBytes, TierwiseError } from "../errors.js";
import { explainFileError, refusePlaceholder } from "./file-errors.js";
import { parseJsonObject } from "./json.js";

/** Several times the largest real `tokenizer.json`, and below the longest string that V8 can hold. */
const MAX_TEXT_BYTES = 256 * 2 ** 20;
const TEXT_CHUNK_BYTES = 2 ** 20;
/** Node refuses a single read of 2 GiB or more. */
const MAX_READ_BYTES = 2 ** 30;

/** Runs `use` on a file opened for reading, and closes it. */
export function withFile<T>(path: string, use: (fd: number) => T): T {
  let fd: number | undefined;
  try {
    fd = openSync(path, "r");
    return use(fd);
  } catch (error) {
    throw explainFileError(error, "read", path);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Reads in chunks, because a pipe does not tell its size. */
function readToEnd(fd: number, path: string): Buffer {
  const chunks: Buffer[] = [];
  const chunk = Buffer.allocUnsafe(TEXT_CHUNK_BYTES);
  for (let total = 0; total <= MAX_TEXT_BYTES; ) {
    const count = readSync(fd, chunk);
    if (count === 0) return Buffer.concat(chunks);
    chunks.push(Buffer.from(chunk.subarray(0, count)));
    total += count;
  }
  throw new TierwiseError(`${path} is over ${formatBytes(MAX_TEXT_BYTES)}, too large for a text file. Check the path.`);
}

/** A file's text, from UTF-8 or UTF-16, without its byte order mark. Line ends stay as they are. */
export function readText(path: string): string {
  const bytes = withFile(path, (fd: number): Buffer => readToEnd(fd, path));
  const mark = bytes.toString("hex", 0, 2);
  const encoding = mark === "fffe" ? "utf-16le" : mark === "feff" ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding).decode(bytes);
}

/** A file that holds one JSON object, as Python writes it. */
export function readJson(path: string): Record<string, unknown> {
  const text = readText(path);
  refusePlaceholder(text.slice(0, 256), path);
  return parseJsonObject(text, path);
}

/** Replaces a file, readable by its owner alone. After any failure the old one is intact. */
export function writeAtomically(path: string, chunks: Iterable<Uint8Array>): void {
  const temporary = join(dirname(path), `.tierwise-${randomUUID()}.tmp`);
  let created = false;
  try {
    const fd = openSync(temporary, "wx", 0o600);
    created = true;
    try {
      for (const chunk of chunks) writeFileSync(fd, chunk);
      fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
    renameSync(temporary, path);
  } catch (error) {
    if (created) rmSync(temporary, { force: true });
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
    }
  } catch (error) {
    throw explainFileError(error, "read", path);
  }
}
