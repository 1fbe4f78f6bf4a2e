import { TierwiseError } from "../errors.js";
import { fetchModel } from "../library/locate.js";
import { parseHubName } from "../platform/hub/name.js";
import type { OutputFlags } from "./flags.js";
import { printable, printJson } from "./output.js";
import { showNotice, showProgress } from "./progress.js";

export async function pull(model: string, flags: OutputFlags): Promise<void> {
  const name = parseHubName(model);
  if (!name) {
    throw new TierwiseError(
      `${model} does not name a model to download. Write it as hf:owner/repo[:QUANT]. ` +
        "A model from Ollama's library is fetched with `ollama pull`, and then runs as ollama:NAME.",
    );
  }
  const { path } = await fetchModel(name, { onProgress: showProgress, onNotice: showNotice, completes: true });
  if (flags.json) printJson({ path });
  else process.stdout.write(printable(`${path}\n`));
}
