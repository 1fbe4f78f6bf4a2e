import { once } from "node:events";
import { createReadStream, fstatSync } from "node:fs";
import type { Readable } from "node:stream";
import { TierwiseError } from "../errors.js";
import { promptTooLarge } from "../library/text-thread/preparer.js";
import { explainFileError } from "../platform/file-errors.js";
import { decodeText, hasBadBytes } from "../platform/files.js";
import { printNote } from "./output.js";

/**
 * How long a pipe beside a prompt may stay silent. A shell's pipe has a command behind it, which may be slow. A socket
 * is more often an input that a parent program has left open without meaning to.
 */
const SILENCE_SECONDS = { pipe: 15, socket: 3 };

interface PromptFlags {
  promptFile?: string;
  json?: boolean;
  raw?: boolean;
}

/** Stops reading at the limit, so that no file or pipe takes more memory than the plan has for a prompt. */
async function readFrom(stream: Readable, source: string, { raw }: PromptFlags, limitBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let length = 0;
  try {
    for await (const chunk of stream) {
      length += chunk.length;
      // UTF-16 may take twice the bytes of the same text in UTF-8.
      if (length > 2 * limitBytes + 2) throw promptTooLarge(source, limitBytes);
      chunks.push(chunk);
    }
  } catch (error) {
    throw explainFileError(error, "read", source);
  }
  const bytes = Buffer.concat(chunks);
  const text = decodeText(bytes);
  // Only a note, because a log or a text that was cut short may have a bad byte that does no harm.
  if (hasBadBytes(bytes, text) || text.includes("\0")) {
    printNote(`${source} is not plain UTF-8, so the model may see wrong characters. Save it as UTF-8.`);
  }
  // A message means the same with Windows line ends. Raw text is kept exactly.
  return raw ? text : text.replaceAll("\r\n", "\n");
}

/** Whether standard input gives a byte, or ends, before it has been silent for too long. */
async function stdinSpeaks(): Promise<boolean> {
  const seconds = fstatSync(0).isSocket() ? SILENCE_SECONDS.socket : SILENCE_SECONDS.pipe;
  const signal = AbortSignal.timeout(1000 * seconds);
  try {
    await once(process.stdin, "readable", { signal });
    return true;
  } catch (error) {
    if (!signal.aborted) throw explainFileError(error, "read", "The piped text");
    process.stdin.destroy();
    printNote(
      `Standard input gave nothing for ${seconds} seconds, and is left out. Use --prompt-file - to wait for it, or close it to skip this wait.`,
    );
    return false;
  }
}

/** The pipe's text, the file's and the argument, in that order. Undefined means that the user will type. */
export async function readPrompt(
  argument: string | undefined,
  flags: PromptFlags,
  limitBytes: number,
): Promise<string | undefined> {
  const { promptFile, json, raw } = flags;
  const { stdin } = process;
  const isGiven = argument !== undefined || promptFile !== undefined;
  if (!isGiven && stdin.isTTY && !json) return undefined;

  let filed = "";
  if (promptFile === "") throw new TierwiseError("--prompt-file needs a file's name, or - for standard input.");
  if (promptFile !== undefined) {
    const isStdin = promptFile === "-" || promptFile === "/dev/stdin";
    const source = isStdin ? "The piped text" : promptFile;
    filed = await readFrom(isStdin ? stdin : createReadStream(promptFile), source, flags, limitBytes);
    if ((raw ? filed : filed.trim()) === "") throw new TierwiseError(`${source} is empty. Write the prompt in it.`);
  }
  const isPiped = !stdin.isTTY && !stdin.destroyed && !stdin.readableEnded && (!isGiven || (await stdinSpeaks()));
  const piped = isPiped ? await readFrom(stdin, "The piped text", flags, limitBytes) : "";
  if (!isGiven && piped.trim() === "") {
    throw new TierwiseError(
      'There is no prompt. Give one, as in tierwise run MODEL "Hello", or pipe it in. ' +
        "To chat, run in a terminal without --json. For more, see tierwise --help.",
    );
  }
  const parts = [piped.trim() === "" ? "" : piped, filed, argument ?? ""].filter((part) => part !== "");
  return raw ? parts.join("") : parts.reduce((all, part) => (all === "" ? part : `${all.trimEnd()}\n\n${part}`), "");
}
