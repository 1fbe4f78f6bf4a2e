// The cache of huggingface_hub, which llama.cpp and vLLM fill too. @huggingface/hub's `scanCacheDir` is of no use here:
// it skips subfolders, where split GGUFs lie, and repositories that were fetched by commit.
import { join } from "node:path";
import { readText } from "../files.js";
import { filesUnder, namesIn } from "../folders.js";
import { hubCacheFolder } from "../hub/settings.js";
import { type Checkout, isRepo, modelsIn, type Notice, skippingFaults } from "./store.js";

const REPO_FOLDER = /^models--(.+?)--(.+)$/;

function cachedRepos(wanted: string | undefined): { repo: string; folder: string }[] {
  const cache = hubCacheFolder();
  return namesIn(cache)
    .filter((name: string): boolean => REPO_FOLDER.test(name))
    .map((name: string) => ({ repo: name.replace(REPO_FOLDER, "$1/$2"), folder: join(cache, name) }))
    .filter(({ repo }): boolean => isRepo(repo, wanted));
}

/** Each file under `refs` holds the name of a folder under `snapshots`. That of `main` comes first. */
function snapshotsOf(repo: string, root: string): Checkout[] {
  const allRefs = [...filesUnder(join(root, "refs")).keys()].sort(
    (a, b) => Number(b === "main") - Number(a === "main"),
  );
  const commits = allRefs.map((ref: string): string => readText(join(root, "refs", ref)).trim());
  return Array.from(new Set([...commits, ...namesIn(join(root, "snapshots"))]), (commit: string): Checkout => {
    const folder = join(root, "snapshots", commit);
    const refs = allRefs.filter((_: string, index: number): boolean => commits[index] === commit);
    return { source: "huggingface", repo, folder, refs, commit, models: modelsIn(folder) };
  });
}

export const cacheCheckouts = (wanted: string | undefined, notice: Notice): Checkout[] =>
  skippingFaults(notice, () => cachedRepos(wanted)).flatMap(({ repo, folder }): Checkout[] =>
    skippingFaults(notice, () => snapshotsOf(repo, folder)),
  );

/** Where the cache would have a repository's file with this SHA-256. */
export const cacheBlobs = (repo: string, sha256: string): string[] =>
  cachedRepos(repo).map(({ folder }): string => join(folder, "blobs", sha256));
