import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { TierwiseError } from "../../errors.js";
import { explainFileError } from "../../platform/file-errors.js";
import { readBytes, writeAtomically } from "../../platform/files.js";
import { parseJsonObject } from "../../platform/json.js";
import { printNote } from "../output.js";

const VERSION = 1;
const MOST_MESSAGES = 500;
const MOST_BYTES = 2 ** 20;

function readMessages(path: string): string[] {
  if (!existsSync(path)) return [];
  const remedy = "Delete it to start a new history.";
  const { version, messages } = parseJsonObject(readBytes(path, 2 * MOST_BYTES).toString(), path, remedy);
  if (typeof version === "number" && version > VERSION) {
    throw new TierwiseError(`${path} was written by a newer tierwise. Update this one to use it.`);
  }
  if (version === VERSION && Array.isArray(messages) && messages.every((text) => typeof text === "string")) {
    return messages;
  }
  throw new TierwiseError(`${path} is not a history of messages. ${remedy}`);
}

/** Puts `message` first, and drops the oldest messages beyond the limits. */
function withLatest(message: string, messages: readonly string[]): string[] {
  const kept: string[] = [];
  let bytes = 0;
  for (const text of new Set([message, ...messages])) {
    bytes += Buffer.byteLength(JSON.stringify(text));
    if (kept.length === MOST_MESSAGES || bytes > MOST_BYTES) break;
    kept.push(text);
  }
  // A message that is too large by itself must not cost the others their place.
  return kept.length > 0 ? kept : [...messages];
}

/** What was typed, in this run and in earlier ones. A file that cannot be used is left as it is, with a note. */
export class History {
  /** The latest first. */
  messages: string[] = [];
  #path?: string;

  /** Without a `path`, it lasts for this run only. */
  constructor(path?: string) {
    this.#path = path;
    this.#withFile((file: string): void => {
      this.messages = readMessages(file);
    });
  }

  add(message: string): void {
    this.messages = withLatest(message, this.messages);
    this.#withFile((file: string): void => {
      // Another chat may have added to the file meanwhile.
      const messages = withLatest(message, readMessages(file));
      mkdirSync(dirname(file), { recursive: true });
      writeAtomically(file, [Buffer.from(JSON.stringify({ version: VERSION, messages }))]);
    });
  }

  #withFile(use: (path: string) => void): void {
    if (this.#path === undefined) return;
    try {
      use(this.#path);
    } catch (error) {
      const explained = explainFileError(error, "write", this.#path);
      if (!(explained instanceof TierwiseError)) throw explained;
      printNote(`This chat's history will not be kept. ${explained.message}`);
      this.#path = undefined;
    }
  }
}
