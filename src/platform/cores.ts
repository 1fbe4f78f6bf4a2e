import { availableParallelism } from "node:os";
import { join } from "node:path";
import { systemCalls } from "./addon.js";
import { cgroupFolders } from "./cgroups.js";
import { systemText } from "./system-files.js";

export interface CpuCores {
  /** The default number of compute threads: one for each physical core that this process may keep busy. */
  readonly threads: number;
  /** How many of them are performance cores. All, where the cores are alike. */
  readonly fastThreads: number;
}

/** Arm's middle cores have over 0.6 of the largest one's capacity, and its little ones under 0.5. */
const FAST_CAPACITY_SHARE = 0.6;

function coresOf(count: number, fastCount: number): CpuCores {
  const threads = Math.max(Math.floor(count), 1);
  return { threads, fastThreads: Math.min(fastCount || threads, threads) };
}

/** Expands a list such as `0-3,8`. */
function cpuList(text: string): number[] {
  const list: number[] = [];
  for (const [, first, last = first] of text.matchAll(/(\d+)(?:-(\d+))?/g)) {
    for (let cpu = Number(first); cpu <= Number(last); cpu++) list.push(cpu);
  }
  return list;
}

/** How many cores' time a control group grants. */
function quotaCores(folder: string): number {
  const [quota, period] = (
    systemText(folder, "cpu.max") ||
    `${systemText(folder, "cpu.cfs_quota_us")} ${systemText(folder, "cpu.cfs_period_us")}`
  )
    .split(" ")
    .map(Number);
  return quota > 0 && period > 0 ? quota / period : Number.POSITIVE_INFINITY;
}

const cpuFile = (root: string, cpu: number, name: string): string =>
  systemText(join(root, "sys/devices/system/cpu"), `cpu${cpu}`, name);

/** One logical CPU for each physical core that the affinity mask allows. */
function allowedCores(root: string): number[] {
  const mask = /^Cpus_allowed_list:(.*)$/m.exec(systemText(root, "proc/self/status"))?.[1];
  // The mask of a virtual machine may include CPUs that could be plugged in but are not.
  const online = new Set(cpuList(systemText(root, "sys/devices/system/cpu/online")));
  const bySiblings = new Map<string, number>();
  for (const cpu of cpuList(mask ?? `0-${availableParallelism() - 1}`)) {
    if (online.size > 0 && !online.has(cpu)) continue;
    bySiblings.set(cpuFile(root, cpu, "topology/thread_siblings_list") || String(cpu), cpu);
  }
  return [...bySiblings.values()];
}

function countFast(root: string, cores: readonly number[]): number {
  const intelFast = cpuList(systemText(root, "sys/devices/cpu_core/cpus"));
  if (intelFast.length > 0) return cores.filter((cpu: number): boolean => intelFast.includes(cpu)).length;
  const capacities = cores.map((cpu: number): number => Number(cpuFile(root, cpu, "cpu_capacity")));
  const least = Math.max(...capacities) * FAST_CAPACITY_SHARE;
  return capacities.filter((capacity: number): boolean => capacity >= least).length;
}

/** `root` is the folder that holds `proc` and `sys`. */
export function linuxCores(root: string): CpuCores {
  const cores = allowedCores(root);
  return coresOf(Math.min(cores.length, ...cgroupFolders(root, "cpu").map(quotaCores)), countFast(root, cores));
}

/** From each physical core's class, which is higher for faster ones. `allowed` counts logical CPUs. */
export function classedCores(classes: readonly number[], allowed: number): CpuCores {
  const fastest = Math.max(...classes);
  const fastCount = classes.filter((coreClass: number): boolean => coreClass === fastest).length;
  return coresOf(Math.min(classes.length || allowed, allowed), fastCount);
}

export function cpuCores(): CpuCores {
  if (process.platform === "linux") return linuxCores("/");
  const classes = systemCalls()?.core_classes(0) ?? [];
  // On Windows Node counts one processor group, and the addon has already left out the cores that are not allowed.
  return classedCores(classes, (process.platform === "win32" && classes.length) || availableParallelism());
}
