import type { DeviceCounters } from "../gpu/device.js";
import { roundUp } from "../memory.js";
import type { Context } from "./context.js";
import { Description, type Entry, joinsChain, WRITTEN_RECORDS_AT } from "./description.js";
import { Header, Launch, Launcher } from "./launcher.js";
import { declareKernel, type Kernel } from "./modules.js";
import { RecordWriter } from "./records.js";
import { type Tape, TapeRecorder } from "./tape.js";

// These mirror native/cuda/step.cuh and modules/steps.cu.
const STEPS = declareKernel("steps", "steps");
const STEP_BYTES = 96;
export const MAX_STEP_THREADS = 1024;
export const WARP = 32;
const EMPTY_CHAIN: Entry = { kernel: STEPS, x: 1, y: 1, z: 1, threads: WARP, recordBytes: 0, steps: 0 };

/** In a slot, small uploads grow down from the records, so one run of bytes has both and no record moves. */
export const INLINE_BYTES = 32 << 10;
/** A batch takes one slot or several. */
const SLOT_BYTES = 128 << 10;
const BATCH_BYTES = WRITTEN_RECORDS_AT;
export const COMPUTE_QUEUE_BYTES = 64 * SLOT_BYTES;
/** The room for records that a step writes on the card, for a launch that follows it. */
const WRITTEN_RECORDS_BYTES = 64 << 10;
/** Batches that differ by less than this in what they fetch can share a graph. */
const FETCH_GRAIN_BYTES = 512;
/**
 * A long batch is started in parts, so that the card works while the host writes. Replaying takes the host so little
 * that a whole token is better sent as one graph.
 */
const MAX_LAUNCHES = { written: 128, replayed: 2048 };

/**
 * The compute stream. Launches gather in a batch, whose arguments are records in pinned memory. The batch's first kernel
 * copies them to the card. That memory is used again only after a wait.
 */
export class ComputeQueue {
  readonly stream: number;
  /** Whether the stream may have unfinished work. */
  busy = false;
  /** Counts what was put on the stream. */
  issued = 0;
  private readonly launcher: Launcher;
  private readonly writer: RecordWriter;
  private readonly slots: Uint8Array;
  private readonly copyAddress: number;
  private readonly batch = new Description(Header.WORDS + MAX_LAUNCHES.replayed * Launch.WORDS);
  private mostLaunches = MAX_LAUNCHES.written;
  /** Where the batch starts in the pinned memory. */
  private start = 0;
  /** Set while launches are recorded, in place of being queued. */
  private recorder?: TapeRecorder;
  private inlineStart = INLINE_BYTES;

  constructor(
    readonly context: Context,
    readonly counters: DeviceCounters,
  ) {
    this.batch.reset(Header.WORDS, INLINE_BYTES);
    this.stream = context.createStream();
    const { pointer, address } = context.pin(COMPUTE_QUEUE_BYTES);
    const buffer = context.driver.view(pointer, COMPUTE_QUEUE_BYTES);
    this.slots = new Uint8Array(buffer);
    this.writer = new RecordWriter(buffer);
    this.copyAddress = context.make("cuMemAlloc_v2", BATCH_BYTES + WRITTEN_RECORDS_BYTES);
    this.launcher = new Launcher(context, this.stream, address, this.copyAddress);
  }

  get idle(): boolean {
    return !this.busy && this.batch.length === Header.WORDS;
  }

  /** Where a step may write records. */
  get writtenRecords(): number {
    return this.copyAddress + BATCH_BYTES;
  }

  /** Adds a launch, and returns the writer of its records, which take a multiple of 16 bytes. */
  launch(kernel: Kernel, x: number, y: number, z: number, threads: number, recordBytes: number): RecordWriter {
    this.counters.dispatches++;
    return this.add({ kernel, x, y, z, threads, recordBytes, steps: 0 });
  }

  /** Adds a launch whose records start so many bytes into `writtenRecords`. */
  launchWritten(kernel: Kernel, x: number, y: number, threads: number, writtenAt: number): void {
    this.counters.dispatches++;
    this.add({ kernel, x, y, z: 1, threads, recordBytes: 0, steps: 0, writtenAt: WRITTEN_RECORDS_AT + writtenAt });
  }

