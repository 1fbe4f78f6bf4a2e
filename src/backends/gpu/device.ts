import type { ArgumentsOf, KernelCall, KernelName, PassKernels } from "../kernels.js";
import { KERNEL_NAMES } from "../kernels.js";
import type { Allocator, Span } from "../memory.js";
import { CARD_KERNELS } from "./card-kernels.js";

export const GPU_APIS = ["cuda", "webgpu"] as const;
export type GpuApi = (typeof GPU_APIS)[number];

/** These sort a prompt's choices by expert. A card then gets its experts as plain products. */
const HOST_KERNELS = ["findExperts", "experts"] as const;

/** The kernels of a pass. Weights are packed by the host's native backend, and reach a card as those same bytes. */
export type DeviceKernels = Omit<PassKernels, (typeof HOST_KERNELS)[number]>;

type OwnKernels = { [Name in keyof typeof CARD_KERNELS]: (...args: ArgumentsOf<(typeof CARD_KERNELS)[Name]>) => void };

/** All that a card can be asked to run. */
export type CardKernels = DeviceKernels & OwnKernels;
export type CardCall =
  | KernelCall
  | {
      [Name in keyof OwnKernels]: { readonly kernel: Name; readonly args: Parameters<OwnKernels[Name]> };
    }[keyof OwnKernels];

export const DEVICE_KERNEL_NAMES = [
  ...KERNEL_NAMES.filter((name: KernelName): boolean => !HOST_KERNELS.some((own: string): boolean => own === name)),
  ...Object.keys(CARD_KERNELS),
] as (keyof CardKernels)[];

type AnyKernel = (...args: unknown[]) => unknown;

export const callOnCard = (kernels: Partial<CardKernels>, { kernel, args }: CardCall): void =>
  void (kernels[kernel as keyof CardKernels] as AnyKernel)(...args);

/** A card's table whose kernels all go to one function. */
export const cardKernelsCalling = (hear: (call: CardCall) => unknown): CardKernels =>
  Object.fromEntries(
    DEVICE_KERNEL_NAMES.map((kernel: string) => [kernel, (...args: unknown[]) => hear({ kernel, args } as CardCall)]),
  ) as unknown as CardKernels;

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
  readonly kernels: Partial<CardKernels>;
  /** What it lacks for a call, such as `IQ2_XXS products`, if anything. This looks at no row count and no address. */
  lacks(call: KernelCall): string | undefined;
  /**
   * Writes down the kernels that `work` calls, in place of queueing them. The result queues them, as often as it is
   * called, while their memory lasts. A device that can only encode each call anew leaves this out.
   */
  record?(work: () => void): () => void;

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
export function lackOf(device: Device, call: CardCall): string | undefined {
  if (!(call.kernel in device.kernels)) return `the kernel ${call.kernel}`;
  // A card multiplies a chosen expert in any encoding that `multiply` takes.
  return call.kernel === "multiplyChosen" || call.kernel === "shortlist" ? undefined : device.lacks(call);
}
