// The plan of one model, in full.
import { formatBytes } from "../../errors.js";
import type { Inspected } from "../../library/inspect.js";
import type { MemoryPlan } from "../../policy/plan.js";
import { formatCount, formatPercent, formatRate, type Row } from "../output.js";
import { showNotice } from "../progress.js";
import { gpuRows } from "./gpu-rows.js";
import { freeDownloadBytes, type Planner } from "./planner.js";

export interface Report {
  readonly json: object;
  readonly rows: Row[];
}

/** Rounded up, so that the figure shown is one that `--ram` accepts. */
const asRamFlag = (bytes: number): string => `--ram ${Math.ceil(bytes / 2 ** 20)}M`;

const bandwidth = (bytes: number | undefined): string | undefined =>
  bytes === undefined ? undefined : `${formatBytes(bytes)}/s, measured now`;

function memoryRows(memory: MemoryPlan, trunk: string, hasCards: boolean): Row[] {
  return [
    ["Memory", `${formatBytes(memory.totalBytes)}, of a budget of ${formatBytes(memory.budgetBytes)}`],
    [hasCards ? "  Node, tokenizer, driver" : "  Node and tokenizer", formatBytes(memory.runtimeBytes)],
    ["  lent to the GPU", memory.unifiedBytes > 0 && formatBytes(memory.unifiedBytes)],
    ["  trunk", formatBytes(memory.trunkBytes) + (trunk === "keep" ? "" : `, quantised to ${trunk}`)],
    ["  state", formatBytes(memory.stateBytes)],
    ["  scratch", formatBytes(memory.scratchBytes)],
    // The slots that experts pass through keep them too, so the two are one figure here.
    ["  expert cache", memory.expertBytes > 0 && formatBytes(memory.transitBytes + memory.expertCacheBytes)],
  ];
}

export async function planModel(planner: Planner, { checkpoint, download }: Inspected): Promise<Report> {
  const planned = await planner.plan(checkpoint, {}, showNotice);
  const { facts, plan: memory, gpu, backend, threads, trunk } = planned;
  const { expertBytes, residentShare, minimumBytes } = memory;
  let largest = { file: "", bytes: -1 };
  for (const tensor of checkpoint.tensors.values()) if (tensor.bytes > largest.bytes) largest = tensor;
  const estimate = await planner.estimate(planned, download ? undefined : largest.file);
  const speed = estimate.decodeTokensPerSecond;
  const freeBytes = download && freeDownloadBytes();
  const room = (bytes: number, free = Infinity): string =>
    `${formatBytes(bytes)}${free === Infinity ? "" : `, ${bytes > free ? "but only" : "and"} ${formatBytes(free)} is free`}`;
  const held = `${formatBytes(Math.round(residentShare * expertBytes))}, ${formatPercent(residentShare)} of ${formatBytes(expertBytes)}`;

  const json = { ...memory, architecture: facts.architecture, backend, threads, trunk, gpu, estimate };
  return {
    json: { ...json, downloadBytes: download?.bytes ?? 0 },
    rows: [
      ["Model", `${checkpoint.name} (${facts.architecture})`],
      ["Download", download && room(download.bytes, freeBytes)],
      ["Backend", `${backend}, ${formatCount(threads, "thread")}`],
      ["Context", `${memory.context} tokens, in chunks of ${memory.chunk}`],
      ["Answers at once", memory.sequences > 1 && String(memory.sequences)],
      ...memoryRows(memory, trunk, gpu.cards.length > 0),
      [
        "Prediction head",
        memory.predictionHeadBytes !== undefined &&
          `${formatBytes(memory.predictionHeadBytes)}, of the trunk and the state`,
      ],
      [
        "Vision tower",
        memory.visionBytes !== undefined && `${formatBytes(memory.visionBytes)}, of the scratch and the trunk`,
      ],
      ["Experts kept", expertBytes > 0 && `${held}${gpu.hitRate > 0 ? ", with the cards'" : ""}`],
      [
        "Smallest budget",
        `${formatBytes(minimumBytes)} (${asRamFlag(minimumBytes)}), with a context of ${memory.minimumContext} tokens`,
      ],
      ...gpuRows(gpu),
      ["Decoding, estimated", speed ? `up to ${formatRate(speed)}` : "unknown: bandwidth was not measured"],
      ["  RAM reads", bandwidth(estimate.ramBytesPerSecond)],
      ["  disk reads", bandwidth(estimate.diskBytesPerSecond)],
      ["  assumed hit rate", expertBytes > 0 && formatPercent(estimate.hitRate)],
    ],
  };
}
