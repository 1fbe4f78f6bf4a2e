// Finds a model's vision tower, in its own files or in a side file.
import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { NO_TOWER, type NoSight } from "../formats/pictures/views.js";
import { openProjector, projectorFilesOf } from "../formats/projector-files.js";
import type { Builder } from "./builder.js";
import { ropeName } from "./parts/rope.js";
import type { BuiltModel } from "./registry.js";
import { type BuiltTower, buildTower, type TowerKind, towerPrefix } from "./vision-tower.js";

/** By architecture. A GGUF calls SmolVLM's text model a Llama. */
const TOWER_KINDS: Readonly<Record<string, TowerKind>> = {
  qwen3_5: "qwen3vl_merger",
  qwen3_5_moe: "qwen3vl_merger",
  qwen4: "qwen3vl_merger",
  qwen4_exp: "qwen3vl_merger",
  qwen4_moe: "qwen3vl_merger",
  idefics3: "idefics3",
  llama: "idefics3",
};

export interface FoundTower extends BuiltTower {
  readonly kind: TowerKind;
  /** With M-RoPE: how many of the text model's pairs turn by time, by row and by column. */
  readonly ropeSections?: readonly number[];
}

function ropeSectionsOf({ settings }: Builder): number[] {
  const sections = settings.list(ropeName(settings, "mrope_section", "rope.dimension_sections")) ?? [11, 11, 10];
  if (sections.length < 3 || !sections.every(Number.isInteger)) settings.refuse("its M-RoPE needs three sections");
  if (!settings.flag(ropeName(settings, "mrope_interleaved", "rope.mrope_interleaved"), true))
    settings.refuse("its M-RoPE is not interleaved, which is unsupported");
  return sections as number[];
}

function towerIn(source: Checkpoint, kind: TowerKind, { parts }: BuiltModel): FoundTower {
  const { projector_type: common, "vision.projector_type": stated = common ?? kind } = source.config;
  if (stated !== kind || towerPrefix(source) === undefined) {
    throw new TierwiseError(`${source.path} is not this model's vision projector. Give the one that came with it.`);
  }
  const ropeSections = kind === "qwen3vl_merger" ? ropeSectionsOf(parts) : undefined;
  return { ...buildTower(source, kind, parts.hidden), kind, ropeSections };
}

/**
 * The tower in the file that the user `named`, the model's own, or one in a side file that suits it. A tower that nobody
 * asked for must not keep a model from running, so its fault is told to whoever sends a picture.
 */
export function locateTower(checkpoint: Checkpoint, model: BuiltModel, named?: string): FoundTower | NoSight {
  const kind = TOWER_KINDS[model.architecture];
  if (named !== undefined) {
    if (!kind) throw new TierwiseError(`--mmproj does not apply to ${checkpoint.name}. ${NO_TOWER.reason}`);
    return towerIn(openProjector(named), kind, model);
  }
  if (!kind) return NO_TOWER;
  let fault: string | undefined;
  for (const path of [...(towerPrefix(checkpoint) === undefined ? [] : [undefined]), ...projectorFilesOf(checkpoint)]) {
    try {
      return towerIn(path === undefined ? checkpoint : openProjector(path), kind, model);
    } catch (error) {
      if (!(error instanceof TierwiseError)) throw error;
      fault ??= `This model's vision tower cannot be used. ${error.message}`;
    }
  }
  if (fault) return { kind: "none", reason: fault };
  const remedy = "Put its mmproj-*.gguf beside it, or name that with --mmproj.";
  return model.architecture === "llama"
    ? NO_TOWER
    : { kind: "none", reason: `This model's files have no vision tower. ${remedy}` };
}
