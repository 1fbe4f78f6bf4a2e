import type { Kernel } from "./modules.js";
import { RecordWriter } from "./records.js";

/** A launch, or a step that may share one, without its records. */
export interface Entry {
  readonly kernel: Kernel;
  readonly x: number;
  readonly y: number;
  readonly z: number;
  readonly threads: number;
  readonly recordBytes: number;
  /** How many records of the `steps` kernel it has. Other kernels have 0. */
  readonly steps: number;
  /** From 0, where its records are not the host's, but lie so far into those that a step wrote. */
  readonly writtenAt: number;
}

/** Entries with their records end to end. No record has an address within a batch, so they can be copied into any. */
export interface Tape {
  readonly entries: readonly Entry[];
  readonly records: Uint8Array;
}

/** These keep a tape well within one batch. */
const MAX_ENTRIES = 256;
const MAX_BYTES = 128 << 10;

// Recording is synchronous, so all recorders can use the same scratch.
let scratch: ArrayBuffer | undefined;

/** Writes launches down, on as many tapes as they need. */
export class TapeRecorder {
  private readonly tapes: Tape[] = [];
  private readonly buffer: ArrayBuffer;
  private readonly writer: RecordWriter;
  private entries: Entry[] = [];
  private usedBytes = 0;

  constructor() {
    scratch ??= new ArrayBuffer(MAX_BYTES);
    this.buffer = scratch;
    this.writer = new RecordWriter(scratch);
  }

  /** Gives the writer of the entry's records. */
  add(entry: Entry): RecordWriter {
    if (this.entries.length === MAX_ENTRIES || this.usedBytes + entry.recordBytes > MAX_BYTES) this.finish();
    this.entries.push(entry);
    this.writer.at = this.usedBytes / 4;
    this.usedBytes += entry.recordBytes;
    return this.writer;
  }

  finish(): readonly Tape[] {
    const { entries, buffer, usedBytes } = this;
    if (entries.length > 0) this.tapes.push({ entries, records: new Uint8Array(buffer.slice(0, usedBytes)) });
    this.entries = [];
    this.usedBytes = 0;
    return this.tapes;
  }
}
