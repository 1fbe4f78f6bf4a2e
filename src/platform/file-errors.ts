import { accessSync, constants, existsSync } from "node:fs";
import { dirname } from "node:path";
import { getSystemErrorMap } from "node:util";
import { TierwiseError } from "../errors.js";

export const TOO_MANY_FILES = 'this process may not open enough files. Raise the limit, as with "ulimit -n 1024".';

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: "it, or its folder, does not exist. Check the path.",
  ENOTDIR: "part of its path is a file, not a folder. Check the path.",
  EISDIR: "it is a folder, not a file. Name a file.",
  ELOOP: "its symbolic links form a loop. Mend the links.",
  ENAMETOOLONG: "the name is too long. Use a shorter one.",
  EACCES: "permission is denied. Change its permissions, or use another place.",
  EPERM: "permission is denied, or another program has it open.",
  EBUSY: "another program has it open. Close that program and try again.",
  EROFS: "the disk is read-only. Use another place.",
  ENOSPC: "the disk is full. Free some space and try again.",
  EFBIG: "it would be larger than this disk, or a limit on this process, allows. Use another place.",
  EDQUOT: "the disk quota is used up. Free some space and try again.",
  EMFILE: TOO_MANY_FILES,
  EIO: "the disk reported an error. Check the drive and its connection.",
};

export interface FileRange {
  readonly file: string;
  readonly offset: number;
  readonly bytes: number;
}

/** A read that failed. Repeating it shows whether the fault lasts. */
export class ReadFailure extends TierwiseError {
  constructor(
    message: string,
    readonly range: FileRange,
    cause?: unknown,
  ) {
    super(message, { cause, code: "file_error" });
  }
}

/** The system's name for a failure, such as `ENOENT`. */
export const errorCode = (error: unknown): string | undefined =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;

/** The negative number that Node gives a failure. On Windows it is not the one in `os.constants`. */
export const errorNumberOf = (code: "EINVAL" | "EIO"): number =>
  [...getSystemErrorMap()].find(([, [name]]): boolean => name === code)?.[0] ?? -1;

/** The path itself, or the nearest folder above it that exists. */
export const existingPart = (path: string): string =>
  existsSync(path) || dirname(path) === path ? path : existingPart(dirname(path));

/** Node's recursive `mkdir` reports ENOENT for several causes, a read-only disk among them. */
function whyNoFolder(path: string): string {
  try {
    accessSync(existingPart(path), constants.W_OK);
    return "ENOENT";
  } catch (error) {
    return errorCode(error) ?? "ENOENT";
  }
}

/** Words a failed system call for the user. Any other error is returned as it is. */
export function explainFileError(error: unknown, action: "read" | "write", path: string): unknown {
  const reported = errorCode(error);
  if (reported === undefined || !(error instanceof Error && "syscall" in error)) return error;
  const code = reported === "ENOENT" && error.syscall === "mkdir" ? whyNoFolder(path) : reported;
  const message = `Cannot ${action} ${path}: ${CAUSES[code] ?? error.message}`;
  return new TierwiseError(message, { cause: error, code: "file_error" });
}

/** Refuses the two things that a failed download commonly leaves in a file's place. */
export function refusePlaceholder(start: string, path: string): void {
  if (start.startsWith("version https://git-lfs.")) {
    throw new TierwiseError(
      `${path} is a Git LFS pointer, not the file itself. Download the real file, for example with "git lfs pull".`,
    );
  }
  if (/^\s*<(!doctype html|html|head|body|!--)/i.test(start)) {
    throw new TierwiseError(
      `${path} is a saved web page, not the file itself. Download the real file from the page's download link.`,
    );
  }
}
