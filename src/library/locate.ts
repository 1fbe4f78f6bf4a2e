// From a model's name to its checkpoint. `docs/finding-models.md` lists the forms of a name.
import type { Checkpoint } from "../formats/checkpoint.js";
import { openCheckpoint } from "../formats/open.js";
import { type HubName, parseHubName } from "../platform/hub/name.js";
import type { PullOptions } from "../platform/hub/pull.js";
import { resolveLocal } from "../platform/stores/catalogue.js";
import type { StoredModel } from "../platform/stores/store.js";
import { type LoadOptions, warn } from "./load-options.js";

type Watcher = Pick<LoadOptions, "signal" | "onProgress" | "onNotice">;

/** Downloads a model if it is nowhere on this machine, unless its headers show that it could not be run. */
export async function fetchModel(
  name: HubName,
  watcher: Watcher & Pick<PullOptions, "completes">,
): Promise<StoredModel> {
  const { signal, onProgress, onNotice = warn, completes } = watcher;
  const { pullModel } = await import("../platform/hub/pull.js");
  return pullModel(name, {
    signal,
    onNotice,
    completes,
    onProgress: ({ doneBytes, totalBytes }) => onProgress?.({ phase: "download", done: doneBytes, total: totalBytes }),
    vet: async (model) => (await import("./inspect.js")).checkSupport(model),
  });
}

/** Opens a path, a name that `listModels` gives, or a model on the hub, which is downloaded if need be. */
export async function locateModel(model: string, watcher: Watcher): Promise<Checkpoint> {
  const name = parseHubName(model);
  const { path, title } = name ? await fetchModel(name, watcher) : resolveLocal(model, watcher.onNotice ?? warn);
  return openCheckpoint(path, { name: title });
}
