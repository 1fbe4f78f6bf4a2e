import * as z from "zod/mini";
import { contentOf, type Message } from "../../chat/message.js";
import { isRecord } from "../../platform/json.js";
import { invalid } from "../errors.js";
import { pictureSchema, withAttachment, withNoteForMedia } from "./content-parts.js";
import { jsonObject, maybe, partsOf, reshaped, unknownPart } from "./fields.js";

const partSchema = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("text"), text: z.string() }),
    z.object({ type: z.literal("refusal"), refusal: z.string() }),
    pictureSchema,
  ],
  unknownPart,
);

const functionCall = z.object({
  name: z.string(),
  arguments: maybe(z.union([z.string(), jsonObject], "expected a string")),
});

/** The model knows a custom tool as a function of one text. */
const customAsFunction = (call: unknown): unknown =>
  isRecord(call) && isRecord(call.custom)
    ? { id: call.id, function: { name: call.custom.name, arguments: { input: call.custom.input } } }
    : call;

const messageFields = {
  reasoning_content: maybe(z.string()),
  reasoning: maybe(z.string()),
  refusal: maybe(z.string()),
  tool_calls: maybe(z.array(reshaped(customAsFunction, z.object({ id: maybe(z.string()), function: functionCall })))),
  function_call: maybe(functionCall),
  tool_call_id: maybe(z.string()),
  name: maybe(z.string()),
  // DeepSeek's and Mistral's mark, and Kimi's, for a message that is to be continued.
  prefix: maybe(z.boolean()),
  partial: maybe(z.boolean()),
};

export const messageSchema = z.discriminatedUnion(
  "role",
  [
    z.object({
      role: z.enum(["system", "developer", "user", "assistant"]),
      content: maybe(partsOf(reshaped(withAttachment, partSchema))),
      ...messageFields,
    }),
    z.object({
      role: z.enum(["tool", "function"]),
      content: maybe(partsOf(reshaped(withNoteForMedia, partSchema))),
      ...messageFields,
    }),
  ],
  'expected an object whose role is "system", "developer", "user", "assistant", "tool" or "function"',
);

export function toMessage(message: z.output<typeof messageSchema>, index: number): Message {
  const { content, tool_calls, function_call, tool_call_id, name } = message;
  if (content === undefined && message.role !== "assistant" && message.role !== "function") {
    throw invalid(`messages[${index}].content`, "expected a string or a list of parts");
  }
  const role = message.role === "function" ? "tool" : message.role;
  const pieces = content?.map((part) =>
    part.type === "text" ? part.text : part.type === "refusal" ? part.refusal : part,
  );
  return {
    role,
    content: pieces ? contentOf(role, pieces) : message.refusal,
    reasoning: message.reasoning_content ?? message.reasoning,
    tool_calls: tool_calls ?? (function_call && [{ function: function_call }]),
    tool_call_id,
    name,
  };
}
