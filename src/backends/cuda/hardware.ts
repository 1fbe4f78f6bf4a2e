// What the kernels and the queues must know of a card, beyond what the driver's attributes say.
import { existsSync } from "node:fs";
import { memoryLimits } from "../../platform/memory.js";
import type { Card } from "../gpu/device.js";
import type { Hardware } from "./context.js";

/**
 * Windows resets a card that does not yield for two seconds, and so may a Linux desktop. The slowest multiprocessors
 * do 64 multiply-adds a cycle at 1 GHz, so this many take a quarter of a second at a quarter of that peak.
 */
export const LAUNCH_WORK_PER_MULTIPROCESSOR = 2 ** 32;

/** How many of some equal items, such as tokens, may share a launch. One that is too large has its own. */
export const itemsPerLaunch = ({ launchWork }: Hardware, itemWork: number): number =>
  Math.max(Math.floor(launchWork / itemWork), 1);

/** The chips TU116 and TU117 report the same compute capability as the rest of Turing, so only names tell them apart. */
const WITHOUT_TENSOR_CORES = /\b(GTX 16\d\d|MX\d{3}|T\d{3,4}|CMP 30HX)\b/;

export const hasTensorCores = (model: string, capability: number): boolean =>
  capability > 7.5 || !WITHOUT_TENSOR_CORES.test(model);

/** Windows' display driver model submits work in batches. WSL2 reaches the same driver, through /dev/dxg. */
export const defersWork = (
  platform: NodeJS.Platform = process.platform,
  exists: (path: string) => boolean = existsSync,
): boolean => platform === "win32" || exists("/dev/dxg");

/**
 * What can be allocated, given what `cuMemGetInfo` reports. For an integrated part that is only the system's unused
 * pages, which a download leaves few of, although the system gives its page cache up on demand.
 */
export const allocatableBytes = (
  { unified, totalBytes }: Pick<Card, "unified" | "totalBytes">,
  reportedBytes: number,
  availableRam: () => number = (): number => memoryLimits().availableBytes,
): number => (unified ? Math.min(availableRam(), totalBytes) : reportedBytes);
