import { holdExit, holdExitBriefly, releaseExit } from "../../platform/exit-gate.js";
import type { Card, CardKernels, Device, DeviceCounters } from "../gpu/device.js";
import type { KernelCall } from "../kernels.js";
import { type Allocation, Region, roundUp, type Span } from "../memory.js";
import { Buffers } from "./buffers.js";
import { Commands, INBOX_BYTES } from "./commands.js";
import { Downloads, KEPT_OUTBOXES, OUTBOX_BYTES } from "./downloads.js";
import { Health } from "./health.js";
import { lacksRouting, route, shortlist } from "./kernels/choices.js";
import { CHOSEN_JOBS_BYTES, chosenMultiplier } from "./kernels/chosen-products.js";
import { kernelsOn, lacks } from "./kernels/index.js";
import { copyFromInbox } from "./kernels/rowwise.js";
import { Launcher, SCRATCH_WORDS } from "./launcher.js";
import { napAfter } from "./naps.js";
import { Pipelines } from "./pipelines.js";

/** Shaders count a cache's float16 values in 32 bits, and some drivers take sizes as signed. */
const MAX_REGION_BYTES = 2 ** 31 - 2 ** 20;
/** An upload up to this size travels in the inbox, which spares it a submission of its own. */
const SMALL_UPLOAD_BYTES = INBOX_BYTES / 4;
/** Dawn reuses its staging memory while less than 4 MiB is on its way, and takes it back only at a submission. */
const WRITE_BYTES = 1 << 20;
const OWN_BYTES = 4 * SCRATCH_WORDS + CHOSEN_JOBS_BYTES + INBOX_BYTES + KEPT_OUTBOXES * OUTBOX_BYTES;
/** Dawn, the driver with its compiler, and the staging memory of the writes that the card has not yet taken. */
const DRIVER_HOST_BYTES = 448 << 20;
/** Pipelines, and what rounding loses in the heaps from which Dawn takes small buffers. */
const DRIVER_CARD_BYTES = 96 << 20;
/** Longer than the wait for a layer of one token. */
const SPIN_MS = 3;

/** WebGPU has one queue, so staged weights join it like any other upload. */
export class WebGpuDevice implements Device {
  readonly freeBytes: number;
  readonly maxRegionBytes: number;
  readonly hostBytes = DRIVER_HOST_BYTES + OWN_BYTES;
  readonly counters: DeviceCounters = { dispatches: 0, waits: 0, uploadedBytes: 0, downloadedBytes: 0 };
  readonly kernels: Partial<CardKernels>;

  private readonly health: Health;
  private readonly buffers: Buffers;
  private readonly commands: Commands;
  private readonly pipelines: Pipelines;
  private readonly launcher: Launcher;
  private readonly downloads: Downloads;
  private readonly tables = new Map<Int8Array, Region>();
  private unshared?: Uint8Array<ArrayBuffer>;
  /** Dispatches and uploaded bytes so far, as of the last download or wait. */
  private awaitedWork = 0;
  private lastWait: Promise<unknown> = Promise.resolve();
  private closing?: Promise<void>;

  constructor(
    readonly card: Card,
    private readonly gpu: GPUDevice,
    cardFreeBytes: number,
  ) {
    const { maxBufferSize, maxStorageBufferBindingSize } = gpu.limits;
    this.freeBytes = Math.max(cardFreeBytes - OWN_BYTES - DRIVER_CARD_BYTES, 0);
    this.maxRegionBytes = Math.min(maxBufferSize, maxStorageBufferBindingSize, MAX_REGION_BYTES);
    const health = new Health(gpu);
    this.health = health;
    this.buffers = new Buffers(gpu, health, this.maxRegionBytes);
    this.commands = new Commands(gpu, health, this.buffers);
    this.pipelines = new Pipelines(gpu, health, this.buffers, this.commands.inbox.base, card.software);
    this.downloads = new Downloads(gpu, health, this.commands);
    const workspace = {
      software: card.software,
      scratch: new Region(4 * SCRATCH_WORDS).allocate(this),
      constants: this.constants.bind(this),
    };
    this.launcher = new Launcher(this.commands, workspace, this.pipelines, health, this.counters);
    this.kernels = {
      ...kernelsOn(this.launcher),
      route: route.bind(undefined, this.launcher),
      shortlist: shortlist.bind(undefined, this.launcher),
      multiplyChosen: chosenMultiplier(this.launcher, new Region(CHOSEN_JOBS_BYTES).allocate(this)),
    };
  }

