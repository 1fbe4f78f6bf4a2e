import { resolve } from "node:path";
import { formatBytes, TierwiseError } from "../errors.js";
import { parseHubName } from "../platform/hub/name.js";
import { removeDownload } from "../platform/hub/remove.js";
import { findModel, listModels } from "../platform/stores/catalogue.js";
import { SOURCE_TITLES, type StoredModel } from "../platform/stores/store.js";
import type { OutputFlags } from "./flags.js";
import { printable, printJson, printNote } from "./output.js";

function refusal(text: string): TierwiseError {
  const model = findModel(text);
  if (!model || model.source === "tierwise") {
    return new TierwiseError(`tierwise did not download ${text}, so it removes nothing. See \`tierwise list\`.`);
  }
  const ways = {
    huggingface: "with `hf cache rm`",
    lmstudio: "in LM Studio",
    ollama: `with \`ollama rm ${model.title}\``,
  };
  return new TierwiseError(
    `${model.name} belongs to ${SOURCE_TITLES[model.source]}, and tierwise removes only what it downloaded. ` +
      `Remove it ${ways[model.source]}.`,
  );
}

export async function rm(text: string, flags: OutputFlags): Promise<void> {
  const atPath = (model: StoredModel): boolean => model.path === resolve(text);
  // A path that `list` or `pull` gave will do too.
  const listed = parseHubName(text) ? undefined : listModels(printNote).find(atPath);
  const name = listed && listed.source !== "tierwise" ? undefined : parseHubName(listed?.name ?? text);
  const removal = name && (await removeDownload(name));
  if (!removal) throw refusal(listed?.name ?? text);
  if (flags.json) printJson(removal);
  else process.stdout.write(printable(`Removed ${removal.name}, which freed ${formatBytes(removal.freedBytes)}.\n`));
}
