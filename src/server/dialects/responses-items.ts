// The items of a conversation in the Responses API, as messages.
import * as z from "zod/mini";
import { contentOf, type Message, type Piece, piecesOf } from "../../chat/message.js";
import { isRecord } from "../../platform/json.js";
import { pictureSchema, withAttachment, withNoteForMedia } from "./content-parts.js";
import { jsonObject, maybe, partsOf, reshaped, unknownPart } from "./fields.js";
import { fullName, type Tools, toolsSchema } from "./responses-tools.js";

const partSchema = z.discriminatedUnion(
  "type",
  [
    z.object({
      type: z.enum(["input_text", "output_text", "text", "reasoning_text", "summary_text"]),
      text: z.string(),
    }),
    z.object({ type: z.literal("refusal"), refusal: z.string() }),
    pictureSchema,
  ],
  unknownPart,
);

const parts = partsOf(reshaped(withAttachment, partSchema));
const resultParts = partsOf(reshaped(withNoteForMedia, partSchema));
const call = { call_id: z.string(), name: z.string(), namespace: maybe(z.string()) };

const shellOutput = z.object({
  stdout: z.string(),
  stderr: z.string(),
  outcome: z.object({ exit_code: maybe(z.number()) }),
});

/** Traces of what OpenAI ran, or wrote for itself alone, in a conversation that began there. */
const UNREADABLE = [
  "compaction",
  "web_search_call",
  "file_search_call",
  "image_generation_call",
  "mcp_list_tools",
  "mcp_approval_request",
  "mcp_approval_response",
] as const;

const REFUSED: Record<string, string> = {
  item_reference: "an item cannot be referred to. No response is stored, so send the whole conversation as input",
  compaction_trigger: "compaction_trigger is not supported. Ask the model for a summary in a message",
};

const typedItem = z.discriminatedUnion(
  "type",
  [
    z.object({
      type: z.literal("message"),
      role: z.enum(["system", "developer", "user", "assistant"]),
      content: parts,
      status: maybe(z.string()),
    }),
    z.object({ type: z.literal("reasoning"), content: maybe(parts), summary: maybe(parts), status: maybe(z.string()) }),
    z.object({ type: z.literal("function_call"), ...call, arguments: z.string() }),
    z.object({ type: z.literal("custom_tool_call"), ...call, input: z.string() }),
    z.object({ type: z.enum(["local_shell_call", "shell_call"]), call_id: z.string(), action: jsonObject }),
    z.object({ type: z.literal("apply_patch_call"), call_id: z.string(), operation: jsonObject }),
    z.object({
      type: z.literal("computer_call"),
      call_id: z.string(),
      action: maybe(jsonObject),
      actions: maybe(z.array(jsonObject)),
    }),
    z.object({ type: z.literal("program"), call_id: z.string(), code: z.string() }),
    z.object({ type: z.literal("tool_search_call"), call_id: maybe(z.string()), arguments: z.optional(z.unknown()) }),
    z.object({
      type: z.enum(["function_call_output", "custom_tool_call_output"]),
      call_id: z.string(),
      output: resultParts,
    }),
    z.object({
      type: z.literal("local_shell_call_output"),
      id: maybe(z.string()),
      call_id: maybe(z.string()),
      output: z.string(),
    }),
    z.object({ type: z.literal("shell_call_output"), call_id: z.string(), output: z.array(shellOutput) }),
    z.object({
      type: z.literal("apply_patch_call_output"),
      call_id: z.string(),
      status: z.string(),
      output: maybe(z.string()),
    }),
    z.object({
      type: z.literal("computer_call_output"),
      call_id: z.string(),
      output: reshaped((picture) => [picture], resultParts),
    }),
    z.object({ type: z.literal("program_output"), call_id: z.string(), result: z.string() }),
    z.object({ type: z.literal("tool_search_output"), call_id: maybe(z.string()), tools: maybe(toolsSchema) }),
    z.object({ type: z.literal("additional_tools"), tools: toolsSchema }),
    // These two hold a call and its result.
    z.object({
      type: z.literal("mcp_call"),
      id: z.string(),
      name: z.string(),
      arguments: z.string(),
      output: maybe(z.string()),
      error: maybe(z.string()),
    }),
    z.object({
      type: z.literal("code_interpreter_call"),
      id: z.string(),
      code: maybe(z.string()),
      outputs: maybe(z.array(z.object({ logs: maybe(z.string()) }))),
    }),
    z.object({ type: z.enum(UNREADABLE) }),
  ],
  {
    error: (issue: { input?: unknown }): string => {
      const type = isRecord(issue.input) ? String(issue.input.type) : "";
      return Object.hasOwn(REFUSED, type) ? REFUSED[type] : unknownPart.error(issue);
    },
  },
);

/** A message may leave its type out, and so may a reference. */
const withType = (item: unknown): unknown =>
  isRecord(item) && !item.type ? { ...item, type: "id" in item && !item.role ? "item_reference" : "message" } : item;

export const itemSchema = reshaped(withType, typedItem);

export type Item = z.output<typeof typedItem>;
type Call = NonNullable<Message["tool_calls"]>[number];

