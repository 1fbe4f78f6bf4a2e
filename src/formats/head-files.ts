import { readdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ggufNames, PREDICTION_HEAD, partNames, sideFileKind } from "../platform/file-names.js";
import type { Checkpoint } from "./checkpoint.js";

/** A folder that cannot be listed has no side files to offer. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

export function sharedLength(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/**
 * The `mtp-*.gguf` files beside a GGUF, or in `MTP/` there. Those whose names are most like the model's come first, and
 * of such the smaller. A model in parts usually has a folder to itself, so the one above is searched too.
 */
export function headFilesBeside({ path }: Checkpoint): string[] {
  if (!/\.gguf$/i.test(path)) return [];
  const parents = [dirname(path), ...(partNames(path).length > 1 ? [dirname(dirname(path))] : [])];
  const folders = parents.flatMap((parent: string): string[] => [
    parent,
    ...namesIn(parent).flatMap((name: string) => (/^mtp$/i.test(name) ? join(parent, name) : [])),
  ]);
  const files = folders.flatMap((folder: string) =>
    ggufNames(namesIn(folder))
      .filter((name: string): boolean => sideFileKind(name) === PREDICTION_HEAD)
      .map((name: string) => ({
        path: join(folder, name),
        likeness: sharedLength(name.toLowerCase(), `mtp-${basename(path).toLowerCase()}`),
        bytes: statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0,
      })),
  );
  return files.sort((a, b): number => b.likeness - a.likeness || a.bytes - b.bytes).map((file): string => file.path);
}
