import * as z from "zod/mini";
import { TierwiseError } from "../errors.js";
import { isObject, parseExact } from "./exact-json.js";

const textPartSchema = z.object({ type: z.literal("text"), text: z.string() });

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
  content: z.nullish(z.union([z.string(), z.array(textPartSchema)], "expected a string or a list of text parts")),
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
export const joinParts = (role: Message["role"], texts: readonly string[]): string =>
  texts.filter((text) => text !== "").join(role === "assistant" ? "" : "\n\n");

/** Checks the messages, and gives each its one form. */
export function toTurns(messages: readonly Message[]): Turn[] {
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
      content: Array.isArray(content)
        ? joinParts(
            role,
            content.map(({ text }) => text),
          )
        : (content ?? ""),
      reasoning: reasoning || undefined,
      calls,
      callId: tool_call_id,
      name,
    };
  });
}
