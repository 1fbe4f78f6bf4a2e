import type { ComputeQueue } from "./compute-queue.js";

const SEGMENTS = 8;
const SEGMENT_BYTES = 4 << 20;
export const COPY_QUEUE_BYTES = SEGMENTS * SEGMENT_BYTES;

/** The copy stream, which uploads from a ring of pinned memory. An event tells when a segment may be filled again. */
export class CopyQueue {
  private readonly stream: number;
  private readonly pointer: number;
  private readonly ring: Uint8Array;
  private readonly emptied: number[];
  private readonly computed: number;
  private readonly copied: number;
  private segment = 0;
  private usedBytes = 0;
  /** The compute queue's `issued` that this stream already follows. */
  private followed = 0;
  /** Whether the compute queue follows everything that was staged. */
  joined = true;

  constructor(private readonly compute: ComputeQueue) {
    const { context } = compute;
    this.stream = context.createStream();
    this.pointer = context.pin(COPY_QUEUE_BYTES).pointer;
    this.ring = new Uint8Array(context.driver.view(this.pointer, COPY_QUEUE_BYTES));
    [this.computed, this.copied, ...this.emptied] = Array.from({ length: SEGMENTS + 2 }, () => context.createEvent());
  }

  stage(bytes: Uint8Array, address: number): void {
    const { compute, stream } = this;
    const { context } = compute;
    context.demandAlive();
    compute.flush();
    if (compute.busy && this.followed !== compute.issued) {
      context.call("cuEventRecord", this.computed, compute.stream);
      context.call("cuStreamWaitEvent", stream, this.computed, 0);
      this.followed = compute.issued;
    }
    this.joined = false;
    for (let done = 0; done < bytes.length; ) {
      if (this.usedBytes === SEGMENT_BYTES) this.nextSegment();
      const count = Math.min(bytes.length - done, SEGMENT_BYTES - this.usedBytes);
      const at = (this.segment % SEGMENTS) * SEGMENT_BYTES + this.usedBytes;
      this.ring.set(bytes.subarray(done, done + count), at);
      context.call("cuMemcpyHtoDAsync_v2", address + done, this.pointer + at, count, stream);
      this.usedBytes += count;
      done += count;
    }
    context.submit(stream);
    compute.counters.uploadedBytes += bytes.length;
  }

  join(): void {
    if (this.joined) return;
    const { compute } = this;
    compute.flush();
    compute.context.call("cuEventRecord", this.copied, this.stream);
    compute.context.call("cuStreamWaitEvent", compute.stream, this.copied, 0);
    compute.busy = true;
    this.joined = true;
  }

  finish(): void {
    this.compute.context.call("cuStreamSynchronize", this.stream);
    this.joined = true;
  }

  close(): void {
    this.compute.context.attempt("cuStreamSynchronize", this.stream);
  }

  private nextSegment(): void {
    const { context } = this.compute;
    context.call("cuEventRecord", this.emptied[this.segment++ % SEGMENTS], this.stream);
    // Waiting for an event that was never recorded returns at once.
    context.call("cuEventSynchronize", this.emptied[this.segment % SEGMENTS]);
    this.usedBytes = 0;
  }
}
