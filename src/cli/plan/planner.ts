import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { measureDiskBandwidth, measureRamBandwidth } from "../../backends/probe.js";
import type { RuntimeOptions } from "../../engine/planning/options.js";
import { planRuntime } from "../../engine/runtime/load.js";
import { TierwiseError } from "../../errors.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import { withAnswerMemory } from "../../library/memory.js";
import { errorCode } from "../../platform/file-errors.js";
import { freeDiskBytes, writeAtomically } from "../../platform/files.js";
import { filesUnder } from "../../platform/folders.js";
import { homeFolder } from "../../platform/home.js";
import { memoryLimits } from "../../platform/memory.js";
import { silently, skippingFaults } from "../../platform/stores/store.js";
import { temporaryName } from "../../platform/temporary-files.js";
import { expectedHitRate } from "../../policy/heat.js";
import type { Machine } from "../../policy/plan.js";
import type { ModelFlags } from "../flags.js";
import { loadOptions } from "../load.js";

/** The least that `measureDiskBandwidth` takes. */
const PROBE_FILE_MIB = 64;

export type Planned = Awaited<ReturnType<typeof planRuntime>>;

export interface Estimate {
  hitRate: number;
  ramBytesPerSecond?: number;
  diskBytesPerSecond?: number;
  /** What those bandwidths allow. It is absent if one could not be measured. */
  decodeTokensPerSecond?: number;
}

/**
 * Times the disk that downloads go to. An earlier download is best for that, since a drive reads what was just written
 * faster. Without one, it writes a file of noise, which no file system can compress.
 */
async function measureDownloadDisk(): Promise<number | undefined> {
  const files = skippingFaults(silently, () => [...filesUnder(homeFolder("models"))]);
  const [name, bytes] = files.reduce((a, b) => (b[1] > a[1] ? b : a), ["", 0]);
  if (bytes >= PROBE_FILE_MIB * 2 ** 20) return measureDiskBandwidth(homeFolder("models", name));
  const path = homeFolder(temporaryName());
  try {
    mkdirSync(homeFolder(), { recursive: true });
    writeAtomically(path, Array(PROBE_FILE_MIB).fill(randomBytes(2 ** 20)));
  } catch (error) {
    if (error instanceof TierwiseError || errorCode(error)) return undefined;
    throw error;
  }
  return measureDiskBandwidth(path).finally((): void => rmSync(path, { force: true }));
}

/** The room for downloads, whose folder may not exist yet. */
export function freeDownloadBytes(): number {
  let folder = homeFolder("models");
  while (!existsSync(folder) && folder !== dirname(folder)) folder = dirname(folder);
  return freeDiskBytes(folder);
}

/** Plans any number of models under one command's flags. It measures each bandwidth once, so their speeds compare. */
export class Planner {
  readonly runtime: RuntimeOptions & { readonly machine: Machine };
  /** This machine's RAM, if `--ram` asks about more. */
  readonly exceededBytes: number | undefined;
  private ram?: { readonly bytesPerSecond: number | undefined };
  private disk?: Promise<number | undefined>;

  constructor(flags: ModelFlags) {
    const { runtime } = loadOptions(flags);
    const { ramBytes = 0 } = runtime;
    const real = memoryLimits();
    this.exceededBytes = ramBytes > real.totalBytes ? real.totalBytes : undefined;
    this.runtime = {
      ...runtime,
      machine: this.exceededBytes ? { totalBytes: ramBytes, availableBytes: ramBytes } : real,
    };
  }

  plan(checkpoint: Checkpoint, changes: RuntimeOptions, notice?: (message: string) => void): Promise<Planned> {
    return planRuntime(checkpoint, withAnswerMemory(checkpoint, { ...this.runtime, ...changes }), notice);
  }

  /**
   * A token reads its weights from RAM, after reading from disk the experts that the cache lacks. `file` is one of the
   * model's, if it has any here.
   */
  async estimate(
    { plan, threads, gpu }: Pick<Planned, "plan" | "threads"> & Partial<Planned>,
    file?: string,
  ): Promise<Estimate> {
    const hitRate = expectedHitRate(plan.residentShare, plan.expertBytesPerToken / (plan.expertBytes || 1));
    const missedBytes = plan.expertBytesPerToken * (1 - hitRate);
    this.ram ??= { bytesPerSecond: measureRamBandwidth(threads) };
    if (missedBytes > 0) this.disk ??= file === undefined ? measureDownloadDisk() : measureDiskBandwidth(file);
    const ramBytesPerSecond = this.ram.bytesPerSecond;
    const diskBytesPerSecond = missedBytes > 0 ? await this.disk : undefined;
    const ramSeconds = (plan.trunkBytesPerToken + plan.expertBytesPerToken) / (ramBytesPerSecond ?? 0);
    const diskSeconds = missedBytes > 0 ? missedBytes / (diskBytesPerSecond ?? 0) : 0;
    const decodeTokensPerSecond = gpu?.cards.some(({ usedBytes }): boolean => usedBytes > 0)
      ? gpu.layouts[0].tokensPerSecond
      : 1 / (ramSeconds + diskSeconds) || undefined;
    return { hitRate, ramBytesPerSecond, diskBytesPerSecond, decodeTokensPerSecond };
  }
}
