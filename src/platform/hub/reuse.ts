// Spares the download of a large file that this machine already has under another name.
import { linkSync, mkdirSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { baseName } from "../file-names.js";
import { filesUnder, sizeOnDisk } from "../folders.js";
import { cacheBlobs } from "../stores/hugging-face.js";
import { ollamaBlobs } from "../stores/ollama.js";
import { type Checkout, silently, skippingFaults } from "../stores/store.js";
import type { HubClient, RemoteFile } from "./client.js";
import { isIntact } from "./download.js";
import type { PlacedFile } from "./side-files.js";

interface Twin {
  readonly path: string;
  readonly isOurs: boolean;
}

/** A store that cannot be read has no twins, and the search for the model has already said so. */
const quietly = <T>(find: () => T[]): T[] => skippingFaults(silently, find);

/** A blob is named after its checksum. Any other file has to be read. */
async function findTwin(hub: HubClient, file: RemoteFile, checkouts: readonly Checkout[]): Promise<Twin | undefined> {
  const { kind, hex } = file.checksum;
  if (kind !== "sha256" || !/^[0-9a-f]{64}$/.test(hex)) return undefined;
  for (const path of [...quietly(() => cacheBlobs(hub.name.repo, hex)), ...ollamaBlobs(hex)]) {
    if (quietly(() => [sizeOnDisk(path)])[0] === file.bytes) return { path, isOurs: false };
  }
  for (const { folder, source } of checkouts) {
    for (const name of quietly(() => [...filesUnder(folder).keys()])) {
      const path = join(folder, name);
      const isTwin = name.endsWith(baseName(file.path)) && (await isIntact(path, file, hub.signal));
      if (isTwin) return { path, isOurs: source === "tierwise" };
    }
  }
  return undefined;
}

/**
 * Our own files get hard links, so that either name can be removed. Another program's get symbolic links, so that it
 * can still free their space, or hard links where Windows allows no others.
 */
function link({ path, isOurs }: Twin, target: string): boolean {
  const real = realpathSync(path);
  mkdirSync(dirname(target), { recursive: true });
  rmSync(target, { force: true });
  return (isOurs ? [linkSync] : [symlinkSync, linkSync]).some((make): boolean => {
    try {
      make(real, target);
      return true;
    } catch {
      return false;
    }
  });
}

/** Links into `folder` those of `files` that the machine has, and gives the rest. */
export async function linkTwins(
  hub: HubClient,
  files: readonly PlacedFile[],
  folder: string,
  checkouts: readonly Checkout[],
): Promise<PlacedFile[]> {
  const rest: PlacedFile[] = [];
  for (const file of files) {
    const target = join(folder, file.target);
    const twin = sizeOnDisk(target) === file.bytes ? undefined : await findTwin(hub, file, checkouts);
    if (!twin || !link(twin, target)) rest.push(file);
  }
  return rest;
}
