import * as z from "zod/mini";
import type { Message } from "../../chat/message.js";
import type { ChatOptions } from "../../library/answer-options.js";
import { invalid } from "../errors.js";
import type { Dialect, ParsedRequest } from "../request.js";
import { ChatReply } from "./chat-reply.js";
import { type ChoicesSettings, choicesOptions, choicesSchema, choicesSettings } from "./choices.js";
import {
  effort,
  effortOptions,
  jsonObject,
  maybe,
  parse,
  partsOf,
  reshaped,
  templateKwargs,
  unknownPart,
  unsupported,
  wholeBetween,
} from "./fields.js";
import { alternatives, asTyped, choiceMode, functionSchema, onlyTools, toTool } from "./openai.js";

const partSchema = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("text"), text: z.string() }),
    z.object({ type: z.literal("refusal"), refusal: z.string() }),
  ],
  unknownPart,
);

const callSchema = z.object({
  id: maybe(z.string()),
  function: z.object({ name: z.string(), arguments: maybe(z.union([z.string(), jsonObject], "expected a string")) }),
});

const messageSchema = z.object({
  role: z.enum(["system", "developer", "user", "assistant", "tool"]),
  content: maybe(partsOf(partSchema)),
  reasoning_content: maybe(z.string()),
  reasoning: maybe(z.string()),
  tool_calls: maybe(z.array(callSchema)),
  tool_call_id: maybe(z.string()),
  name: maybe(z.string()),
});

const namedFunction = z.object({ type: z.literal("function"), function: z.object({ name: z.string() }) });

const choiceSchema = z.discriminatedUnion("type", [
  choiceMode,
  namedFunction,
  z.object({
    type: z.literal("allowed_tools"),
    allowed_tools: z.object({ mode: z.enum(["auto", "required"]), tools: z.array(namedFunction) }),
  }),
]);

const schema = z.extend(choicesSchema, {
  messages: z.array(messageSchema).check(z.minLength(1)),
  max_completion_tokens: maybe(wholeBetween(0)),
  logprobs: maybe(z.boolean()),
  top_logprobs: maybe(alternatives),
  tools: maybe(z.array(z.object({ type: z.literal("function"), function: functionSchema }))),
  tool_choice: maybe(reshaped(asTyped, choiceSchema)),
  parallel_tool_calls: maybe(z.boolean()),
  reasoning_effort: maybe(effort),
  chat_template_kwargs: maybe(templateKwargs),
  functions: unsupported("Use tools"),
  audio: unsupported("It answers only in text"),
});

function toMessage(message: z.output<typeof messageSchema>, index: number): Message {
  const { content, reasoning_content, reasoning, ...rest } = message;
  if (content === undefined && message.role !== "assistant") {
    throw invalid(`messages[${index}].content`, "expected a string or a list of parts");
  }
  const text = content?.map((part) => (part.type === "text" ? part.text : part.refusal)).join("");
  return { ...rest, content: text, reasoning: reasoning_content ?? reasoning };
}

function toolOptions(body: z.output<typeof schema>): ChatOptions {
  const tools = body.tools?.map((tool) => toTool(tool.function));
  const choice = body.tool_choice;
  if (choice?.type !== "allowed_tools") {
    return { tools, toolChoice: choice?.type === "function" ? choice.function : choice?.type };
  }
  const names = choice.allowed_tools.tools.map((tool) => tool.function.name);
  return onlyTools(tools, names, choice.allowed_tools.mode);
}

function parseChat(json: unknown, modelName: string): ParsedRequest<ChoicesSettings> {
  const body = parse(schema, json);
  const { top_logprobs } = body;
  const logprobs = body.logprobs || top_logprobs ? (top_logprobs ?? 0) : undefined;
  return {
    inputs: Array(body.n ?? 1).fill({ messages: body.messages.map(toMessage) }),
    options: {
      ...choicesOptions(body),
      ...toolOptions(body),
      ...body.chat_template_kwargs,
      ...effortOptions(body.reasoning_effort),
      maxTokens: body.max_completion_tokens ?? body.max_tokens,
      parallelToolCalls: body.parallel_tool_calls,
      logprobs,
    },
    stream: body.stream ?? false,
    keepsAnswers: !body.stream,
    replySettings: choicesSettings(body, modelName, logprobs !== undefined),
  };
}

/** `POST /v1/chat/completions` */
export const CHAT: Dialect<ChoicesSettings> = {
  parse: parseChat,
  createReply: (events, settings) => new ChatReply(events, settings),
};
