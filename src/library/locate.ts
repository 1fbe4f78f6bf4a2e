import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { openCheckpoint } from "../formats/open.js";
import { resolveModel } from "../platform/hub/pull.js";
import type { LoadOptions } from "./load-options.js";

type Watcher = Pick<LoadOptions, "signal" | "onProgress">;

/** The local path of a path or an `hf:` name, which is downloaded if need be. */
export function fetchModel(model: string, { signal, onProgress }: Watcher): Promise<string> {
  return resolveModel(model, {
    signal,
    onProgress: ({ doneBytes, totalBytes }) => onProgress?.({ phase: "download", done: doneBytes, total: totalBytes }),
  });
}

export async function locateModel(model: string, watcher: Watcher): Promise<Checkpoint> {
  if (model === "") throw new TierwiseError("The model's name is empty. Give a path, or hf:owner/repo.");
  return openCheckpoint(await fetchModel(model, watcher));
}
