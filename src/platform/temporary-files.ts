// A file is replaced by writing a temporary one beside it. A killed process cannot remove its own, so the name says who
// writes it, and the next writer in that folder removes it.
import { createHash, randomUUID } from "node:crypto";
import { lstatSync, rmSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { errorCode } from "./file-errors.js";

/** Release 0.1.0 named no writer, and used no prefix among saved prefixes. */
const NAME = /^(?:\.tierwise-)?(?:([0-9a-f]{8})-(\d+)-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\.tmp$/;
/** A writer on another machine cannot be asked after, so its file is left alone for this long. */
const ABANDONED_MS = 3_600_000;

const HOST = createHash("sha256").update(hostname()).digest("hex").slice(0, 8);

export const TEMPORARY_PREFIX = ".tierwise-";

export const temporaryName = (): string => `${TEMPORARY_PREFIX}${HOST}-${process.pid}-${randomUUID()}.tmp`;

export const isTemporary = (name: string): boolean => NAME.test(name);

function hasEnded(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return errorCode(error) === "ESRCH";
  }
}

/** Removes a temporary file if its writer has gone, and says whether it did. */
export function removeIfAbandoned(folder: string, name: string): boolean {
  const match = NAME.exec(name);
  if (!match) return false;
  const [path, [, host, pid]] = [join(folder, name), match];
  try {
    const isAbandoned = (host === HOST && hasEnded(Number(pid))) || Date.now() - lstatSync(path).mtimeMs > ABANDONED_MS;
    if (isAbandoned) rmSync(path);
    return isAbandoned;
  } catch {
    // Another process was quicker, or the file is another user's.
    return false;
  }
}
