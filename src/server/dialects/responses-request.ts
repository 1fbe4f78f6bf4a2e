import * as z from "zod/mini";
import { exactOf, stringifyExact } from "../../chat/exact-json.js";
import { isOpenMessage, leavesTextFree } from "../../chat/prefill.js";
import { invalid } from "../errors.js";
import type { Dialect, ParsedRequest } from "../request.js";
import { maybe, reshaped } from "./fields.js";
import { alternatives } from "./openai.js";
import { addedTools, endsUnfinished, itemSchema, skippedItems, toMessages } from "./responses-items.js";
import { ResponsesReply, type ResponsesSettings } from "./responses-reply.js";
import { listCallables, skippedTools, toolChoiceSchema, toolOptions, toolsSchema } from "./responses-tools.js";
import { commonSchema, parseFields } from "./shared-fields.js";

const schema = z.extend(commonSchema, {
  input: maybe(
    reshaped(
      (input) => (typeof input === "string" ? [{ role: "user", content: input }] : input),
      z.array(itemSchema, "expected a string or a list of items"),
    ),
  ),
  instructions: maybe(z.string()),
  tools: maybe(toolsSchema),
  tool_choice: maybe(toolChoiceSchema),
  parallel_tool_calls: maybe(z.boolean()),
  include: maybe(z.array(z.string())),
  top_logprobs: maybe(alternatives),
  truncation: maybe(z.enum(["auto", "disabled"])),
  continue_final_message: maybe(z.boolean()),
});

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
    truncation: "disabled",
  };
  const sent = exactOf(request);
  return Object.fromEntries(Object.entries(defaults).map(([key, value]) => [key, stringifyExact(sent[key] ?? value)]));
}

function parseResponses(json: unknown, modelName: string): ParsedRequest<ResponsesSettings> {
  const [body, shared] = parseFields(schema, json, "responses");
  const { input: items = [] } = body;
  const messages = toMessages(items);
  if (body.instructions) messages.unshift({ role: "system", content: body.instructions });
  if (items.length + messages.length === 0)
    throw invalid("input", "expected a string or a list of items, or instructions");
  // Nothing in the items was readable.
  if (messages.length === 0) messages.push({ role: "user", content: "" });
  const tools = [...(body.tools ?? []), ...addedTools(items)];
  const callables = listCallables(tools);
  const wantsLogprobs = body.top_logprobs || body.include?.includes("message.output_text.logprobs");
  const options = { ...shared.options, ...toolOptions(callables, body.tool_choice) };
  const isOpen = endsUnfinished(items) && isOpenMessage(messages.at(-1)) && leavesTextFree(options);
  return {
    inputs: [{ messages }],
    options: {
      ...options,
      parallelToolCalls: body.parallel_tool_calls,
      continueFinalMessage: body.continue_final_message ?? isOpen,
      logprobs: wantsLogprobs ? (body.top_logprobs ?? 0) : undefined,
    },
    steering: shared.steering,
    skipped: [...shared.skipped, ...skippedTools(tools, callables), ...skippedItems(items)],
    truncates: body.truncation === "auto",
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
