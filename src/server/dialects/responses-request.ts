import * as z from "zod/mini";
import { exactOf, stringifyExact } from "../../chat/exact-json.js";
import type { Message } from "../../chat/message.js";
import { isRecord } from "../../platform/json.js";
import type { Dialect, ParsedRequest } from "../request.js";
import {
  commonSchema,
  effort,
  effortOptions,
  jsonObject,
  maybe,
  parse,
  partsOf,
  reshaped,
  samplingOptions,
  templateKwargs,
  unknownPart,
  unsupported,
  wholeBetween,
} from "./fields.js";
import { alternatives } from "./openai.js";
import { ResponsesReply, type ResponsesSettings } from "./responses-reply.js";
import { fullName, listCallables, toolChoiceSchema, toolOptions, toolsSchema } from "./responses-tools.js";

const NOTHING_STORED = "No response is stored, so send the whole conversation as input";

const partSchema = z.discriminatedUnion(
  "type",
  [
    z.object({
      type: z.enum(["input_text", "output_text", "text", "reasoning_text", "summary_text"]),
      text: z.string(),
    }),
    z.object({ type: z.literal("refusal"), refusal: z.string() }),
  ],
  unknownPart,
);

const parts = partsOf(partSchema);
const call = { call_id: z.string(), name: z.string(), namespace: maybe(z.string()) };

const itemSchema = z.discriminatedUnion(
  "type",
  [
    z.object({
      type: z.literal("message"),
      role: z.enum(["system", "developer", "user", "assistant"]),
      content: parts,
    }),
    z.object({ type: z.literal("reasoning"), content: maybe(parts), summary: maybe(parts) }),
    z.object({ type: z.literal("function_call"), ...call, arguments: z.string() }),
    z.object({ type: z.literal("custom_tool_call"), ...call, input: z.string() }),
    z.object({ type: z.enum(["function_call_output", "custom_tool_call_output"]), call_id: z.string(), output: parts }),
    z.object({ type: z.literal("additional_tools"), tools: toolsSchema }),
    // Traces of hosted tools, from a conversation that began elsewhere.
    z.object({ type: z.enum(["web_search_call", "file_search_call", "tool_search_call", "tool_search_output"]) }),
  ],
  {
    error: (issue: { input?: unknown }): string =>
      isRecord(issue.input) && issue.input.type === "item_reference"
        ? `an item cannot be referred to. ${NOTHING_STORED}`
        : unknownPart.error(issue),
  },
);

const withType = (item: unknown): unknown => (isRecord(item) ? { ...item, type: item.type ?? "message" } : item);

const formatSchema = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["text", "json_object"]) }),
  z.object({ type: z.literal("json_schema"), schema: jsonObject, strict: maybe(z.boolean()) }),
]);

const schema = z.extend(commonSchema, {
  input: reshaped(
    (input) => (typeof input === "string" ? [{ role: "user", content: input }] : input),
    z.array(reshaped(withType, itemSchema), "expected a string or a list of items").check(z.minLength(1)),
  ),
  instructions: maybe(z.string()),
  max_output_tokens: maybe(wholeBetween(0)),
  tools: maybe(toolsSchema),
  tool_choice: maybe(toolChoiceSchema),
  parallel_tool_calls: maybe(z.boolean()),
  reasoning: maybe(z.object({ effort: maybe(effort) })),
  chat_template_kwargs: maybe(templateKwargs),
  text: maybe(z.object({ format: maybe(formatSchema) })),
  include: maybe(z.array(z.string())),
  top_logprobs: maybe(alternatives),
  previous_response_id: unsupported(NOTHING_STORED),
  conversation: unsupported(NOTHING_STORED),
  prompt: unsupported("Send the prompt as instructions and input"),
  background: unsupported("Ask for a stream instead", (wanted) => wanted === false),
});

type Item = z.output<typeof itemSchema>;

const joined = (list: z.output<typeof parts>, separator: string = "\n\n"): string =>
  list.map((part) => (part.type === "refusal" ? part.refusal : part.text)).join(separator);

/** An assistant's turn is several items here: its reasoning, its text and each call. */
function toMessages(items: Item[]): Message[] {
  const messages: Message[] = [];
  const assistantTurn = (): Message => {
    if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", content: "" });
    return messages[messages.length - 1];
  };
  for (const item of items) {
    if (item.type === "message" && item.role === "assistant") {
      assistantTurn().content += joined(item.content, "");
    } else if (item.type === "message") {
      messages.push({ role: item.role, content: joined(item.content) });
    } else if (item.type === "reasoning") {
      const text = joined(item.content ?? [], "") || joined(item.summary ?? []);
      if (text !== "") assistantTurn().reasoning = (assistantTurn().reasoning ?? "") + text;
    } else if (item.type === "function_call" || item.type === "custom_tool_call") {
      const input = item.type === "function_call" ? item.arguments : { input: item.input };
      const turn = assistantTurn();
      turn.tool_calls ??= [];
      turn.tool_calls.push({ id: item.call_id, function: { name: fullName(item), arguments: input } });
    } else if ("output" in item) {
      messages.push({ role: "tool", tool_call_id: item.call_id, content: joined(item.output) });
    }
  }
  return messages;
}

/** A response repeats its request's settings, as they were sent. */
function settingsOf(request: Record<string, unknown>, modelName: string): Record<string, string> {
  const defaults = {
    model: modelName,
    instructions: null,
    max_output_tokens: null,
    metadata: {},
    parallel_tool_calls: true,
    reasoning: { effort: null, summary: null },
    temperature: null,
    text: { format: { type: "text" } },
    tool_choice: "auto",
    tools: [],
    top_p: null,
  };
  const settings = Object.entries(defaults).map(([key, value]) => [
    key,
    stringifyExact(exactOf(request)[key] ?? value),
  ]);
  return Object.fromEntries(settings);
}

function parseResponses(json: unknown, modelName: string): ParsedRequest<ResponsesSettings> {
  const body = parse(schema, json);
  const messages = toMessages(body.input);
  if (body.instructions) messages.unshift({ role: "system", content: body.instructions });
  const added = body.input.flatMap((item) => (item.type === "additional_tools" ? item.tools : []));
  const callables = listCallables([...(body.tools ?? []), ...added]);
  const format = body.text?.format;
  const anyObject = format?.type === "json_object" ? { type: "object" } : undefined;
  const wantsLogprobs = body.top_logprobs || body.include?.includes("message.output_text.logprobs");
  return {
    inputs: [{ messages }],
    options: {
      ...samplingOptions(body),
      ...toolOptions(callables, body.tool_choice),
      ...body.chat_template_kwargs,
      ...effortOptions(body.reasoning?.effort),
      maxTokens: body.max_output_tokens,
      parallelToolCalls: body.parallel_tool_calls,
      schema: format?.type === "json_schema" ? format.schema : anyObject,
      strict: format?.type === "json_schema" && format.strict === true,
      logprobs: wantsLogprobs ? (body.top_logprobs ?? 0) : undefined,
    },
    stream: body.stream ?? false,
    keepsAnswers: true,
    replySettings: {
      echoed: settingsOf(json as Record<string, unknown>, modelName),
      callables: Array.from(callables, ([full, { type, name, namespace }]) => [full, { type, name, namespace }]),
    },
  };
}

/** `POST /v1/responses` */
export const RESPONSES: Dialect<ResponsesSettings> = {
  parse: parseResponses,
  createReply: (events, settings) => new ResponsesReply(events, settings),
};
