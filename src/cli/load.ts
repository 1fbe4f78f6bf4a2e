import { Engine } from "../engine/worker/client.js";
import type { Loaded, LoadRequest } from "../engine/worker/service.js";
import { type CheckedLoadOptions, checkLoadOptions } from "../library/load-options.js";
import { flagName, type ModelFlags } from "./flags.js";
import { clearProgress, showNotice, showProgress } from "./progress.js";

/** Checks the model flags among a command's flags, and sends progress and notices to the terminal. */
export function loadOptions(flags: ModelFlags): CheckedLoadOptions {
  const { ram, expertCache, backend, precision, trunk, context, threads, chunk, heat, directIo } = flags;
  const options = { ram, expertCache, backend, precision, trunk, context, threads, chunk, heat, directIo };
  const cards = { gpu: flags.gpu, vram: flags.vram, place: flags.place, home: flags.home, probe: flags.probe };
  const decoding = { head: flags.head, draft: flags.draft, draftModel: flags.draftModel };
  const seeing = { mmproj: flags.mmproj, imageMaxTokens: flags.imageMaxTokens };
  const serving = { parallel: flags.parallel, prefixDisk: flags.prefixDisk };
  return {
    ...checkLoadOptions({ ...options, ...cards, ...decoding, ...seeing, ...serving }, flagName),
    onProgress: showProgress,
    onNotice: showNotice,
  };
}

/** Loads a model without its tokenizer, for the length of `work`. */
export async function withEngine<T>(
  request: LoadRequest,
  work: (engine: Engine, loaded: Loaded) => Promise<T>,
): Promise<T> {
  const engine = new Engine(showNotice);
  try {
    const loaded = await engine.call("load", request, { onEvent: (step) => showProgress({ phase: "load", ...step }) });
    return await work(engine, loaded);
  } finally {
    clearProgress();
    await engine.close();
  }
}
