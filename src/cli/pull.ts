import { TierwiseError } from "../errors.js";
import { fetchModel } from "../library/locate.js";
import type { OutputFlags } from "./flags.js";
import { printable, printJson } from "./output.js";
import { showProgress } from "./progress.js";

export async function pull(model: string, flags: OutputFlags): Promise<void> {
  if (!model.startsWith("hf:")) {
    throw new TierwiseError(`${model} does not name a model to download. Write it as hf:owner/repo[:QUANT].`);
  }
  const path = await fetchModel(model, { onProgress: showProgress });
  if (flags.json) printJson({ path });
  else process.stdout.write(printable(`${path}\n`));
}
