import { TierwiseError } from "../errors.js";
import { loadTokenizer } from "../formats/tokenizer/vocabulary.js";
import { inspectModel } from "../library/inspect.js";
import { runTemplate } from "../library/text-thread/preparer.js";
import { asUtf8, readBytes } from "../platform/files.js";
import type { OutputFlags } from "./flags.js";
import { printJson } from "./output.js";
import { showNotice } from "./progress.js";

/** Unlike `readText`, this keeps the byte order mark of UTF-8. */
const readExactText = (path: string): string => asUtf8(readBytes(path)).toString();

export async function tokenize(
  model: string,
  argument: string | undefined,
  flags: OutputFlags & { file?: string },
): Promise<void> {
  const text = flags.file === undefined ? argument : readExactText(flags.file);
  if (text === undefined || (flags.file !== undefined && argument !== undefined)) {
    throw new TierwiseError("Give the text in one way: as an argument, or with --file FILE.");
  }
  const tokenizer = await inspectModel(model, "tokenizer", { onNotice: showNotice }, ({ checkpoint }) =>
    loadTokenizer(checkpoint),
  );
  const ids = runTemplate(text.length, () => tokenizer.encode(text));
  if (flags.json) printJson({ ids });
  else process.stdout.write(`${ids.join(",")}\n`);
}
