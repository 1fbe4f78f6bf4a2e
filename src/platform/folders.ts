// Looks through folders that other programs may be changing, or may never have made.
import { readdirSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { errorCode, explainFileError } from "./file-errors.js";

const ABSENT = ["ENOENT", "ENOTDIR", "ELOOP"];
/** Deeper than any repository's models lie. It also ends a loop of links. */
const MAX_DEPTH = 5;

function unlessAbsent<T>(path: string, look: (path: string) => T): T | undefined {
  try {
    return look(path);
  } catch (error) {
    if (ABSENT.includes(errorCode(error) ?? "")) return undefined;
    throw explainFileError(error, "read", path);
  }
}

const statsOf = (path: string): Stats | undefined => unlessAbsent(path, (): Stats => statSync(path));

/** A link has the size of its target. */
export const sizeOnDisk = (path: string): number | undefined => statsOf(path)?.size;

export const namesIn = (folder: string): string[] =>
  unlessAbsent(folder, (): string[] => readdirSync(folder).sort()) ?? [];

/** The size of each file under a folder, by its `/`-separated name. Links are followed, and hidden names left out. */
export function filesUnder(folder: string): Map<string, number> {
  const sizes = new Map<string, number>();
  const visit = (steps: readonly string[]): void => {
    for (const name of namesIn(join(folder, ...steps))) {
      const stats = name.startsWith(".") ? undefined : statsOf(join(folder, ...steps, name));
      if (stats?.isFile()) sizes.set([...steps, name].join("/"), stats.size);
      else if (stats?.isDirectory() && steps.length < MAX_DEPTH) visit([...steps, name]);
    }
  };
  visit([]);
  return sizes;
}
