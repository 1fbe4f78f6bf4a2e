import { measureDiskBandwidth, measureRamBandwidth } from "../backends/probe.js";
import { planRuntime } from "../engine/runtime/load.js";
import { formatBytes } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { tokenizerBytes } from "../formats/tokenizer/vocabulary.js";
import { locateModel } from "../library/locate.js";
import { expectedHitRate } from "../policy/heat.js";
import type { MemoryPlan } from "../policy/plan.js";
import type { ModelFlags } from "./flags.js";
import { gpuRows } from "./gpu-rows.js";
import { loadOptions } from "./load.js";
import { formatCount, formatPercent, formatRate, printJson, printRows } from "./output.js";

interface Estimate {
  hitRate: number;
  ramBytesPerSecond?: number;
  diskBytesPerSecond?: number;
  /** What those bandwidths allow. It is absent if one could not be measured. */
  decodeTokensPerSecond?: number;
}

/** A token reads its weights from RAM, after reading from disk the experts that the cache lacks. */
async function estimateSpeed(checkpoint: Checkpoint, plan: MemoryPlan, threads: number): Promise<Estimate> {
  const hitRate = expectedHitRate(plan.residentShare, plan.expertBytesPerToken / (plan.expertBytes || 1));
  const missedBytes = plan.expertBytesPerToken * (1 - hitRate);
  const largest = [...checkpoint.tensors.values()].reduce((a, b) => (b.bytes > a.bytes ? b : a));
  const ramBytesPerSecond = measureRamBandwidth(threads);
  const diskBytesPerSecond = missedBytes > 0 ? await measureDiskBandwidth(largest.file) : undefined;
  const ramSeconds = (plan.trunkBytesPerToken + plan.expertBytesPerToken) / (ramBytesPerSecond ?? 0);
  const diskSeconds = missedBytes > 0 ? missedBytes / (diskBytesPerSecond ?? 0) : 0;
  const decodeTokensPerSecond = 1 / (ramSeconds + diskSeconds) || undefined;
  return { hitRate, ramBytesPerSecond, diskBytesPerSecond, decodeTokensPerSecond };
}

/** Rounded up, so that the figure shown is one that `--ram` accepts. */
const asRamFlag = (bytes: number): string => `--ram ${Math.ceil(bytes / 2 ** 20)}M`;

const bandwidth = (bytes: number | undefined): string | undefined =>
  bytes === undefined ? undefined : `${formatBytes(bytes)}/s, measured now`;

export async function plan(model: string, flags: ModelFlags): Promise<void> {
  const options = loadOptions(flags);
  const checkpoint = await locateModel(model, options);
  const reservedBytes = tokenizerBytes(checkpoint);
  const planned = await planRuntime(checkpoint, { ...options.runtime, reservedBytes }, options.onNotice);
  const { facts, plan: memory, gpu, backend, threads, trunk } = planned;
  const estimate = await estimateSpeed(checkpoint, memory, threads);
  if (gpu.cards.some(({ usedBytes }): boolean => usedBytes > 0))
    estimate.decodeTokensPerSecond = gpu.layouts[0].tokensPerSecond;

  if (flags.json)
    return printJson({ ...memory, architecture: facts.architecture, backend, threads, trunk, gpu, estimate });
  const hasExperts = memory.expertBytes > 0;
  const cachedShare = `${formatPercent(memory.residentShare)} of ${formatBytes(memory.expertBytes)}${gpu.hitRate > 0 ? " with the cards'" : ""}`;
  const speed = estimate.decodeTokensPerSecond;
  printRows([
    ["Model", `${checkpoint.name} (${facts.architecture})`],
    ["Backend", `${backend}, ${formatCount(threads, "thread")}`],
    ["Context", `${memory.context} tokens, in chunks of ${memory.chunk}`],
    ["Answers at once", memory.sequences > 1 && String(memory.sequences)],
    ["Memory", `${formatBytes(memory.totalBytes)}, of a budget of ${formatBytes(memory.budgetBytes)}`],
    [gpu.cards.length > 0 ? "  Node, tokenizer, driver" : "  Node and tokenizer", formatBytes(memory.runtimeBytes)],
    ["  lent to the GPU", memory.unifiedBytes > 0 && formatBytes(memory.unifiedBytes)],
    ["  trunk", formatBytes(memory.trunkBytes) + (trunk === "keep" ? "" : `, quantised to ${trunk}`)],
    ["  state", formatBytes(memory.stateBytes)],
    ["  scratch", formatBytes(memory.scratchBytes)],
    ["  experts in transit", hasExperts && formatBytes(memory.transitBytes)],
    ["  expert cache", hasExperts && `${formatBytes(memory.expertCacheBytes)}, ${cachedShare}`],
    ["Smallest budget", `${formatBytes(memory.minimumBytes)} (${asRamFlag(memory.minimumBytes)})`],
    ...gpuRows(gpu),
    ["Decoding, estimated", speed ? `up to ${formatRate(speed)}` : "unknown: bandwidth was not measured"],
    ["  RAM reads", bandwidth(estimate.ramBytesPerSecond)],
    ["  disk reads", bandwidth(estimate.diskBytesPerSecond)],
    ["  assumed hit rate", hasExperts && formatPercent(estimate.hitRate)],
  ]);
}
