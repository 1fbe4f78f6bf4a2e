import * as z from "zod/mini";
import { joinParts } from "../../chat/message.js";
import { isOpenMessage } from "../../chat/prefill.js";
import type { ChatOptions } from "../../library/answer-options.js";
import type { Dialect, ModelRequest, ParsedRequest } from "../request.js";
import { maybe } from "./fields.js";
import {
  type AnthropicTool,
  currentTools,
  skippedBlocks,
  textBlocks,
  toMessages,
  toolSchema,
  turnSchema,
} from "./messages-blocks.js";
import { MessagesReply, type MessagesSettings } from "./messages-reply.js";
import { toTool } from "./openai.js";
import { commonSchema, parseFields, type SharedFields } from "./shared-fields.js";

const oneCall = { disable_parallel_tool_use: maybe(z.boolean()) };

const countSchema = z.extend(commonSchema, {
  messages: z.array(turnSchema).check(z.minLength(1)),
  system: maybe(textBlocks),
  tools: maybe(z.array(toolSchema)),
  tool_choice: maybe(
    z.discriminatedUnion("type", [
      z.object({ type: z.enum(["auto", "any", "none"]), ...oneCall }),
      z.object({ type: z.literal("tool"), name: z.string(), ...oneCall }),
    ]),
  ),
  thinking: maybe(z.object({ display: maybe(z.string()) })),
  continue_final_message: maybe(z.boolean()),
});

const schema = z.extend(countSchema, { max_tokens: z.number() });

type Body = z.output<typeof countSchema>;

/** Claude Code starts its system text with this line and changes it, which would spoil every cached prefix. */
const BILLING_LINE = /^x-anthropic-billing-header:.*\s*/;

function toolOptions(tools: readonly AnthropicTool[], choice: Body["tool_choice"]): ChatOptions {
  return {
    tools: tools.filter(({ hosted }) => !hosted).map((tool) => toTool({ ...tool, parameters: tool.input_schema })),
    toolChoice: choice?.type === "tool" ? { name: choice.name } : choice?.type === "any" ? "required" : choice?.type,
    parallelToolCalls: choice?.disable_parallel_tool_use ? false : undefined,
  };
}

function toRequest(body: Body, { options, steering, skipped }: SharedFields): ModelRequest {
  const system = joinParts(
    "system",
    (body.system ?? []).map(({ text }) => text.replace(BILLING_LINE, "")),
  );
  const messages = toMessages(body.messages);
  if (system !== "") messages.unshift({ role: "system", content: system });
  const tools = currentTools(body.tools ?? [], body.messages);
  const hostedTools = tools.flatMap(({ name, hosted }) => (hosted ? [`the tool ${name}`] : []));
  return {
    inputs: [{ messages }],
    options: {
      ...options,
      ...toolOptions(tools, body.tool_choice),
      continueFinalMessage: body.continue_final_message ?? isOpenMessage(messages.at(-1)),
    },
    steering,
    skipped: [...skipped, ...hostedTools, ...skippedBlocks(body.messages)],
    thinksUnasked: false,
    stream: body.stream ?? false,
  };
}

/** `POST /v1/messages/count_tokens` */
export function parseCount(json: unknown): ModelRequest {
  const request = toRequest(...parseFields(countSchema, json));
  // A schema or a forced call changes no prompt, so a continued message can be counted even beside them.
  const { toolChoice } = request.options;
  const free = { schema: undefined, toolChoice: toolChoice === "none" ? toolChoice : undefined };
  return request.options.continueFinalMessage ? { ...request, options: { ...request.options, ...free } } : request;
}

function parseMessages(json: unknown, modelName: string): ParsedRequest<MessagesSettings> {
  const [body, shared] = parseFields(schema, json, "messages");
  return {
    ...toRequest(body, shared),
    keepsAnswers: true,
    replySettings: { model: body.model ?? modelName, omitsThinking: body.thinking?.display === "omitted" },
  };
}

/** `POST /v1/messages` */
export const MESSAGES: Dialect<MessagesSettings> = {
  parse: parseMessages,
  createReply: (events, settings) => new MessagesReply(events, settings),
};
