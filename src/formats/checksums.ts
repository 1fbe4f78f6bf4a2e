import { crc32 } from "node:zlib";
import { TierwiseError } from "../errors.js";
import { readChunks } from "../platform/files.js";

/** Bytes of a file whose CRC-32 is known. */
export interface Checksummed {
  /** For messages: what the bytes are, fit to start a sentence. */
  readonly what: string;
  readonly file: string;
  readonly offset: number;
  readonly bytes: number;
  readonly checksum: number;
}

export function checksumOfRange(file: string, offset: number, bytes: number): number {
  let checksum = 0;
  for (const chunk of readChunks(file, offset, bytes)) checksum = crc32(chunk, checksum);
  return checksum;
}

export function checkRange({ what, file, offset, bytes, checksum }: Checksummed): void {
  if (checksumOfRange(file, offset, bytes) === checksum) return;
  throw new TierwiseError(`${what} in ${file} is corrupt: its checksum is wrong. Copy or convert the model again.`);
}