  lacks(call: KernelCall): string | undefined {
    return call.kernel === "route" ? lacksRouting(call.args[0], call.args[1]) : lacks(call);
  }

  allocate(bytes: number): Allocation {
    const base = this.buffers.create(bytes);
    return {
      base,
      buffer(): ArrayBuffer {
        throw new Error("The host cannot address a card's memory.");
      },
      free: (): void => this.free(base),
    };
  }

  upload(bytes: Uint8Array, to: Span): void {
    if (bytes.length > SMALL_UPLOAD_BYTES) {
      this.stage(bytes, to);
      return;
    }
    this.checkCopy(to, bytes.length);
    if (bytes.length === 0) return;
    const at = this.commands.reserve(bytes.length / 4);
    this.commands.bytes.set(bytes, 4 * at);
    copyFromInbox(this.launcher, at, bytes.length / 4, to);
    // It is a copy to the caller, whatever carries it out.
    this.counters.dispatches--;
    this.counters.uploadedBytes += bytes.length;
  }

  stage(bytes: Uint8Array, to: Span): void {
    this.checkCopy(to, bytes.length);
    this.commands.submit();
    const { queue } = this.commands;
    const buffer = this.buffers.at(to.region.base);
    for (let done = 0; done < bytes.length; done += WRITE_BYTES) {
      const part = this.withoutSharing(bytes.subarray(done, done + WRITE_BYTES));
      queue.writeBuffer(buffer, to.offset + done, part);
      queue.submit([]);
    }
    this.health.check();
    this.counters.uploadedBytes += bytes.length;
  }

  join(): void {
    this.health.check();
  }

  download(from: Span, into: Uint8Array): void {
    this.checkCopy(from, into.length);
    if (into.length === 0) return;
    this.downloads.add(this.buffers.at(from.region.base), from.offset, into);
    this.awaitedWork = this.workSoFar();
    this.counters.downloadedBytes += into.length;
  }

  flush(): void {
    this.commands.submit();
  }

  async wait(): Promise<void> {
    this.commands.submit();
    this.counters.waits++;
    holdExit();
    const stopNapping = napAfter(this.card.software ? 0 : SPIN_MS);
    try {
      // A download that came last ends with the queue, which then need not be asked as well.
      const idle = this.awaitedWork === this.workSoFar() ? undefined : this.commands.queue.onSubmittedWorkDone();
      this.awaitedWork = this.workSoFar();
      this.lastWait = this.downloads.collect(idle ? Promise.all([this.lastWait, idle]) : this.lastWait);
      await this.lastWait;
    } catch (error) {
      this.health.fail((error as Error).message);
    } finally {
      stopNapping();
      releaseExit();
    }
  }

  close(): Promise<void> {
    this.closing ??= (async (): Promise<void> => {
      await Promise.allSettled([this.lastWait]);
      this.health.note("the device is closed");
      holdExitBriefly();
      this.gpu.destroy();
    })();
    return this.closing;
  }

  private workSoFar(): number {
    return this.counters.dispatches + this.counters.uploadedBytes;
  }

  private checkCopy({ region, offset }: Span, bytes: number): void {
    this.health.check();
    if (offset % 4 !== 0 || bytes % 4 !== 0 || offset < 0 || offset + bytes > roundUp(region.bytes, 4)) {
      throw new RangeError("A copy to or from a card is not in whole words, or reaches beyond its region.");
    }
  }

  /** Dawn crashes on shared memory. */
  private withoutSharing(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
    if (!(bytes.buffer instanceof SharedArrayBuffer)) return bytes as Uint8Array<ArrayBuffer>;
    this.unshared ??= new Uint8Array(WRITE_BYTES);
    this.unshared.set(bytes);
    return this.unshared.subarray(0, bytes.length);
  }

  private constants(table: Int8Array): Region {
    let region = this.tables.get(table);
    if (!region) {
      region = new Region(table.length).allocate(this);
      this.commands.queue.writeBuffer(this.buffers.at(region.base), 0, table.slice());
      this.tables.set(table, region);
    }
    return region;
  }

  private free(base: number): void {
    try {
      // A command buffer that names a destroyed buffer is refused.
      this.commands.submit();
    } catch {
      // The next call reports the failure.
    }
    this.pipelines.forget(base);
    this.buffers.destroy(base);
  }
}
