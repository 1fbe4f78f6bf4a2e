import { accessSync, constants, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { parseExact } from "../chat/exact-json.js";
import { checkSchema } from "../chat/grammar/values.js";
import type { PicturePart } from "../chat/message.js";
import { conversationBytes, readSessionFile } from "../engine/prefix/session-file.js";
import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { locateModel } from "../library/locate.js";
import { textLimits } from "../library/memory.js";
import { loadCheckpoint, type Model } from "../library/model.js";
import type { Session } from "../library/session.js";
import { sum } from "../numbers.js";
import { explainFileError } from "../platform/file-errors.js";
import { decodeText, readBytes } from "../platform/files.js";
import { parseJsonObject } from "../platform/json.js";
import { chat } from "./chat/loop.js";
import type { ModelFlags } from "./flags.js";
import { loadOptions } from "./load.js";
import { printNote } from "./output.js";
import { readPicture } from "./pictures.js";
import { clearProgress } from "./progress.js";
import { readPrompt } from "./prompt.js";
import { type AnswerFlags, answerOptions, takeTurn } from "./turn.js";

interface RunFlags extends ModelFlags, AnswerFlags {
  system?: string;
  history?: boolean;
  promptFile?: string;
  image?: string[];
}

/** What a shell reports for a command that Ctrl-C ended. */
const INTERRUPTED_EXIT_CODE = 130;

/** A schema or a session is held as bytes, as text, as values, and as copies of those on their way to other threads. */
const INPUT_COPIES = 24;
/** A picture is held as a data URL in the session and on its way to the session's file, and as bytes in each thread. */
const PICTURE_COPIES = 8;
/** The plan always has room for one of this size. */
const SMALL_INPUT_BYTES = 2 ** 18;

/**
 * Gives the size of the file's conversation, or 0 if it holds none. What would fail is refused now, before minutes of
 * loading and answering.
 */
function checkSessionFile(path: string, checkpoint: Checkpoint): number {
  try {
    accessSync(dirname(path), constants.W_OK);
    const stats = statSync(path, { throwIfNoEntry: false });
    // An empty file, as mktemp leaves one, has nothing to lose.
    if (!stats || (stats.isFile() && stats.size === 0)) return 0;
    if (!stats.isFile()) throw new TierwiseError(`${path} is not a regular file, so it cannot hold a session.`);
  } catch (error) {
    throw explainFileError(error, "write", path);
  }
  const bytes = conversationBytes(path);
  // A larger one is read only once the plan is known to have room for it.
  if (bytes <= SMALL_INPUT_BYTES) readSessionFile(path, checkpoint);
  return bytes;
}

function newSession(model: Model, system: string | undefined): Session {
  return model.createSession(system === undefined ? [] : [{ role: "system", content: system }]);
}

async function resumeSession(model: Model, path: string, system: string | undefined): Promise<Session> {
  const session = await model.loadSession(path);
  const [first] = session.messages;
  if (system !== undefined && !(first?.role === "system" && first.content === system)) {
    throw new TierwiseError(
      `The session ${path} began without that system prompt. Leave --system out, or start another.`,
    );
  }
  return session;
}

async function answerOnce(
  model: Model,
  session: Session,
  prompt: string,
  flags: RunFlags,
  pictures: readonly PicturePart[],
): Promise<void> {
  const stopper = new AbortController();
  process.once("SIGINT", () => {
    process.exitCode = INTERRUPTED_EXIT_CODE;
    stopper.abort();
  });
  const usage = await takeTurn(model, session, prompt, flags, stopper.signal, pictures);
  if (usage && !flags.json && usage.promptTokens + usage.generatedTokens >= model.context) {
    printNote(`The context of ${model.context} tokens is full. Start a new conversation, or raise --context.`);
  }
}

/** What the command line gives: there, the schema is a file's name. */
type GivenFlags = Omit<RunFlags, "schema"> & { schema?: string };

/** A schema that is enforced takes at most 2 MiB as rules. This leaves room for descriptions and indentation. */
const MOST_SCHEMA_BYTES = 4 * 2 ** 20;

function readSchema(path: string): { schema: object; bytes: number } {
  if (path === "") throw new TierwiseError("--schema needs a file's name.");
  const text = decodeText(readBytes(path, MOST_SCHEMA_BYTES));
  const schema = parseJsonObject(text, path, "Mend it.", parseExact);
  checkSchema(schema);
  return { schema, bytes: text.length };
}

export async function run(name: string, argument: string | undefined, given: GivenFlags): Promise<void> {
  const { schema, bytes: schemaBytes = 0 } = given.schema === undefined ? {} : readSchema(given.schema);
  const flags = { ...given, schema };
  const options = loadOptions(flags);
  answerOptions(flags);
  if (flags.session === "") throw new TierwiseError("--session needs a file's name.");
  if (flags.image?.includes("")) throw new TierwiseError("--image needs a file's name.");
  const attached = (flags.image ?? []).map((path) => ({ name: basename(path), picture: readPicture(path) }));
  const pictures = attached.map(({ picture }) => picture);
  const prompt = await readPrompt(argument, flags, textLimits(options.runtime).promptBytes);
  const checkpoint = await locateModel(name, options);
  const sessionBytes = flags.session === undefined ? 0 : checkSessionFile(flags.session, checkpoint);
  const saved = sessionBytes > 0 ? flags.session : undefined;
  const largeBytes = Math.max(schemaBytes + sessionBytes - SMALL_INPUT_BYTES, 0);
  const runtime = {
    ...options.runtime,
    reservedBytes:
      INPUT_COPIES * largeBytes + PICTURE_COPIES * sum(pictures.map(({ image_url }) => image_url.url.length)),
  };
  const model = await loadCheckpoint(checkpoint, { ...options, runtime }, textLimits(runtime, 4 * largeBytes));
  try {
    clearProgress();
    const session = saved ? await resumeSession(model, saved, flags.system) : newSession(model, flags.system);
    await (prompt === undefined
      ? chat(model, session, flags, attached)
      : answerOnce(model, session, prompt, flags, pictures));
  } finally {
    await model.close();
  }
}
