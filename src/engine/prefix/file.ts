import { closeSync, fstatSync, openSync, writev } from "node:fs";
import { crc32 } from "node:zlib";
import { readExactly, withFile } from "../../platform/files.js";
import { checksumOf, totalBytes } from "./buffers.js";

// The layout is in docs/prefix-cache.md.
const MAGIC = Buffer.from("TIERPREF");
const VERSION = 1;
const HEADER_BYTES = 16;

export const prefixFileBytes = (buffers: readonly Uint8Array[]): number => HEADER_BYTES + totalBytes(buffers);

/** The name says what the bytes are, so the checksum covers it too. */
const checksumWith = (name: string, buffers: readonly Uint8Array[]): number => checksumOf(buffers, crc32(name));

/** Writes a new file that is to be renamed `name`. There is no `fsync`: the checksum finds what a power cut tears. */
export async function writePrefixFile(path: string, name: string, buffers: readonly Uint8Array[]): Promise<void> {
  const header = Buffer.alloc(HEADER_BYTES);
  MAGIC.copy(header);
  header.writeUInt32LE(VERSION, 8);
  header.writeUInt32LE(checksumWith(name, buffers), 12);
  // The event loop turns once a pass, and a pass can take minutes. So only the slow call is asynchronous.
  const fd = openSync(path, "wx", 0o600);
  try {
    const bytesWritten = await new Promise<number>((resolve, reject) =>
      writev(fd, [header, ...buffers], (error, bytes) => (error ? reject(error) : resolve(bytes))),
    );
    if (bytesWritten < prefixFileBytes(buffers))
      throw new Error(`The disk took only a part of ${path}. It may be full.`);
  } finally {
    closeSync(fd);
  }
}

/** Fills `into`, which holds rubbish unless the result is `sound`. */
export function readPrefixFile(path: string, name: string, into: readonly Uint8Array[]): "sound" | "damaged" | "newer" {
  return withFile(path, (fd: number) => {
    const { size } = fstatSync(fd);
    const header = Buffer.alloc(HEADER_BYTES);
    readExactly(fd, header.subarray(0, size), 0, path);
    if (!header.subarray(0, MAGIC.length).equals(MAGIC)) return "damaged";
    if (header.readUInt32LE(8) > VERSION) return "newer";
    if (header.readUInt32LE(8) !== VERSION || size !== prefixFileBytes(into)) return "damaged";
    let offset = HEADER_BYTES;
    for (const buffer of into) {
      readExactly(fd, buffer, offset, path);
      offset += buffer.length;
    }
    return checksumWith(name, into) === header.readUInt32LE(12) ? "sound" : "damaged";
  });
}
