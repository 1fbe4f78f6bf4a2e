import { closeSync, fstatSync, openSync, rmSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 100;

/** The system's own lock, which lasts exactly as long as its file is open: through a suspension, but not past a kill. */
function tryLock(fd: number, path: string): boolean {
  try {
    // Its version is pinned, because 1.6 crashes Node 20.
    return createRequire(import.meta.url)("fs-native-extensions").tryLock(fd);
  } catch (error) {
    // The library has no build for Alpine or the BSDs, and some network file systems have no locks.
    const [cause] = (error as Error).message.split("\n");
    process.emitWarning(
      `${path} cannot be locked (${cause}). Let no other tierwise write to its folder meanwhile.`,
      "TierwiseWarning",
    );
    return true;
  }
}

/** Runs `work` while holding the lock file `path`, after waiting for any other holder. `onWait` hears if there is one. */
export async function withLock<T>(
  path: string,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
  onWait?: () => void,
): Promise<T> {
  const fd = openSync(path, "a");
  try {
    for (let tries = 0; !tryLock(fd, path); tries++) {
      if (tries === 0) onWait?.();
      await sleep(POLL_MS, undefined, { signal });
    }
    // A holder removes the file as it leaves, and a lock on that file excludes nobody.
    if (statSync(path, { bigint: true, throwIfNoEntry: false })?.ino === fstatSync(fd, { bigint: true }).ino) {
      return await work().finally(() => rmSync(path, { force: true }));
    }
  } finally {
    closeSync(fd);
  }
  return withLock(path, signal, work);
}
