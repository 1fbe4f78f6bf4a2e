// Finds a model's prediction head, in its own files or in a side file, and builds it.
import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { headFilesBeside } from "../formats/head-files.js";
import { openCheckpoint } from "../formats/open.js";
import type { PredictionHeadParts } from "../pass/prediction-head.js";
import type { TrunkForm } from "../quant/encoders.js";
import { Builder } from "./builder.js";
import { headWeights } from "./parts/prediction-head.js";
import { streamCount } from "./qwen4-exp.js";
import { architectureOf, type BuiltModel } from "./registry.js";

/** A head whose weights are listed, but not read. Its builder has none of the model's weights or state. */
export interface BuiltHead {
  readonly parts: PredictionHeadParts;
  readonly builder: Builder;
}

/** Undefined if these files have no head. */
export function buildHead(source: Checkpoint, trunkForm?: TrunkForm): BuiltHead | undefined {
  const architecture = architectureOf(source);
  if (!architecture.buildHead) return undefined;
  const builder = new Builder(source, trunkForm);
  return headWeights(builder) && { parts: architecture.buildHead(builder), builder };
}

/** The head uses the model's embeddings, so a side file may leave its copy out. */
function openSideFile(path: string, { parts }: BuiltModel): Checkpoint {
  const side = openCheckpoint(path);
  if (side.format !== "gguf") return side;
  const { body, embeddings } = parts;
  return { ...side, tensors: new Map([[`${embeddings[1]}.weight`, body.require(embeddings)], ...side.tensors]) };
}

/** Why a side file's head is not for this model, if it is not. */
function mismatchOf(side: Checkpoint, checkpoint: Checkpoint, { parts }: BuiltModel): string | undefined {
  if (side.architecture !== checkpoint.architecture && side.architecture !== architectureOf(checkpoint).name[1]) {
    return `its architecture is ${side.architecture}, and the model's is ${checkpoint.architecture}`;
  }
  const builder = new Builder(side);
  if (!architectureOf(side).buildHead || !headWeights(builder)) return "it has no prediction head";
  const size = (["layers", "hidden", "vocabulary"] as const).find((key): boolean => builder[key] !== parts[key]);
  return size && `it is for a model with ${size} ${builder[size]}, and this one has ${parts[size]}`;
}

/** Building the head checks its tensors. It must also take as many residual streams as the model has. */
function checked(source: Checkpoint, { parts }: BuiltModel): Checkpoint {
  const { builder } = buildHead(source) as BuiltHead;
  if (streamCount(builder) !== streamCount(parts)) builder.settings.refuse("its residual streams are not the model's");
  return source;
}

/**
 * The files that hold a model's head: those that the user `named`, the model's own, or a side file that suits it. A head
 * that nobody asked for must not keep a model from running, so its faults are notices.
 */
export function locateHead(
  checkpoint: Checkpoint,
  model: BuiltModel,
  named: string | undefined,
  notice: (message: string) => void,
): Checkpoint | undefined {
  if (named !== undefined) {
    const side = openSideFile(named, model);
    const mismatch = mismatchOf(side, checkpoint, model);
    if (!mismatch) return checked(side, model);
    throw new TierwiseError(
      `${named} cannot draft for ${checkpoint.name}: ${mismatch}. Give this model's own mtp-*.gguf, or leave out --draft-model.`,
    );
  }
  if (!architectureOf(checkpoint).buildHead) return undefined;
  for (const path of [undefined, ...headFilesBeside(checkpoint)]) {
    try {
      const source = path === undefined ? checkpoint : openSideFile(path, model);
      if (!mismatchOf(source, checkpoint, model)) return checked(source, model);
    } catch (error) {
      if (!(error instanceof TierwiseError)) throw error;
      notice(
        `The prediction head of ${path ?? checkpoint.name} is left out, which changes no answer. ${error.message}`,
      );
    }
  }
  return undefined;
}
