import { readFileSync } from "node:fs";
import { TierwiseError } from "../errors.js";
import { loadTokenizer } from "../formats/vocabulary.js";
import { locateModel } from "../library/locate.js";
import { explainFileError } from "../platform/file-errors.js";
import type { OutputFlags } from "./flags.js";
import { printJson } from "./output.js";
import { showProgress } from "./progress.js";

/** Unlike `readText`, this keeps a byte order mark. */
function readExactText(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throw explainFileError(error, "read", path);
  }
}

export async function tokenize(
  model: string,
  argument: string | undefined,
  flags: OutputFlags & { file?: string },
): Promise<void> {
  const text = flags.file === undefined ? argument : readExactText(flags.file);
  if (text === undefined || (flags.file !== undefined && argument !== undefined)) {
    throw new TierwiseError("Give the text in one way: as an argument, or with --file FILE.");
  }
  const ids = loadTokenizer(await locateModel(model, { onProgress: showProgress })).encode(text);
  if (flags.json) printJson({ ids });
  else process.stdout.write(`${ids.join(",")}\n`);
}
