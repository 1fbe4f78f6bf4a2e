import type { RuntimeOptions } from "../engine/planning/options.js";
import { TierwiseError } from "../errors.js";
import { openCheckpoint } from "../formats/open.js";
import { projectorFilesOf } from "../formats/projector-files.js";
import { towerPrefix } from "../models/vision-tower.js";
import { memoryLimits } from "../platform/memory.js";
import { findModel } from "../platform/stores/catalogue.js";

/** A body of this size holds a few of a phone's photographs, and costs the plan 264 MiB more than the usual one. */
const PICTURE_BODY_BYTES = 32 * 2 ** 20;
const LEAST_BUDGET_BYTES = 4 * 2 ** 30;

function hasTower(model: string): boolean {
  try {
    const checkpoint = openCheckpoint(findModel(model)?.path ?? model);
    return towerPrefix(checkpoint) !== undefined || projectorFilesOf(checkpoint).length > 0;
  } catch (error) {
    // It is not downloaded yet, or loading will say what is wrong with it.
    if (error instanceof TierwiseError) return false;
    throw error;
  }
}

/** The default of `--max-body` for models that read pictures. The server starts before any is downloaded or planned. */
export function pictureBodyBytes(models: readonly string[], { ramBytes, mmproj }: RuntimeOptions): number | undefined {
  const hasRoom = (ramBytes ?? memoryLimits().availableBytes) >= LEAST_BUDGET_BYTES;
  return hasRoom && (mmproj !== undefined || models.some(hasTower)) ? PICTURE_BODY_BYTES : undefined;
}
