import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, resolve } from "node:path";
import { TierwiseError } from "../../errors.js";
import { textLimits } from "../../library/memory.js";
import { explainFileError } from "../../platform/file-errors.js";
import { decodeText, hasBadBytes, readBytes } from "../../platform/files.js";
import { formatCount, printNote } from "../output.js";
import { question, readPicture } from "../pictures.js";
import { type Conversation, textOf } from "./conversation.js";
import type { ChatInput } from "./input.js";

/** Of a resumed turn's question and of its answer. */
const SHOWN_CHARACTERS = { user: 400, assistant: 4000 };

/** A path as a shell would read it, since that is how a terminal types a file that is dragged onto it. */
function pathOf(typed: string): string {
  const quoted = /^(["'])(.+)\1$/.exec(typed)?.[2];
  const path = quoted ?? (process.platform === "win32" ? typed : typed.replace(/\\(.)/g, "$1"));
  return path.replace(/^~(?=[\\/])/, homedir);
}

/** Reading or writing a pipe or a terminal would hold up the chat. */
function checkIsFile(path: string, action: "read" | "write"): void {
  try {
    if (!statSync(path).isFile()) throw new TierwiseError(`${path} is not a regular file. Name another.`);
  } catch (error) {
    throw explainFileError(error, action, path);
  }
}

const confirm = async (input: ChatInput, question: string): Promise<boolean> =>
  /^y(es)?$/i.test(await input.ask(`${question} [y/N]`));

export function showLastTurn({ turns, file }: Conversation): void {
  if (turns.length === 0) return;
  printNote(`Continuing ${file} after turn ${turns.length}:`);
  for (const message of turns[turns.length - 1]) {
    const { role } = message;
    if (role !== "user" && role !== "assistant") continue;
    const [text, most] = [textOf(message).trim(), SHOWN_CHARACTERS[role]];
    printNote(`${role === "user" ? "> " : ""}${text.length > most ? `…${text.slice(-most)}` : text}`);
  }
}

/** Says whether it was saved. */
export async function saveChat(conversation: Conversation, input: ChatInput, typed: string): Promise<boolean> {
  const { file } = conversation;
  const path = typed === "" ? file : pathOf(typed);
  if (path === undefined) throw new TierwiseError("/save needs a file's name, as in /save notes.session.");
  if (existsSync(path)) {
    checkIsFile(path, "write");
    const isOwn = file !== undefined && resolve(file) === resolve(path);
    if (!isOwn && !(await confirm(input, `${path} exists. Replace it?`))) {
      printNote("Nothing was saved.");
      return false;
    }
  }
  await conversation.save(path);
  printNote(`Saved to ${path}.`);
  return true;
}

export async function loadChat(conversation: Conversation, input: ChatInput, typed: string): Promise<void> {
  if (typed === "") throw new TierwiseError("/load needs a file's name, as in /load notes.session.");
  const path = pathOf(typed);
  checkIsFile(path, "read");
  if (conversation.hasUnsavedTurns && !(await confirm(input, "This conversation is not saved. Replace it?"))) {
    printNote("Nothing was loaded.");
    return;
  }
  await conversation.load(path);
  printNote(conversation.flags.session === undefined ? `Loaded ${path}.` : `Loaded ${path}, where answers now go.`);
  showLastTurn(conversation);
}

export function attachFile(conversation: Conversation, typed: string): void {
  if (typed === "") throw new TierwiseError("/file needs a file's name, as in /file notes.txt.");
  const [{ model }, path] = [conversation, pathOf(typed)];
  checkIsFile(path, "read");
  const bytes = readBytes(path, textLimits({ context: model.context }).promptBytes);
  const text = decodeText(bytes).replaceAll("\r\n", "\n");
  if (text.includes("\0")) throw new TierwiseError(`${path} is not a text file. Convert it to plain text first.`);
  if (text.trim() === "") throw new TierwiseError(`${path} is empty. Name another file.`);
  const tokens = model.tokenize(text).length;
  if (tokens >= model.context) {
    throw new TierwiseError(
      `${path} has ${tokens} tokens, but the context holds ${model.context}. Attach a part of it, or raise --context.`,
    );
  }
  if (hasBadBytes(bytes, text)) printNote(`${path} is not plain UTF-8, so the model may see wrong characters.`);
  conversation.attachments.push({ name: basename(path), text });
  printNote(`${path} (${formatCount(tokens, "token")}) goes with your next message.`);
}

export function attachPicture({ model, attachments }: Conversation, typed: string): void {
  if (typed === "") throw new TierwiseError("/image needs a file's name, as in /image photo.jpg.");
  const path = pathOf(typed);
  checkIsFile(path, "read");
  const picture = readPicture(path);
  const tokens = model.countTokens([question("", [picture])]) - model.countTokens([question("", [])]);
  attachments.push({ name: basename(path), picture });
  printNote(`${path} (${formatCount(tokens, "token")}) goes with your next message.`);
}
