import * as z from "zod/mini";
import type { Message } from "../../chat/message.js";
import type { Tool } from "../../chat/tool.js";
import type { ChatOptions } from "../../library/answer-options.js";
import { isRecord } from "../../platform/json.js";
import { invalid } from "../errors.js";
import type { Dialect, ModelRequest, ParsedRequest } from "../request.js";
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
  stopStrings,
  templateKwargs,
  unknownPart,
  wholeBetween,
} from "./fields.js";
import { MessagesReply } from "./messages-reply.js";
import { toTool } from "./openai.js";

const toolSchema = z.object({
  name: z.string(),
  description: maybe(z.string()),
  input_schema: jsonObject,
  strict: maybe(z.boolean()),
});

/** A tool with a type of its own, such as web search, is run or defined by Anthropic. */
const dropHosted = (tool: unknown): unknown => (isRecord(tool) && (tool.type ?? "custom") !== "custom" ? null : tool);

const ownTool = reshaped(dropHosted, z.nullable(toolSchema));

const textBlock = z.object({ type: z.literal("text"), text: z.string() });

const plainSource = z.discriminatedUnion(
  "type",
  [z.object({ type: z.literal("text"), data: z.string() })],
  unknownPart,
);

/** Blocks that come down to text. */
const readableBlocks = [
  textBlock,
  z.object({ type: z.literal("document"), title: maybe(z.string()), source: plainSource }),
  z.object({ type: z.literal("search_result"), title: z.string(), source: z.string(), content: z.array(textBlock) }),
  z.object({ type: z.literal("tool_reference"), tool_name: z.string() }),
] as const;

const readableBlock = z.discriminatedUnion("type", readableBlocks, unknownPart);

const blockSchema = z.discriminatedUnion(
  "type",
  [
    ...readableBlocks,
    z.object({ type: z.literal("thinking"), thinking: z.string() }),
    // Only Anthropic can read these, which come from a conversation that began there.
    z.object({ type: z.enum(["redacted_thinking", "server_tool_use", "web_search_tool_result"]) }),
    z.object({
      type: z.enum(["tool_addition", "tool_removal"]),
      tool: z.object({ name: maybe(z.string()), definition: maybe(ownTool) }),
    }),
    z.object({ type: z.literal("tool_use"), id: z.string(), name: z.string(), input: jsonObject }),
    z.object({
      type: z.literal("tool_result"),
      tool_use_id: z.string(),
      content: maybe(partsOf(readableBlock)),
      is_error: maybe(z.boolean()),
    }),
  ],
  unknownPart,
);

const oneCall = { disable_parallel_tool_use: maybe(z.boolean()) };
const formatSchema = z.object({ type: z.literal("json_schema"), schema: jsonObject });

const countSchema = z.extend(commonSchema, {
  messages: z
    .array(
      z.discriminatedUnion("role", [
        z.object({ role: z.enum(["user", "assistant"]), content: partsOf(blockSchema) }),
        z.object({ role: z.literal("system"), content: maybe(partsOf(blockSchema)) }),
      ]),
    )
    .check(z.minLength(1)),
  system: maybe(partsOf(z.discriminatedUnion("type", [textBlock], unknownPart))),
  tools: maybe(z.array(ownTool)),
  tool_choice: maybe(
    z.discriminatedUnion("type", [
      z.object({ type: z.enum(["auto", "any", "none"]), ...oneCall }),
      z.object({ type: z.literal("tool"), name: z.string(), ...oneCall }),
    ]),
  ),
  thinking: maybe(z.object({ type: z.string() })),
  chat_template_kwargs: maybe(templateKwargs),
  output_config: maybe(z.object({ effort: maybe(effort), format: maybe(formatSchema) })),
  output_format: maybe(formatSchema),
});

const schema = z.extend(countSchema, { max_tokens: wholeBetween(0), stop_sequences: maybe(stopStrings) });

type Body = z.output<typeof countSchema>;
type Block = z.output<typeof blockSchema>;

/** Claude Code starts its system text with this line and changes it, which would spoil every cached prefix. */
const BILLING_LINE = /^x-anthropic-billing-header:.*\s*/;

