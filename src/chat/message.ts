import * as z from "zod/mini";
import { TierwiseError } from "../errors.js";
import { isObject, parseExact } from "./exact-json.js";

const textPartSchema = z.object({ type: z.literal("text"), text: z.string() });

/** `url` is a `data:` URL. */
const picturePartSchema = z.object({ type: z.literal("image_url"), image_url: z.object({ url: z.string() }) });
const partSchema = z.union([textPartSchema, picturePartSchema]);

const toolCallSchema = z.object({
  id: z.optional(z.string()),
  type: z.optional(z.literal("function")),
  function: z.object({
    name: z.string(),
    // `z.record` would make a copy, with its keys in another order.
    arguments: z.optional(z.union([z.string(), z.custom<Record<string, unknown>>(isObject)])),
  }),
});

/** A message of a conversation, in the shape that OpenAI's API uses. */
export const messageSchema = z.object({
  role: z.enum(["system", "developer", "user", "assistant", "tool"]),
  content: z.nullish(
    z.union([z.string(), z.array(partSchema)], "expected a string, or a list of text and image_url parts"),
  ),
  /** What the assistant thought before it answered. */
  reasoning: z.nullish(z.string()),
  tool_calls: z.nullish(z.array(toolCallSchema)),
  /** For a tool's result: the call that it answers, and the tool. */
  tool_call_id: z.optional(z.string()),
  name: z.optional(z.string()),
});

const conversationSchema = z.array(messageSchema).check(z.minLength(1, "expected at least one message"));
const englishError = z.locales.en().localeError;

export type Message = z.infer<typeof messageSchema>;

export type PicturePart = z.infer<typeof picturePartSchema>;
/** A part of a message, with text as itself. */
export type Piece = string | PicturePart;

export interface ToolCall {
  id: string;
  name: string;
  /** A string only if it is not a JSON object. */
  arguments: Record<string, unknown> | string;
}

/** A message in the one form that layouts see, however the caller wrote it. */
export interface Turn {
  role: Message["role"];
  content: string;
  reasoning?: string;
  calls: ToolCall[];
  callId?: string;
  name?: string;
}

function parseArguments(value: ToolCall["arguments"]): ToolCall["arguments"] {
  if (typeof value !== "string") return value;
  try {
    const parsed = parseExact(value.trim() || "{}");
    return isObject(parsed) ? parsed : value;
  } catch {
    return value;
  }
}

/** The parts of a message are paragraphs. Those of an assistant's are pieces of one text, which APIs cut at citations. */
const separatorOf = (role: Message["role"]): string => (role === "assistant" ? "" : "\n\n");

export const joinParts = (role: Message["role"], texts: readonly string[]): string =>
  texts.filter((text) => text !== "").join(separatorOf(role));

export const picturePart = (url: string): PicturePart => ({ type: "image_url", image_url: { url } });

export const piecesOf = (content: Message["content"]): Piece[] =>
  Array.isArray(content) ? content.map((part): Piece => (part.type === "text" ? part.text : part)) : [content ?? ""];

/** Joins the texts that follow one another. Nothing stands between a picture and its neighbours. */
function joinRuns(role: Message["role"], pieces: readonly Piece[]): Piece[] {
  const joined: Piece[] = [];
  for (const piece of pieces) {
    const last = joined.at(-1);
    if (typeof piece === "string" && typeof last === "string")
      joined[joined.length - 1] = last && piece ? last + separatorOf(role) + piece : last + piece;
    else joined.push(piece);
  }
  return joined;
}

/** A message's content: one string, unless it has pictures. */
export function contentOf(role: Message["role"], pieces: readonly Piece[]): NonNullable<Message["content"]> {
  const joined = joinRuns(role, pieces);
  if (joined.every((piece) => typeof piece === "string")) return joined.join("");
  return joined.map((piece) => (typeof piece === "string" ? { type: "text", text: piece } : piece));
}

/** Checks the messages, and gives each its one form. `mark` gives the text that stands for a picture. */
export function toTurns(messages: readonly Message[], mark: (url: string) => string = () => ""): Turn[] {
  const parsed = conversationSchema.safeParse(messages, { error: englishError });
  if (!parsed.success) {
    const [{ path, message }] = parsed.error.issues;
    throw new TierwiseError(`${z.core.toDotPath(["messages", ...path])} is not valid: ${message}.`);
  }
  return parsed.data.map(({ role, content, reasoning, tool_calls, tool_call_id, name }) => {
    const calls = (tool_calls ?? []).map(({ id, function: call }, index) => ({
      id: id ?? `functions.${call.name}:${index}`,
      name: call.name,
      arguments: parseArguments(call.arguments ?? {}),
    }));
    return {
      role,
      content: joinRuns(role, piecesOf(content))
        .map((piece) => (typeof piece === "string" ? piece : mark(piece.image_url.url)))
        .join(""),
      reasoning: reasoning || undefined,
      calls,
      callId: tool_call_id,
      name,
    };
  });
}
