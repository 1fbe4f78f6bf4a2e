import type { KernelCall, KernelName, PassKernels } from "../kernels.js";
import { KERNEL_NAMES } from "../kernels.js";
import type { Allocator, Span } from "../memory.js";

export const GPU_APIS = ["cuda", "webgpu"] as const;
export type GpuApi = (typeof GPU_APIS)[number];

/** The host routes, and hands a card its experts as plain products. */
const HOST_KERNELS = ["route", "findExperts", "experts"] as const;

/** The kernels of a pass. Weights are packed by the host's native backend, and reach a card as those same bytes. */
export type DeviceKernels = Omit<PassKernels, (typeof HOST_KERNELS)[number]>;
export const DEVICE_KERNEL_NAMES = KERNEL_NAMES.filter(
  (name: KernelName): boolean => !HOST_KERNELS.some((own: string): boolean => own === name),
) as (keyof DeviceKernels)[];

/** Why an API has no card to offer, such as a missing driver. The message completes "CUDA is unavailable: ". */
export class NoCards extends Error {}

/** Any error of a driver or a card. The device is of no further use, except to be closed. */
export class DeviceFailure extends Error {}

/** A GPU that is present, and not yet in use. */
export interface Card {
  readonly api: GpuApi;
  /** As `--gpu` numbers it. */
  readonly index: number;
  readonly model: string;
  /** Such as `0000:01:00.0`, where the API tells. */
  readonly busId?: string;
  /** Its name and version, where the API tells. */
  readonly driver?: string;
  /** Dedicated memory only, unless it is `unified`. */
  readonly totalBytes: number;
  /** Whether its memory is the system's RAM. */
  readonly unified: boolean;
  /** Whether a CPU emulates it. */
  readonly software: boolean;
  /** A card may be opened more than once, as separate devices. */
  open(): Promise<Device>;
}

/** Running totals since a device was opened. */
export interface DeviceCounters {
  /** Kernels launched, those replayed from a graph included. */
  dispatches: number;
  /** Times that the host stopped for the card. */
  waits: number;
  /** Bytes across the bus, with each launch's arguments left out. */
  uploadedBytes: number;
  downloadedBytes: number;
}

/**
 * A card with two queues. Kernels, uploads and downloads join the compute queue, in order, and return at once. Any call
 * may throw a `DeviceFailure`, perhaps that of an earlier call; no wrong download is ever delivered in its place.
 *
 * Memory is zeroed. An allocation has no `buffer`, and its `base` is the device's own name for it. It may be freed
 * while queued work still uses it. Neither `free` nor `close` ever throws.
 */
export interface Device extends Allocator {
  readonly card: Card;
  /** What could be allocated when it was opened, with the device's own buffers already taken off. */
  readonly freeBytes: number;
  readonly maxRegionBytes: number;
  /** The most RAM that the driver and the staging buffers add to the process. */
  readonly hostBytes: number;
  readonly counters: DeviceCounters;
  /** The same call with the same inputs always gives the same bits. Layers that need an absent kernel stay on the CPU. */
  readonly kernels: Partial<DeviceKernels>;
  /** What it lacks for a call, such as `IQ2_XXS products`, if anything. This looks at no row count and no address. */
  lacks(call: KernelCall): string | undefined;

  /** The caller may change `bytes` as soon as this returns. Lengths and offsets are multiples of 4, here and below. */
  upload(bytes: Uint8Array, to: Span): void;
  /** `into` is filled by the time that the next `wait` ends. */
  download(from: Span, into: Uint8Array): void;
  /** Starts what is queued, which may otherwise be held back until a `wait`. */
  flush(): void;
  /** Waits for everything on the compute queue. */
  wait(): Promise<void>;

  /** An upload of weights on the copy queue. It follows the kernels issued so far, and runs beside later ones. */
  stage(bytes: Uint8Array, to: Span): void;
  /** Makes later work on the compute queue follow everything staged so far. The host does not wait. */
  join(): void;

  close(): Promise<void>;
}

/** Cards are named by model and bus id, because APIs number them differently. */
export const cardName = ({ model, busId }: Card): string => (busId ? `${model} at ${busId}` : model);

/** What a card lacks for a call, if anything: the kernel itself, or support for these arguments. */
export const lackOf = (device: Device, call: KernelCall): string | undefined =>
  call.kernel in device.kernels ? device.lacks(call) : `the kernel ${call.kernel}`;