const piecesIn = (list: z.output<typeof parts> = []): Piece[] =>
  list.map((part) => (part.type === "refusal" ? part.refusal : part.type === "image_url" ? part : part.text));

const textsOf = (list?: z.output<typeof parts>): string[] =>
  piecesIn(list).filter((piece) => typeof piece === "string");

function callOf(item: Item): Call | undefined {
  const named = (id: string, name: string, values: Call["function"]["arguments"]): Call => ({
    id,
    function: { name, arguments: values },
  });
  switch (item.type) {
    case "function_call":
      return named(item.call_id, fullName(item), item.arguments);
    case "custom_tool_call":
      return named(item.call_id, fullName(item), { input: item.input });
    case "local_shell_call":
    case "shell_call": {
      // The reply adds these to what the model wrote.
      const written = Object.entries(item.action).filter(([key, value]) => value !== null && !/^(type|env)$/.test(key));
      return named(item.call_id, item.type.replace(/_call$/, ""), Object.fromEntries(written));
    }
    case "apply_patch_call":
      return named(item.call_id, "apply_patch", item.operation);
    case "computer_call":
      return named(item.call_id, "computer", { actions: item.actions ?? [item.action] });
    case "program":
      return named(item.call_id, "program", { code: item.code });
    case "tool_search_call":
      return item.call_id
        ? named(item.call_id, "tool_search", isRecord(item.arguments) ? item.arguments : {})
        : undefined;
    case "mcp_call":
      return named(item.id, item.name, item.arguments);
    case "code_interpreter_call":
      return named(item.id, "code_interpreter", { code: item.code ?? "" });
    default:
      return undefined;
  }
}

const shellTexts = ({ stdout, stderr, outcome: { exit_code: code } }: z.output<typeof shellOutput>): string[] => [
  stdout,
  stderr,
  code === undefined ? "The command timed out." : `Exit code: ${code}`,
];

/** The id of the call that an item answers, and the result. */
function resultOf(item: Item): [id: string | undefined, pieces: Piece[]] | undefined {
  switch (item.type) {
    case "function_call_output":
    case "custom_tool_call_output":
    case "computer_call_output":
      return [item.call_id, piecesIn(item.output)];
    case "local_shell_call_output":
      return [item.call_id ?? item.id, [item.output]];
    case "shell_call_output":
      return [item.call_id, item.output.flatMap(shellTexts)];
    case "apply_patch_call_output":
      return [
        item.call_id,
        [item.status === "failed" ? "The patch failed." : "The patch was applied.", item.output ?? ""],
      ];
    case "program_output":
      return [item.call_id, [item.result]];
    case "tool_search_output": {
      const names = (item.tools ?? []).map((tool) => ("name" in tool ? tool.name : tool.type));
      return item.call_id ? [item.call_id, [`Found: ${names.join(", ") || "nothing"}`]] : undefined;
    }
    case "mcp_call":
      return [item.id, [item.error ? `Error: ${item.error}` : (item.output ?? "")]];
    case "code_interpreter_call":
      return [item.id, (item.outputs ?? []).map(({ logs = "" }) => logs)];
    default:
      return undefined;
  }
}

/** An assistant's turn is several items here: its reasoning, its text and each call. */
export function toMessages(items: readonly Item[]): Message[] {
  const messages: Message[] = [];
  const assistantTurn = (): Message => {
    if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", content: "" });
    return messages[messages.length - 1];
  };
  for (const item of items) {
    if (item.type === "message") {
      if (item.role !== "assistant") messages.push({ role: item.role, content: "" });
      const turn = item.role === "assistant" ? assistantTurn() : messages[messages.length - 1];
      turn.content = contentOf(item.role, [...piecesOf(turn.content), ...piecesIn(item.content)]);
    } else if (item.type === "reasoning") {
      const text = textsOf(item.content).join("") || textsOf(item.summary).join("\n\n");
      if (text !== "") assistantTurn().reasoning = (assistantTurn().reasoning ?? "") + text;
    }
    const [made, result] = [callOf(item), resultOf(item)];
    if (made) {
      const turn = assistantTurn();
      turn.tool_calls ??= [];
      turn.tool_calls.push(made);
    }
    if (result) messages.push({ role: "tool", tool_call_id: result[0], content: contentOf("tool", result[1]) });
  }
  return messages;
}

/** The tools that a conversation has gained on its way. */
export const addedTools = (items: readonly Item[]): Tools =>
  items.flatMap((item) => ("tools" in item ? (item.tools ?? []) : []));

export const skippedItems = (items: readonly Item[]): string[] =>
  UNREADABLE.filter((type) => items.some((item) => item.type === type)).map((type) => `the item ${type}`);

/** Whether the assistant was cut short in the last item. vLLM continues such an item. */
export function endsUnfinished(items: readonly Item[]): boolean {
  const last = items.at(-1);
  const isOwn = last?.type === "reasoning" || (last?.type === "message" && last.role === "assistant");
  return isOwn && (last.status === "incomplete" || last.status === "in_progress");
}
