import type { Checkpoint } from "../formats/checkpoint.js";
import { buildModel } from "../models/registry.js";
import { LoadedModel } from "./runtime-model.js";
import { drawBlueprint, factsOf } from "./runtime-plan.js";
import type { LoadObserver, ModelFacts, Runtime, RuntimeOptions } from "./runtime-types.js";

export const describeModel = (checkpoint: Checkpoint): ModelFacts => factsOf(checkpoint, buildModel(checkpoint));

/** Reads no weights, and refuses whatever loading would refuse. */
export async function planRuntime(
  checkpoint: Checkpoint,
  options: RuntimeOptions,
): Promise<Pick<Runtime, "facts" | "plan" | "backend" | "threads" | "trunk"> & { trunkNotice?: string }> {
  const { model, facts, memory, choice, threads, trunkNotice } = await drawBlueprint(checkpoint, options);
  return { facts, plan: memory, backend: choice.name, threads, trunk: model.parts.trunk.form, trunkNotice };
}

export async function loadRuntime(
  checkpoint: Checkpoint,
  options: RuntimeOptions,
  observer: LoadObserver = {},
): Promise<Runtime> {
  const model = new LoadedModel(checkpoint, await drawBlueprint(checkpoint, options), options, observer);
  try {
    await model.load();
    return model;
  } catch (error) {
    await model.close();
    throw error;
  }
}
