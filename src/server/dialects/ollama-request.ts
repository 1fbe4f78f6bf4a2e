// Ollama's /api/chat and /api/generate. Their `options` go through the table of fields that all routes share.

import * as z from "zod/mini";
import { contentOf, type Message } from "../../chat/message.js";
import type { Input } from "../../library/text-thread/preparer.js";
import { invalid } from "../errors.js";
import type { Dialect, ParsedRequest } from "../request.js";
import { base64Picture } from "./content-parts.js";
import { ANY_OBJECT } from "./field-values.js";
import { jsonObject, maybe, reshaped } from "./fields.js";
import { OllamaReply, type OllamaSettings } from "./ollama-reply.js";
import { alternatives, functionSchema, toTool } from "./openai.js";
import { commonSchema, parseFields, readFields } from "./shared-fields.js";

const images = maybe(z.array(z.string()));

/** As in Ollama, a message's pictures come before its text. */
const withImages = (role: Message["role"], text: string, given: readonly string[] = []): Message["content"] =>
  contentOf(role, [...given.map(base64Picture), text]);

const sharedSchema = z.extend(commonSchema, {
  format: maybe(z.union([z.enum(["", "json"]), jsonObject], 'expected "json" or a JSON schema')),
  options: maybe(z.record(z.string(), z.unknown())),
  keep_alive: maybe(z.union([z.string(), z.number()])),
  truncate: maybe(z.boolean()),
  logprobs: maybe(z.boolean()),
  top_logprobs: maybe(alternatives),
});

const messageSchema = z.object({
  role: reshaped(
    (role) => (typeof role === "string" ? role.toLowerCase() : role),
    z.enum(["system", "developer", "user", "assistant", "tool"]),
  ),
  content: maybe(z.string()),
  thinking: maybe(z.string()),
  images,
  tool_calls: maybe(
    z.array(
      z.object({ id: maybe(z.string()), function: z.object({ name: z.string(), arguments: maybe(jsonObject) }) }),
    ),
  ),
  tool_name: maybe(z.string()),
  tool_call_id: maybe(z.string()),
});

const chatSchema = z.extend(sharedSchema, {
  messages: maybe(z.array(messageSchema)),
  tools: maybe(z.array(z.object({ function: functionSchema }))),
});

const generateSchema = z.extend(sharedSchema, {
  prompt: maybe(z.string()),
  system: maybe(z.string()),
  suffix: maybe(z.string()),
  raw: maybe(z.boolean()),
  images,
  template: maybe(z.literal("", "the model's own template is used. Send a finished prompt with raw")),
  context: maybe(z.array(z.unknown()).check(z.maxLength(0, "it is not supported. Send the conversation to /api/chat"))),
});

/** A request with nothing to answer only loads the model. It becomes an answer of no tokens, which computes nothing. */
function loadOnly(keepAlive: string | number | undefined, settings: OllamaSettings): ParsedRequest<OllamaSettings> {
  if (/^0+(\.0*)?([nuµm]?s|m|h)?$/.test(String(keepAlive))) {
    throw invalid("keep_alive", "a model stays loaded until a request names another, or the server is stopped");
  }
  const replySettings = { ...settings, onlyLoads: true };
  return { inputs: [{ raw: [0] }], options: { maxTokens: 0 }, stream: false, keepsAnswers: true, replySettings };
}

function toRequest(
  [body, shared]: ReturnType<typeof parseFields<typeof sharedSchema>>,
  input: Input | undefined,
  { model, isChat }: Pick<OllamaSettings, "model" | "isChat">,
): ParsedRequest<OllamaSettings> {
  const { format, stream = true } = body;
  const replySettings = { model: body.model || model, isChat, stream };
  if (!input) return loadOnly(body.keep_alive, { ...replySettings, stream: false });
  const own = readFields(body.options ?? {}, []);
  return {
    inputs: [input],
    options: {
      ...shared.options,
      ...own.options,
      ...(format && { schema: format === "json" ? ANY_OBJECT : format, strict: false }),
      logprobs: body.logprobs ? (body.top_logprobs ?? 0) : undefined,
    },
    steering: { ...shared.steering, ...own.steering },
    skipped: [...shared.skipped, ...own.skipped],
    truncates: body.truncate,
    stream,
    keepsAnswers: !stream,
    replySettings,
  };
}

/** Most of Ollama's clients send no ids, and some templates need them. So a result goes with the first open call of its tool. */
function toMessages(messages: readonly z.output<typeof messageSchema>[]): Message[] {
  let open: { id: string; function: { name: string } }[] = [];
  return messages.map(
    ({ role, content: text = "", images, thinking, tool_calls, tool_name, tool_call_id }): Message => {
      const content = withImages(role, text, images);
      if (role !== "tool") {
        const calls = tool_calls?.map((call, index) => ({
          ...call,
          id: call.id || `functions.${call.function.name}:${index}`,
        }));
        open = [...(calls ?? [])];
        return { role, content, reasoning: thinking, tool_calls: calls };
      }
      const index = open.findIndex(({ id, function: { name } }) =>
        tool_call_id ? id === tool_call_id : !tool_name || name === tool_name,
      );
      const [call] = index < 0 ? [] : open.splice(index, 1);
      return { role, content, tool_call_id: tool_call_id || call?.id, name: tool_name || call?.function.name };
    },
  );
}

function parseChat(json: unknown, model: string): ParsedRequest<OllamaSettings> {
  const fields = parseFields(chatSchema, json);
  const [{ messages: given = [], tools }] = fields;
  const last = given.at(-1);
  const request = toRequest(fields, last && { messages: toMessages(given) }, { model, isChat: true });
  if (!last) return request;
  // As in Ollama, a last message from the assistant is the start of the answer.
  const continueFinalMessage = last.role === "assistant" && !last.tool_calls?.length;
  const options = { ...request.options, tools: tools?.map((tool) => toTool(tool.function)), continueFinalMessage };
  return { ...request, options };
}

function generateInput({
  prompt,
  system,
  suffix,
  raw,
  images = [],
}: z.output<typeof generateSchema>): Input | undefined {
  if (images.length > 0 && (raw || suffix))
    throw invalid("images", "they need a template, so leave out raw and suffix");
  if (suffix) return { infill: { prefix: prompt ?? "", suffix, field: "suffix" } };
  if (!prompt && images.length === 0) return undefined;
  if (raw && system) throw invalid("system", "a raw prompt has no template to put it in");
  if (raw) return { raw: prompt ?? "" };
  const question: Message = { role: "user", content: withImages("user", prompt ?? "", images) };
  return { messages: system ? [{ role: "system", content: system }, question] : [question] };
}

function parseGenerate(json: unknown, model: string): ParsedRequest<OllamaSettings> {
  const fields = parseFields(generateSchema, json);
  return toRequest(fields, generateInput(fields[0]), { model, isChat: false });
}

const dialect = (parse: Dialect<OllamaSettings>["parse"]): Dialect<OllamaSettings> => ({
  parse,
  framing: "ndjson",
  createReply: (events, settings) => new OllamaReply(events, settings),
});

export const OLLAMA_CHAT = dialect(parseChat);
export const OLLAMA_GENERATE = dialect(parseGenerate);
