import { closeSync, openSync, rmSync, statSync, writeFileSync } from "node:fs";
import { explainFileError } from "../../platform/file-errors.js";
import { renameOver } from "../../platform/rename.js";

/**
 * Lets `work` append rows of float32 to a file, which appears only if all goes well. Rows are not gathered first: each
 * can be a megabyte. Without a path they are dropped.
 */
export async function withLogitsFile(
  path: string | undefined,
  work: (write: (logits: Float32Array) => void) => Promise<void>,
): Promise<void> {
  if (path === undefined) return work(() => {});
  const explained = <T>(action: () => T): T => {
    try {
      return action();
    } catch (error) {
      throw explainFileError(error, "write", path);
    }
  };
  // A pipe or a device must be written to, not replaced.
  const inPlace = explained(() => statSync(path, { throwIfNoEntry: false })?.isFile() === false);
  const target = inPlace ? path : `${path}.${process.pid}.tmp`;
  const fd = explained(() => openSync(target, "w"));
  try {
    await work((logits) => explained(() => writeFileSync(fd, logits))).finally(() => closeSync(fd));
    if (!inPlace) explained(() => renameOver(target, path));
  } catch (error) {
    if (!inPlace) rmSync(target, { force: true });
    throw error;
  }
}