  /** Adds a step, whose arguments take `records` of them. One of a single block joins those before it. */
  step(blocks: number, threads: number, records = 1): RecordWriter {
    const recordBytes = records * STEP_BYTES;
    return this.add({ kernel: STEPS, x: blocks, y: 1, z: 1, threads, recordBytes, steps: records });
  }

  /** As in `Device`. The launches join a batch just as they would have when they were made. */
  record(work: () => void): () => void {
    const { counters } = this;
    const [recorder, before] = [new TapeRecorder(), counters.dispatches];
    this.recorder = recorder;
    try {
      work();
    } finally {
      this.recorder = undefined;
    }
    const [tapes, dispatches] = [recorder.finish(), counters.dispatches - before];
    counters.dispatches = before;
    return (): void => {
      counters.dispatches += dispatches;
      for (const tape of tapes) this.replay(tape);
    };
  }

  /** Sends some bytes along with the records. Returns where the next step finds them. */
  inline(bytes: Uint8Array): number {
    this.makeRoom(1, STEP_BYTES, bytes.length);
    this.inlineStart -= bytes.length;
    this.slots.set(bytes, this.start + this.inlineStart);
    return this.copyAddress + this.inlineStart;
  }

  flush(): void {
    const { words: description, length, recordsEnd } = this.batch;
    if (length === Header.WORDS) return;
    const first = this.inlineStart - (this.inlineStart % FETCH_GRAIN_BYTES);
    const bytes = roundUp(recordsEnd, FETCH_GRAIN_BYTES) - first;
    description[Header.FROM] = this.start + first;
    description[Header.TO] = first;
    description[Header.BYTES] = bytes;
    // Each turn of the fetch's loop is a round trip over the bus.
    const threadsAt = Header.WORDS + Launch.THREADS;
    while (description[threadsAt] < Math.min(bytes / 16, MAX_STEP_THREADS)) description[threadsAt] *= 2;
    this.mostLaunches = MAX_LAUNCHES.written;
    this.start += roundUp(recordsEnd, SLOT_BYTES);
    this.inlineStart = INLINE_BYTES;
    this.batch.reset(Header.WORDS, INLINE_BYTES);
    this.noteWork();
    this.launcher.start(description, length);
  }

  /** To be called for whatever is put on the stream. */
  noteWork(): void {
    this.busy = true;
    this.issued++;
  }

  finish(): void {
    this.flush();
    this.counters.waits++;
    this.context.call("cuStreamSynchronize", this.stream);
    this.busy = false;
    this.start = 0;
  }

  close(): void {
    this.context.attempt("cuStreamSynchronize", this.stream);
    this.launcher.close();
  }

  private add(entry: Entry): RecordWriter {
    if (this.recorder) return this.recorder.add(entry);
    this.makeRoom(1, entry.recordBytes, 0);
    this.writer.at = (this.start + this.batch.recordsEnd) / 4;
    if (!joinsChain(entry)) this.fetchFirst();
    this.batch.add(entry);
    return this.writer;
  }

  private replay({ leading, rest, mostLaunches, records }: Tape): void {
    const { batch } = this;
    this.mostLaunches = MAX_LAUNCHES.replayed;
    this.makeRoom(mostLaunches, records.length, 0);
    this.mostLaunches = MAX_LAUNCHES.replayed;
    this.slots.set(records, this.start + this.batch.recordsEnd);
    for (let i = 0; i < leading.length; i++) batch.add(leading[i]);
    this.fetchFirst();
    batch.append(rest);
  }

  private makeRoom(launches: number, recordBytes: number, inlineBytes: number): void {
    this.context.demandAlive();
    const isFull =
      this.batch.length + launches * Launch.WORDS > Header.WORDS + this.mostLaunches * Launch.WORDS ||
      this.batch.recordsEnd + recordBytes > BATCH_BYTES;
    if (isFull || inlineBytes > this.inlineStart) this.flush();
    if (this.start + BATCH_BYTES > COMPUTE_QUEUE_BYTES) this.finish();
  }

  /** A batch begins with a chain, if only an empty one, since that fetches the records. */
  private fetchFirst(): void {
    if (this.batch.length === Header.WORDS) this.batch.add(EMPTY_CHAIN);
  }
}
