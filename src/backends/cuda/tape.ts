import { Description, type Entry, joinsChain } from "./description.js";
import { RecordWriter } from "./records.js";

/** Launches with their records. No record has an address within a batch, so they can be copied into any. */
export interface Tape {
  /** The small steps that it starts with, which may join a chain before them. */
  readonly leading: readonly Entry[];
  readonly rest: Description;
  readonly mostLaunches: number;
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
    const first = entries.findIndex((entry: Entry): boolean => !joinsChain(entry));
    const leading = first < 0 ? entries : entries.slice(0, first);
    const [rest, records] = [Description.of(entries.slice(leading.length)), new Uint8Array(buffer.slice(0, usedBytes))];
    if (entries.length > 0) this.tapes.push({ leading, rest, mostLaunches: entries.length, records });
    this.entries = [];
    this.usedBytes = 0;
    return this.tapes;
  }
}
