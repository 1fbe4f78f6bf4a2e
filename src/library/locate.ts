import type { Checkpoint } from "../formats/checkpoint.js";
import { openCheckpoint } from "../formats/open.js";
import { resolveModel } from "../platform/hub.js";
import type { LoadOptions } from "./load-options.js";

/** Opens a path or an `hf:` name, downloading it first if need be. */
export async function locateModel(
  model: string,
  { signal, onProgress }: Pick<LoadOptions, "signal" | "onProgress">,
): Promise<Checkpoint> {
  const report = (done: number, total: number): void => onProgress?.({ phase: "download", done, total });
  return openCheckpoint(await resolveModel(model, { signal, onProgress: report }));
}
