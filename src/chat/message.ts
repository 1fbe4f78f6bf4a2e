import { z } from "zod";
import { TierwiseError } from "../errors.js";

const textPartSchema = z.object({ type: z.literal("text"), text: z.string() });

const toolCallSchema = z.object({
  id: z.string().optional(),
  type: z.literal("function").optional(),
  function: z.object({
    name: z.string(),
    arguments: z.union([z.string(), z.record(z.string(), z.unknown())]).optional(),
  }),
});

/** A message of a conversation, in the shape that OpenAI's API uses. */
export const messageSchema = z.object({
  role: z.enum(["system", "developer", "user", "assistant", "tool"]),
  content: z.union([z.string(), z.array(textPartSchema)], "expected a string or a list of text parts").nullish(),
  /** What the assistant thought before it answered. */
  reasoning: z.string().nullish(),
  tool_calls: z.array(toolCallSchema).nullish(),
  /** For a tool's result: the call that it answers, and the tool. */
  tool_call_id: z.string().optional(),
  name: z.string().optional(),
});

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
    const parsed: unknown = JSON.parse(value.trim() || "{}");
    return typeof parsed === "object" && parsed && !Array.isArray(parsed) ? (parsed as Record<string, unknown>) : value;
  } catch {
    return value;
  }
}

/** Checks the messages, and gives each its one form. */
export function toTurns(messages: readonly Message[]): Turn[] {
  const parsed = z.array(messageSchema).min(1, "expected at least one message").safeParse(messages);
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
      content: Array.isArray(content) ? content.map(({ text }) => text).join("") : (content ?? ""),
      reasoning: reasoning || undefined,
      calls,
      callId: tool_call_id,
      name,
    };
  });
}