function textsOf(block: Block): string[] {
  if (block.type === "text") return [block.text];
  if (block.type === "document") return [block.title ?? "", block.source.data];
  if (block.type === "search_result") return [block.title, block.source, ...block.content.flatMap(textsOf)];
  return block.type === "tool_reference" ? [block.tool_name] : [];
}

const paragraphs = (texts: string[]): string => texts.filter((text) => text !== "").join("\n\n");

function toAssistantMessage(blocks: Block[]): Message {
  return {
    role: "assistant",
    content: blocks.flatMap(textsOf).join(""),
    reasoning: blocks.map((block) => (block.type === "thinking" ? block.thinking : "")).join(""),
    tool_calls: blocks.flatMap((block) =>
      block.type === "tool_use" ? [{ id: block.id, function: { name: block.name, arguments: block.input } }] : [],
    ),
  };
}

/** Tools' results come in a user's turn here, and are messages of their own for a template. */
function toMessages({ role, content: blocks = [] }: Body["messages"][number]): Message[] {
  if (role === "assistant") return [toAssistantMessage(blocks)];
  const results = blocks.flatMap((block): Message[] => {
    if (block.type !== "tool_result") return [];
    const text = paragraphs((block.content ?? []).flatMap(textsOf));
    return [{ role: "tool", tool_call_id: block.tool_use_id, content: block.is_error ? `Error: ${text}` : text }];
  });
  const content = paragraphs(blocks.flatMap(textsOf));
  return content === "" && (results.length > 0 || role === "system") ? results : [...results, { role, content }];
}

/** A conversation may add and remove tools as it goes. Templates have one list, so it gets the outcome. */
function toolsOf({ tools = [], messages }: Body): Tool[] {
  const changes = messages.flatMap(({ content = [] }) => content.filter((block) => "tool" in block));
  const added = changes.map(({ tool }) => tool.definition);
  const redefined = new Map(added.map((tool) => [tool?.name, tool]));
  const lastChange = new Map(changes.map(({ type, tool }) => [tool.definition?.name ?? tool.name, type]));
  return [...tools.filter((tool) => !redefined.has(tool?.name)), ...redefined.values()].flatMap((tool) =>
    tool && lastChange.get(tool.name) !== "tool_removal" ? [toTool({ ...tool, parameters: tool.input_schema })] : [],
  );
}

function toolOptions(body: Body): ChatOptions {
  const choice = body.tool_choice;
  return {
    tools: toolsOf(body),
    toolChoice: choice?.type === "tool" ? { name: choice.name } : choice?.type === "any" ? "required" : choice?.type,
    parallelToolCalls: choice?.disable_parallel_tool_use ? false : undefined,
  };
}

function toRequest(body: Body): ModelRequest {
  const system = paragraphs((body.system ?? []).map(({ text }) => text.replace(BILLING_LINE, "")));
  const messages = body.messages.flatMap(toMessages);
  if (system !== "") messages.unshift({ role: "system", content: system });
  return {
    inputs: [{ messages }],
    options: {
      ...samplingOptions(body),
      ...toolOptions(body),
      ...body.chat_template_kwargs,
      ...(body.thinking && { think: body.thinking.type !== "disabled" }),
      ...effortOptions(body.output_config?.effort),
      schema: (body.output_config?.format ?? body.output_format)?.schema,
    },
    stream: body.stream ?? false,
  };
}

/** `POST /v1/messages/count_tokens` */
export const parseCount = (json: unknown): ModelRequest => toRequest(parse(countSchema, json));

function parseMessages(json: unknown, modelName: string): ParsedRequest<{ model: string }> {
  const body = parse(schema, json);
  if (body.messages.at(-1)?.role === "assistant") {
    throw invalid("messages", "an assistant message cannot be prefilled here. End with a user message");
  }
  const request = toRequest(body);
  return {
    ...request,
    options: { ...request.options, maxTokens: body.max_tokens, stop: body.stop_sequences },
    keepsAnswers: true,
    replySettings: { model: body.model ?? modelName },
  };
}

/** `POST /v1/messages` */
export const MESSAGES: Dialect<{ model: string }> = {
  parse: parseMessages,
  createReply: (events, { model }) => new MessagesReply(events, model),
};
