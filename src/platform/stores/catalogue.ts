// The models at hand, in tierwise's downloads and in other programs' stores.
import { existsSync, realpathSync } from "node:fs";
import { TierwiseError } from "../../errors.js";
import { parseHubName } from "../hub/name.js";
import { findCheckouts, LocalCopies, storedModel } from "./checkouts.js";
import { lmStudioCheckouts } from "./lm-studio.js";
import { findOllamaModel, OLLAMA_PREFIX, ollamaModels } from "./ollama.js";
import { type Checkout, type ModelPath, type Notice, type StoredModel, silently } from "./store.js";

const LM_STUDIO_PREFIX = "lmstudio:";

/** Every model of which all the files are on this machine, each under a name of its own. It reads no model's header. */
export function listModels(notice: Notice = silently): StoredModel[] {
  const byName = new Map<string, StoredModel>();
  const add = (...spellings: StoredModel[]): void => {
    const model = spellings.find(({ name }: StoredModel): boolean => !byName.has(name.toLowerCase()));
    if (model) byName.set(model.name.toLowerCase(), model);
  };
  const seen = new Set<string>();
  for (const checkout of findCheckouts(undefined, notice)) {
    for (const entry of checkout.models.keys()) {
      const model = storedModel(checkout, entry);
      // Snapshots in the Hugging Face cache share the files that did not change between them.
      const file = checkout.commit ? realpathSync(model.path) : model.path;
      if (!seen.has(file)) add(model, storedModel(checkout, entry, true));
      seen.add(file);
    }
  }
  for (const model of ollamaModels(notice)) add(model);
  return [...byName.values()];
}

function findLmStudioModel(name: string, notice: Notice): StoredModel {
  const wanted = name.toLowerCase();
  const all = lmStudioCheckouts(undefined, notice).flatMap((checkout: Checkout): StoredModel[] =>
    Array.from(checkout.models.keys(), (entry: string): StoredModel => storedModel(checkout, entry)),
  );
  const inRepo = all.filter((model: StoredModel): boolean => model.name.toLowerCase().startsWith(`${wanted}:`));
  const found = all.find((model) => model.name.toLowerCase() === wanted) ?? (inRepo.length === 1 && inRepo[0]);
  if (found) return found;
  throw new TierwiseError(
    inRepo.length > 0
      ? `${name} is several models. Name one of them: ${inRepo.map((model) => model.name).join(", ")}.`
      : `LM Studio has no model ${name.slice(LM_STUDIO_PREFIX.length)}. See \`tierwise list\`.`,
  );
}

/**
 * The model behind a name that `listModels` gives, or another spelling of it, without using the network. A path gives
 * nothing, and so does a hub's model that is not here. An unknown `ollama:` or `lmstudio:` name is refused.
 */
export function findModel(name: string, notice: Notice = silently): StoredModel | undefined {
  const hubName = parseHubName(name);
  if (hubName) {
    const copies = new LocalCopies(hubName, notice);
    return copies.exact() ?? copies.likely();
  }
  if (existsSync(name)) return undefined;
  if (name.startsWith(OLLAMA_PREFIX)) return findOllamaModel(name.slice(OLLAMA_PREFIX.length), notice);
  return name.startsWith(LM_STUDIO_PREFIX) ? findLmStudioModel(name, notice) : undefined;
}

/** What to open for a path, or for a name that is not a hub's. */
export function resolveLocal(text: string, notice?: Notice): ModelPath {
  if (text === "") throw new TierwiseError("The model's name is empty. Give a path, or hf:owner/repo.");
  const stored = findModel(text, notice);
  if (stored || existsSync(text)) return stored ?? { path: text };
  // Users of Ollama and llama.cpp leave out the prefix.
  const meant = listModels()
    .map(({ name }: StoredModel): string => name)
    .filter((name: string): boolean =>
      `${name.slice(name.indexOf(":") + 1)}:`.toLowerCase().startsWith(`${text.toLowerCase()}:`),
    );
  if (meant.length > 0) throw new TierwiseError(`${text} does not exist as a path. Write ${meant.join(", or ")}.`);
  return { path: text };
}
