// What the binary files that tierwise keeps have in common: 8 bytes of magic, then a version, then the format's own
// fields. Numbers are little-endian uint32.
import { fstatSync } from "node:fs";
import { crc32 } from "node:zlib";
import { TierwiseError } from "../errors.js";
import { readExactly, withFile } from "./files.js";

export interface FileFormat {
  /** 8 ASCII characters. */
  readonly magic: string;
  /** The version that is written, and the newest that is read. */
  readonly version: number;
  /** For messages: what such a file is called, and what to do about one that is refused. */
  readonly noun: string;
  readonly remedy: { readonly foreign: string; readonly damaged: string };
}

/** The refusal of a file that is of another kind, of a newer version, or not as it was written. */
export class RefusedFile extends TierwiseError {
  constructor(
    message: string,
    readonly reason: "foreign" | "newer" | "damaged",
  ) {
    super(message, { code: "bad_file" });
  }
}

export const totalBytes = (buffers: readonly Uint8Array[]): number =>
  buffers.reduce((sum, buffer) => sum + buffer.length, 0);

/** The CRC-32 of the buffers in a row. Empty ones are skipped, because zlib takes them as an order to start again. */
export const checksumOf = (buffers: readonly Uint8Array[]): number =>
  buffers.reduce((sum, buffer) => (buffer.length > 0 ? crc32(buffer, sum) : sum), 0);

/** The start of a file: its magic, its version and these fields. */
export function encodeHeader({ magic, version }: FileFormat, fields: readonly number[]): Buffer {
  const numbers = Buffer.alloc(4 * (1 + fields.length));
  for (const [index, value] of [version, ...fields].entries()) numbers.writeUInt32LE(value, 4 * index);
  return Buffer.concat([Buffer.from(magic), numbers]);
}

/** Reads a file from its start to its end, after checking its magic and version. */
export class VersionedReader {
  readonly version: number;
  /** Of the next read. */
  offset = 0;
  readonly #size: number;

  constructor(
    private readonly format: FileFormat,
    private readonly path: string,
    private readonly fd: number,
  ) {
    const { magic, version, noun, remedy } = format;
    this.#size = fstatSync(fd).size;
    if (!magic.startsWith(this.headerBytes(Math.min(magic.length, this.#size)).toString("latin1"))) {
      throw new RefusedFile(`${path} is not a tierwise ${noun}, and was left as it is. ${remedy.foreign}`, "foreign");
    }
    this.version = this.field();
    if (this.version === 0) throw this.damaged("its version is 0");
    if (this.version > version) {
      throw new RefusedFile(
        `The ${noun} ${path} has format version ${this.version}, and this tierwise reads up to ${version}. Update tierwise.`,
        "newer",
      );
    }
  }

  damaged(why: string): RefusedFile {
    const { noun, remedy } = this.format;
    return new RefusedFile(`The ${noun} ${this.path} is damaged: ${why}. ${remedy.damaged}`, "damaged");
  }

  /** Allocates nothing unless the file has that many bytes left. */
  headerBytes(length: number): Buffer {
    if (this.offset + length > this.#size) throw this.damaged("it ends inside its header");
    const bytes = Buffer.alloc(length);
    this.fill([bytes]);
    return bytes;
  }

  field(): number {
    return this.headerBytes(4).readUInt32LE();
  }

  /** Refuses the file unless exactly this many bytes are left. */
  expectRest(bytes: number): void {
    const expected = this.offset + bytes;
    if (this.#size !== expected) throw this.damaged(`it has ${this.#size} bytes, not ${expected}`);
  }

  fill(buffers: readonly Uint8Array[]): void {
    for (const buffer of buffers) {
      readExactly(this.fd, buffer, this.offset, this.path);
      this.offset += buffer.length;
    }
  }
}

export const readVersioned = <T>(format: FileFormat, path: string, read: (file: VersionedReader) => T): T =>
  withFile(path, (fd: number): T => read(new VersionedReader(format, path, fd)));
