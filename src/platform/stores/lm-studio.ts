// LM Studio's folder of models: `PUBLISHER/REPO/FILE`, with the names that they have on the hub.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { readJson, readText } from "../files.js";
import { type Checkout, isRepo, modelsIn, type Notice, repoFolders, skippingFaults } from "./store.js";

function modelFolders(): string[] {
  const pointer = join(homedir(), ".lmstudio-home-pointer");
  const pointed = existsSync(pointer) ? [readText(pointer).trim()] : [];
  const home = [...pointed, join(homedir(), ".lmstudio"), join(homedir(), ".cache", "lm-studio")].find(existsSync);
  if (home === undefined) return [];
  const settings = join(home, "settings.json");
  const chosen = existsSync(settings) ? readJson(settings).downloadsFolder : undefined;
  return [typeof chosen === "string" && chosen !== "" ? chosen : join(home, "models")];
}

export function lmStudioCheckouts(wanted: string | undefined, notice: Notice): Checkout[] {
  const checkoutOf = (repo: string, folder: string): Checkout[] =>
    skippingFaults(notice, () => [{ source: "lmstudio", repo, folder, refs: ["main"], models: modelsIn(folder) }]);
  return skippingFaults(notice, modelFolders).flatMap((root: string): Checkout[] =>
    repoFolders(root, notice).flatMap((repo) => (isRepo(repo, wanted) ? checkoutOf(repo, join(root, repo)) : [])),
  );
}
