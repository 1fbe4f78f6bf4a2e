import { fstatSync } from "node:fs";
import { TierwiseError } from "../errors.js";
import { readExactly, withFile } from "../platform/files.js";

const WINDOW_BYTES = 256 * 1024;

/** The refusal of a file that ends inside its header. */
export class HeaderCutShort extends TierwiseError {}

/** Reads a header's little-endian fields in turn, through a small window, and never past the end of the file. */
export class FileCursor {
  readonly fileBytes: number;
  position = 0;
  private window = Buffer.alloc(0);
  private windowStart = 0;
  private windowEnd = 0;

  private constructor(
    private readonly fd: number,
    readonly path: string,
  ) {
    this.fileBytes = fstatSync(fd).size;
  }

  static over<T>(path: string, use: (cursor: FileCursor) => T): T {
    return withFile(path, (fd: number): T => use(new FileCursor(fd, path)));
  }

  skip(bytes: number): void {
    this.position += bytes;
    if (this.position <= this.fileBytes) return;
    throw new HeaderCutShort(
      `${this.path} is incomplete: it has ${this.fileBytes} bytes, and its header alone takes at least ` +
        `${this.position}. Download it again.`,
    );
  }

  /** The next `bytes`, or what is left, without moving on. */
  peekText(bytes: number): string {
    const start = this.position;
    const text = this.text(Math.min(bytes, this.fileBytes - start));
    this.position = start;
    return text;
  }

  text(bytes: number): string {
    const at = this.take(bytes);
    return this.window.toString("utf8", at, at + bytes);
  }

  field<T>(bytes: number, read: (buffer: Buffer, at: number) => T): T {
    const at = this.take(bytes);
    return read(this.window, at);
  }

  u32(): number {
    const at = this.take(4);
    return this.window.readUInt32LE(at);
  }

  /** Rounded above 2^53, which every limit refuses. */
  u64(): number {
    return this.u32() + this.u32() * 2 ** 32;
  }

  /** Moves past `bytes`, and gives their place in the window. */
  private take(bytes: number): number {
    const start = this.position;
    this.skip(bytes);
    if (start < this.windowStart || this.position > this.windowEnd) {
      const size = Math.min(Math.max(bytes, WINDOW_BYTES), this.fileBytes - start);
      if (size > this.window.length) this.window = Buffer.alloc(size);
      readExactly(this.fd, this.window.subarray(0, size), start, this.path);
      this.windowStart = start;
      this.windowEnd = start + size;
    }
    return start - this.windowStart;
  }
}
