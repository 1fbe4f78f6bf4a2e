import { type Card, type CardKernels, type Device, type DeviceCounters, DeviceFailure } from "../gpu/device.js";
import type { KernelCall } from "../kernels.js";
import type { Allocation, Span } from "../memory.js";
import { choosingKernels, lacksRouting } from "./choices.js";
import { COMPUTE_QUEUE_BYTES, ComputeQueue } from "./compute-queue.js";
import { Context, type Hardware } from "./context.js";
import { COPY_QUEUE_BYTES, CopyQueue } from "./copy-queue.js";
import type { Driver } from "./driver.js";
import { allocatableBytes } from "./hardware.js";
import { cudaKernels, lacks } from "./kernels.js";
import { addressOf } from "./records.js";
import { TRANSFER_BYTES, Transfers } from "./transfers.js";

/** Left on the card for what the driver allocates later: code, graphs, and the rounding of allocations. */
const SPARE_BYTES = 192 << 20;
/** The driver's own RAM, with its compiler's. */
const DRIVER_HOST_BYTES = 400 << 20;
/** Kernels count a tensor's numbers in 32 bits. */
const MAX_REGION_BYTES = 2 ** 33;

export class CudaDevice implements Device {
  readonly counters: DeviceCounters = { dispatches: 0, waits: 0, uploadedBytes: 0, downloadedBytes: 0 };
  readonly hostBytes = DRIVER_HOST_BYTES + COMPUTE_QUEUE_BYTES + COPY_QUEUE_BYTES + TRANSFER_BYTES;
  readonly maxRegionBytes = MAX_REGION_BYTES;
  readonly freeBytes: number;
  readonly kernels: Partial<CardKernels>;
  private readonly compute: ComputeQueue;
  private readonly copies: CopyQueue;
  private readonly transfers: Transfers;
  /** On a coherent card, allocations are the host's memory: by its address for the card, each one's for the host. */
  private readonly hostPointers = new Map<number, number>();

  static open(driver: Driver, card: Card, hardware: Hardware): CudaDevice {
    const context = new Context(driver, hardware);
    try {
      return new CudaDevice(card, context);
    } catch (error) {
      context.destroy();
      throw error;
    }
  }

  private constructor(
    readonly card: Card,
    private readonly context: Context,
  ) {
    this.compute = new ComputeQueue(context, this.counters);
    this.copies = new CopyQueue(this.compute);
    this.transfers = new Transfers(this.compute);
    this.kernels = { ...cudaKernels(this.compute), ...choosingKernels(this.compute) };
    this.freeBytes = Math.max(allocatableBytes(card, context.make("cuMemGetInfo_v2", [0])) - SPARE_BYTES, 0);
  }

  lacks(call: KernelCall): string | undefined {
    return call.kernel === "route" ? lacksRouting(call.args[1]) : lacks(call);
  }

  record(work: () => void): () => void {
    return this.compute.record(work);
  }

  allocate(bytes: number): Allocation {
    const { context, compute } = this;
    const pinned = context.hardware.coherent ? context.pin(bytes) : undefined;
    const base = pinned?.address ?? context.make("cuMemAlloc_v2", bytes);
    if (pinned) this.hostPointers.set(base, pinned.pointer);
    compute.noteWork();
    context.call("cuMemsetD8Async", base, 0, bytes, compute.stream);
    // Only an idle card's memory is written in place.
    if (pinned) compute.finish();
    let isFreed = false;
    return {
      base,
      buffer(): never {
        throw new Error("A card's memory has no buffer.");
      },
      free: (): void => {
        if (!isFreed) this.free(base);
        isFreed = true;
      },
    };
  }

  upload(bytes: Uint8Array, to: Span): void {
    if (this.writeInPlace(bytes, to)) return;
    this.transfers.upload(bytes, addressOf(to));
    this.counters.uploadedBytes += bytes.length;
  }

  download(from: Span, into: Uint8Array): void {
    this.transfers.download(addressOf(from), into);
    this.counters.downloadedBytes += into.length;
  }

  flush(): void {
    this.compute.flush();
    this.context.submit(this.compute.stream);
  }

  async wait(): Promise<void> {
    this.transfers.finish();
  }

  stage(bytes: Uint8Array, to: Span): void {
    if (!this.writeInPlace(bytes, to)) this.copies.stage(bytes, addressOf(to));
  }

  join(): void {
    this.copies.join();
  }

  async close(): Promise<void> {
    this.copies.close();
    this.compute.close();
    this.context.destroy();
  }

  private writeInPlace(bytes: Uint8Array, { region, offset }: Span): boolean {
    const pointer = this.hostPointers.get(region.base);
    if (!pointer || !this.compute.idle || !this.copies.joined) return false;
    this.context.demandAlive();
    if (bytes.length > 0) new Uint8Array(this.context.driver.view(pointer + offset, bytes.length)).set(bytes);
    return true;
  }

  /** After a failure, work may still be running, so the memory stays until the context goes. */
  private free(base: number): void {
    const pointer = this.hostPointers.get(base);
    this.hostPointers.delete(base);
    try {
      this.copies.finish();
      if (!this.compute.idle) this.compute.finish();
      if (pointer) this.context.call("cuMemFreeHost", pointer);
      else this.context.call("cuMemFree_v2", base);
    } catch (error) {
      if (!(error instanceof DeviceFailure)) throw error;
    }
  }
}
