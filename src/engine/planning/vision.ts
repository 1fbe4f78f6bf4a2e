// What reading pictures takes, and whether the budget has room for it.
import { PICTURE_LIMITS } from "../../formats/pictures/header.js";
import type { NoSight } from "../../formats/pictures/views.js";
import { TowerPass } from "../../layers/vision.js";
import type { FoundTower } from "../../models/vision.js";
import { sum } from "../../numbers.js";
import { type MemoryPlan, OverBudget } from "../../policy/plan.js";
import type { RuntimeOptions } from "./options.js";
import type { Arithmetic } from "./sizing.js";

const MIB = 2 ** 20;
/** It leaves a screenshot of 1920 x 1080 at its size. */
const USUAL_IMAGE_TOKENS = 2048;
/** The decoder's code and buffers, a picture's pixels before and after resizing, and copies of its file. */
const DECODING_BYTES = 128 * MIB;
/** As many as `--parallel auto` may choose. */
const AUTOMATIC_SEQUENCES = 4;

export interface SizedTower extends FoundTower {
  /** Of one picture, and of all whose embeddings are held. */
  readonly mostTokens: number;
  readonly heldTokens: number;
  /** All that the plan sets aside, and the part of it that is in use only while a picture is encoded. */
  readonly bytes: number;
  readonly workBytes: number;
  /** Whether its weights stay in RAM after the first picture. Otherwise each picture reads them, a stage at a time. */
  readonly keepsWeights: boolean;
}

export function sizeTower(
  tower: FoundTower,
  hidden: number,
  { valueBytes }: Arithmetic,
  options: RuntimeOptions,
): SizedTower {
  const { imageMaxTokens = USUAL_IMAGE_TOKENS, sequences = 1 } = options;
  const { shape, stages } = tower;
  const sight = tower.sight("", imageMaxTokens);
  const { mostTokens, tokenSide } = sight;
  const viewTokens = sight.kind === "tiled" ? (sight.tileSide / tokenSide) ** 2 : mostTokens;
  const heldTokens = mostTokens * (sequences === "auto" ? AUTOMATIC_SEQUENCES : sequences);
  const stageBytes = Math.max(...stages.map(({ trunk }): number => trunk.bytes + trunk.stagingBytes));
  const arenaBytes = TowerPass.arenaBytes(shape, valueBytes, viewTokens * shape.groupSide ** 2);
  // Decoding ends before the tower starts.
  const workBytes = Math.max(stageBytes + arenaBytes, PICTURE_LIMITS.wholeBytes);
  const morePixelBytes = 6 * tokenSide ** 2 * Math.max(mostTokens - USUAL_IMAGE_TOKENS, 0);
  const bytes = workBytes + DECODING_BYTES + morePixelBytes + 4 * hidden * heldTokens;
  return { ...tower, mostTokens, heldTokens, bytes, workBytes, keepsWeights: false };
}

interface Planned {
  readonly memory: MemoryPlan;
  readonly cards?: unknown;
}

/**
 * Plans with room for pictures, which `plan` is to set aside. Where the budget lacks it and the user named no tower, the
 * model runs without. Weights are kept only in memory that nothing else wants.
 */
export async function planWithTower<Plan extends Planned>(
  tower: SizedTower | NoSight,
  options: RuntimeOptions,
  plan: (asideBytes: number) => Promise<Plan>,
): Promise<Plan & { vision: SizedTower | NoSight }> {
  if (tower.kind === "none") return { ...(await plan(0)), vision: tower };
  const isOptional = options.mmproj === undefined;
  let planned: Plan;
  try {
    planned = await plan(tower.bytes);
  } catch (error) {
    if (!(error instanceof OverBudget && isOptional)) throw error;
    const least = `--ram ${Math.ceil(error.minimumBytes / MIB)}M`;
    const reason = `The memory budget has no room for this model's vision tower. Use ${least} or more.`;
    return { ...(await plan(0)), vision: { kind: "none", reason } };
  }
  const { memory, cards } = planned;
  const weightBytes = sum(tower.stages.map(({ trunk }): number => trunk.bytes));
  const keepsWeights = !cards && memory.residentShare === 1 && memory.totalBytes + weightBytes <= memory.budgetBytes;
  const keptBytes = keepsWeights ? weightBytes : 0;
  return {
    ...planned,
    vision: { ...tower, keepsWeights },
    memory: {
      ...memory,
      visionBytes: tower.bytes + keptBytes,
      totalBytes: memory.totalBytes + keptBytes,
      trunkBytes: memory.trunkBytes + keptBytes,
      runtimeBytes: memory.runtimeBytes - tower.bytes,
      scratchBytes: memory.scratchBytes + tower.bytes,
      minimumBytes: memory.minimumBytes - (isOptional ? tower.bytes : 0),
    },
  };
}
