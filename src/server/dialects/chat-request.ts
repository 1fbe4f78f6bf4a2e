import * as z from "zod/mini";
import type { Tool, ToolChoice } from "../../chat/tool.js";
import type { ChatOptions } from "../../library/answer-options.js";
import { isRecord } from "../../platform/json.js";
import { invalid } from "../errors.js";
import type { Dialect, ParsedRequest } from "../request.js";
import { messageSchema, toMessage } from "./chat-messages.js";
import { ChatReply, type ChatSettings } from "./chat-reply.js";
import { choicesSchema, choicesSettings } from "./choices.js";
import { maybe, reshaped } from "./fields.js";
import {
  alternatives,
  asTyped,
  choiceMode,
  customSchema,
  customTool,
  functionSchema,
  onlyTools,
  toTool,
  unenforcedGrammars,
} from "./openai.js";
import { parseFields } from "./shared-fields.js";

const named = z.object({ name: z.string() });
const namedTools = [
  z.object({ type: z.literal("function"), function: named }),
  z.object({ type: z.literal("custom"), custom: named }),
] as const;

const choiceSchema = z.discriminatedUnion("type", [
  choiceMode,
  ...namedTools,
  z.object({
    type: z.literal("allowed_tools"),
    allowed_tools: z.object({
      mode: z.enum(["auto", "required"]),
      tools: z.array(z.discriminatedUnion("type", namedTools)),
    }),
  }),
]);

/** This route nests a custom tool's grammar one level deeper than Responses does. */
const withFlatFormat = (tool: unknown): unknown =>
  isRecord(tool) && isRecord(tool.format) ? { ...tool, format: tool.format.grammar } : tool;

const toolSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("function"), function: functionSchema }),
  z.object({ type: z.literal("custom"), custom: reshaped(withFlatFormat, customSchema) }),
]);

const schema = z.extend(choicesSchema, {
  messages: z.array(messageSchema).check(z.minLength(1)),
  logprobs: maybe(z.boolean()),
  top_logprobs: maybe(alternatives),
  tools: maybe(z.array(toolSchema)),
  tool_choice: maybe(reshaped(asTyped, choiceSchema)),
  parallel_tool_calls: maybe(z.boolean()),
  // The API's first form of tools.
  functions: maybe(z.array(functionSchema)),
  function_call: maybe(z.union([z.enum(["auto", "none"]), named])),
  // llama-server also takes the name of the part to continue.
  continue_final_message: maybe(z.union([z.boolean(), z.enum(["content", "reasoning_content"])])),
  add_generation_prompt: maybe(z.boolean()),
  echo: maybe(z.boolean()),
});

type Body = z.output<typeof schema>;

const nameOf = (tool: z.output<(typeof namedTools)[number]>): string =>
  tool.type === "function" ? tool.function.name : tool.custom.name;

function toolOptions({ tools: given, tool_choice: choice, functions, function_call, ...body }: Body): ChatOptions {
  if (functions?.length) {
    if (given?.length) throw invalid("functions", "it cannot be used together with tools");
    return { tools: functions.map(toTool), toolChoice: function_call, parallelToolCalls: false };
  }
  const tools = given?.map(
    (tool): Tool => (tool.type === "function" ? toTool(tool.function) : customTool(tool.custom)),
  );
  const parallelToolCalls = body.parallel_tool_calls;
  if (choice?.type === "allowed_tools") {
    return {
      ...onlyTools(tools, choice.allowed_tools.tools.map(nameOf), choice.allowed_tools.mode),
      parallelToolCalls,
    };
  }
  const toolChoice: ToolChoice | undefined =
    choice?.type === "function" || choice?.type === "custom" ? { name: nameOf(choice) } : choice?.type;
  return { tools, toolChoice, parallelToolCalls };
}

function continuesLast({ messages, continue_final_message, add_generation_prompt }: Body): boolean {
  const last = messages[messages.length - 1];
  const continues = Boolean(continue_final_message || last.prefix || last.partial);
  if (continues && last.role !== "assistant") {
    throw invalid("continue_final_message", "the last message must be the assistant's");
  }
  if (!continues && add_generation_prompt === false) {
    throw invalid("add_generation_prompt", "it can be false only with continue_final_message");
  }
  return continues;
}

function parseChat(json: unknown, modelName: string): ParsedRequest<ChatSettings> {
  const [body, shared] = parseFields(schema, json);
  const messages = body.messages.map(toMessage);
  const last = messages[messages.length - 1];
  const logprobs = body.logprobs || body.top_logprobs ? (body.top_logprobs ?? 0) : undefined;
  const customs = (body.tools ?? []).flatMap((tool) => (tool.type === "custom" ? [tool.custom] : []));
  return {
    inputs: Array(body.n ?? 1).fill({ messages }),
    options: { ...shared.options, ...toolOptions(body), continueFinalMessage: continuesLast(body), logprobs },
    steering: shared.steering,
    skipped: [...shared.skipped, ...unenforcedGrammars(customs)],
    stream: body.stream ?? false,
    keepsAnswers: !body.stream,
    replySettings: {
      ...choicesSettings(body, modelName, logprobs !== undefined),
      customTools: customs.map(({ name }) => name),
      usesFunctions: Boolean(body.functions?.length),
      echoed: body.echo && last.role === "assistant" ? String(last.content ?? "") : "",
    },
  };
}

/** `POST /v1/chat/completions` */
export const CHAT: Dialect<ChatSettings> = {
  parse: parseChat,
  createReply: (events, settings) => new ChatReply(events, settings),
};
