import { basename } from "node:path";
import { getSystemErrorMap } from "node:util";
import type { FileReader } from "../backends/backend.js";
import { advance, roundUp, type Span } from "../backends/memory.js";
import { TierwiseError } from "../errors.js";
import { ReadFailure } from "../platform/file-errors.js";
import { heartbeat } from "../platform/heartbeat.js";
import type { Extent } from "./sources/source.js";

/** Reads that bypass the page cache need their address, offset and length to be multiples of this. */
export const IO_ALIGNMENT = 4096;

const isSame = (a: Extent, b: Extent): boolean => a.file === b.file && a.offset === b.offset && a.bytes === b.bytes;
const inFileOrder = (a: Extent, b: Extent): number =>
  a.file === b.file ? a.offset - b.offset : a.file < b.file ? -1 : 1;

/** The most room that reading these extents can take, wherever they lie. One that is listed twice is read once. */
export const roomToRead = (extents: readonly Extent[]): number =>
  extents
    .filter((extent: Extent, i: number): boolean => extents.findIndex((other) => isSame(extent, other)) === i)
    .reduce((sum: number, { bytes }: Extent): number => sum + roundUp(bytes, IO_ALIGNMENT) + IO_ALIGNMENT, 0);

/** Extents on their way into memory. */
export interface Transfer {
  /** Where each extent's first byte lands. */
  readonly addresses: readonly Span[];
  /** The reads that are still under way. Until there are none the memory is theirs, even after an error. */
  pending: number;
  error?: Error;
}

interface Read {
  readonly file: string;
  readonly offset: number;
  needed: number;
  readonly into: Span;
  readonly transfer: Transfer;
  bypassed?: boolean;
}

function describeError(result: number): string {
  const [name, text] = getSystemErrorMap().get(result) ?? [String(result), "unknown error"];
  return `${text} (${name})`;
}

/** Reads extents in the background, past the page cache where that is wanted and the file system allows it. */
export class Disk {
  bytesRead = 0;
  /** Time spent handing reads to the reader, whose threads may take the core to start them. */
  startingMs = 0;
  private readonly files = new Map<string, number>();
  private readonly reads = new Map<number, Read>();
  private nextTicket = 0;

  constructor(
    private readonly reader: FileReader,
    public bypassCache: boolean,
    private readonly notice: (message: string) => void,
  ) {}

  get busy(): boolean {
    return this.reads.size > 0;
  }

  /** Opens files ahead of their use, so that a model keeps working if they are moved or deleted. */
  open(paths: Iterable<string>): void {
    for (const path of paths) this.fileNumber(path);
  }

  /** `into` must be aligned and have `roomToRead(extents)`. Extents that touch in the file become one read. */
  fetch(extents: readonly Extent[], into: Span): Transfer {
    const transfer = { addresses: new Array<Span>(extents.length), pending: 0 };
    const order = extents.map((_: Extent, i: number): number => i).sort((a, b) => inFileOrder(extents[a], extents[b]));
    const reads: Read[] = [];
    for (const index of order) {
      const { file, offset, bytes } = extents[index];
      const start = offset - (offset % IO_ALIGNMENT);
      let read = reads.at(-1);
      const taken = read ? roundUp(read.needed, IO_ALIGNMENT) : 0;
      if (read?.file !== file || start > read.offset + taken) {
        read = { file, offset: start, needed: 0, into: advance(read?.into ?? into, taken), transfer };
        reads.push(read);
      }
      read.needed = Math.max(read.needed, offset + bytes - read.offset);
      transfer.addresses[index] = advance(read.into, offset - read.offset);
    }
    transfer.pending = reads.length;
    for (const read of reads) this.submit(read);
    return transfer;
  }

  /** Takes note of the reads that have finished. */
  poll(): void {
    if (this.busy) this.reader.poll(this.finish);
  }

  /** Does the same, after waiting for at least one. */
  wait(): Promise<void> {
    return this.reader.wait(this.finish);
  }

  close(): Promise<void> {
    return this.reader.close();
  }

  private fileNumber(path: string): number {
    const file = this.files.get(path) ?? this.reader.open(path, this.bypassCache);
    if (file >= 0) {
      this.files.set(path, file);
      return file;
    }
    // Systems refuse the bypass with various errors, so it is blamed only if the file opens without it.
    const plain = this.bypassCache ? this.reader.open(path, false) : file;
    if (plain < 0) throw new TierwiseError(`Cannot open ${path}: ${describeError(plain)}.`);
    this.stopBypassing(path);
    this.files.set(path, plain);
    return plain;
  }

  private stopBypassing(path: string): void {
    if (!this.bypassCache) return;
    this.bypassCache = false;
    this.files.clear();
    this.notice(
      `${basename(path)} cannot be read past the page cache here, so it is read normally. That can be slower.`,
    );
  }

  private submit(read: Read): void {
    const { offset, needed, into } = read;
    try {
      const file = this.fileNumber(read.file);
      read.bypassed = this.bypassCache;
      this.nextTicket = (this.nextTicket + 1) % 2 ** 31;
      const began = performance.now();
      this.reader.submit(this.nextTicket, { file, offset, needed, into, bytes: roundUp(needed, IO_ALIGNMENT) });
      this.startingMs += performance.now() - began;
      this.reads.set(this.nextTicket, read);
    } catch (error) {
      read.transfer.pending--;
      read.transfer.error ??= error as Error;
    }
  }

  private readonly finish = (ticket: number, result: number): void => {
    const read = this.reads.get(ticket) as Read;
    this.reads.delete(ticket);
    heartbeat();
    if (read.bypassed && result < 0 && getSystemErrorMap().get(result)?.[0] === "EINVAL") {
      // Some file systems accept the flag at open and refuse only the read.
      this.stopBypassing(read.file);
      this.submit(read);
      return;
    }
    read.transfer.pending--;
    this.bytesRead += Math.max(result, 0);
    if (result >= read.needed) return;
    const cause = result < 0 ? describeError(result) : `the file ended after ${result} of them`;
    read.transfer.error ??= new ReadFailure(
      `Cannot read ${read.needed} bytes at offset ${read.offset} of ${read.file}: ${cause}. Check the disk, and that the file is still whole.`,
      { file: read.file, offset: read.offset, bytes: read.needed },
    );
  };
}
