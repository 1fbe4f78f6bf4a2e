import type { Engine } from "../engine/worker/client.js";
import type { Status } from "../engine/worker/status.js";

export type { Status };

// Kept beside the models rather than on them, because whatever a `Model` has is public for good.
const engines = new WeakMap<object, Engine>();

export function watchModel<Model extends object>(model: Model, engine: Engine): Model {
  engines.set(model, engine);
  return model;
}

function engineOf(model: object): Engine {
  const engine = engines.get(model);
  if (!engine) throw new TypeError("This is not a model that loadModel gave.");
  return engine;
}

/** Answered between passes, so it can take as long as a chunk of a prompt does. */
export const statusOf = (model: object): Promise<Status> => engineOf(model).call("status", undefined);

/** Why the model's thread has died, if it has. Closing is no failure. */
export const failureOf = (model: object): Error | undefined => engineOf(model).failure;
