import { bytesAt, Region, type Span } from "../memory.js";
import type { WritingKernels } from "../ops.js";
import type { Tensor } from "../tensor.js";
import { CardArguments, checkedKernels, issue } from "./checks.js";
import type { CardCall, CardKernels, Device } from "./device.js";

/** Uploads are held in the driver's memory until they are done, so a run of them without a wait ends here. */
const BULK_BYTES = 128 << 20;
/** The same for downloads of weights. */
const RETRIEVED_BYTES = 16 << 20;

const bytesOf = (values: ArrayBufferView): Uint8Array =>
  new Uint8Array(values.buffer, values.byteOffset, values.byteLength);

function hostBytes(x: Tensor, onCard: Tensor): Uint8Array {
  const hasGaps = ({ rows, cols, stride }: Tensor): boolean => rows > 1 && stride !== cols;
  if (hasGaps(x) || hasGaps(onCard) || x.rows * x.cols !== onCard.rows * onCard.cols) {
    throw new RangeError("Tensors that cross the bus must have one size and no gaps.");
  }
  return bytesAt(x, x.rows * x.cols * 4);
}

/** The only way to a device. It checks every address, and has the scratch memory that passes use there. */
export class CardLink {
  readonly kernels: CardKernels & WritingKernels;
  /** Of weights, as against activations and state. */
  stagedBytes = 0;
  waitingMs = 0;
  readonly arena = new Region();
  private waiting?: Promise<void>;
  private bulkBytes = 0;
  private retrievedBytes = 0;
  /** What to do once the downloads that have been started are filled. */
  private readonly arrivals: (() => void)[] = [];
  private readonly checks: CardArguments;

  constructor(readonly device: Device) {
    const owns = (region: Region): boolean => region.allocator === device;
    this.checks = new CardArguments(owns);
    this.kernels = {
      ...checkedKernels(device.kernels, owns),
      write: (values: Float32Array | Int32Array, out: Tensor): void => this.upload(bytesOf(values), out),
    };
  }

  /** Whether something is still to be done after the next wait. */
  get expectsArrivals(): boolean {
    return this.arrivals.length > 0;
  }

  call(call: CardCall): void {
    this.checks.check(call);
    issue(this.device.kernels, call);
  }

  /** Checks some calls once. The result queues them, as often as it is called, while their memory lasts. */
  record(calls: readonly CardCall[]): () => void {
    const { device } = this;
    for (const call of calls) this.checks.check(call);
    const issueAll = (): void => {
      for (const call of calls) issue(device.kernels, call);
    };
    return device.record?.(issueAll) ?? issueAll;
  }

  allocateArena(bytes: number): void {
    this.arena.bytes = bytes;
    this.arena.allocate(this.device);
  }

  /** Tensors that cross the bus have no gaps. */
  send(onHost: Tensor, out: Tensor): void {
    this.upload(hostBytes(onHost, out), out);
  }

  /** `onHost` is filled by the time that the next `wait` ends. */
  startFetch(x: Tensor, onHost: Tensor): void {
    this.download(x, hostBytes(onHost, x));
  }

  upload(bytes: Uint8Array, to: Span): void {
    if (bytes.length > 0) this.device.upload(bytes, this.checked(to, bytes));
  }

  download(from: Span, into: Uint8Array): void {
    if (into.length > 0) this.device.download(this.checked(from, into), into);
  }

  /** Downloads weights. `arrived` is called as the next `wait` ends. */
  async retrieve(from: Span, into: Uint8Array, arrived: () => void): Promise<void> {
    if (this.retrievedBytes >= RETRIEVED_BYTES) await this.wait();
    this.download(from, into);
    this.arrivals.push(arrived);
    this.stagedBytes += into.length;
    this.retrievedBytes += into.length;
  }

  /** Uploads weights on the copy queue. `bytes` is free as soon as this is called. */
  async stage(bytes: Uint8Array, to: Span): Promise<void> {
    this.device.stage(bytes, this.checked(to, bytes));
    this.stagedBytes += bytes.length;
    this.bulkBytes += bytes.length;
    if (this.bulkBytes >= BULK_BYTES) await this.finish();
  }

  /** Waits for both queues. */
  finish(): Promise<void> {
    this.device.join();
    return this.wait();
  }

  /** It begins once the caller has yielded, so all who ask before then share it. */
  wait(): Promise<void> {
    if (!this.waiting) {
      this.waiting = this.waitSoon();
      // A caller may leave the failure to another that shares the wait.
      this.waiting.catch((): void => {});
    }
    return this.waiting;
  }

  async close(): Promise<void> {
    await this.waiting?.catch((): void => {});
    this.arena.free();
    await this.device.close();
  }

  private async waitSoon(): Promise<void> {
    await undefined;
    this.waiting = undefined;
    this.bulkBytes = this.retrievedBytes = 0;
    const arrivals = this.arrivals.splice(0);
    const began = performance.now();
    await this.device.wait();
    this.waitingMs += performance.now() - began;
    for (const arrived of arrivals) arrived();
  }

  private checked(span: Span, { length }: Uint8Array): Span {
    const { region, offset } = span;
    if (
      region.allocator !== this.device ||
      !(offset >= 0 && offset + length <= region.bytes) ||
      offset % 4 ||
      length % 4
    ) {
      throw new RangeError(`${length} bytes at ${offset} are not whole words of a region of this card.`);
    }
    return span;
  }
}
