import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";

function systemCacheFolder(): string {
  const { LOCALAPPDATA, XDG_CACHE_HOME } = process.env;
  if (process.platform === "win32") return LOCALAPPDATA || join(homedir(), "AppData", "Local");
  if (process.platform === "darwin") return join(homedir(), "Library", "Caches");
  return XDG_CACHE_HOME && isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(homedir(), ".cache");
}

/** A path in the folder for downloads, heat and saved prefixes. Nothing is created. */
export const homeFolder = (...parts: string[]): string =>
  join(resolve(process.env.TIERWISE_HOME || join(systemCacheFolder(), "tierwise")), ...parts);
