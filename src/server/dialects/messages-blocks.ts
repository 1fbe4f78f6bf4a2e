// The content blocks of Anthropic's API, as messages and tools.
import * as z from "zod/mini";
import { stringifyExact } from "../../chat/exact-json.js";
import { contentOf, type Message, type Piece, piecesOf } from "../../chat/message.js";
import { isRecord } from "../../platform/json.js";
import { anthropicTool } from "./client-tools.js";
import { pictureSchema, withNoteForMedia, withUsualPicture } from "./content-parts.js";
import { jsonObject, maybe, partsOf, reshaped, unknownPart } from "./fields.js";
import { thinkingIn } from "./signature.js";

/** A tool with a type of its own is defined by Anthropic. Those that it also runs, or that need pictures, are `hosted`. */
function withDeclaration(tool: unknown): unknown {
  if (!isRecord(tool) || (tool.type ?? "custom") === "custom") return tool;
  const declared = anthropicTool(String(tool.type), tool.name);
  if (!declared) return { name: String(tool.type), input_schema: {}, hosted: true };
  return { ...tool, description: declared.description, input_schema: declared.parameters };
}

export const toolSchema = reshaped(
  withDeclaration,
  z.object({
    name: z.string(),
    description: maybe(z.string()),
    input_schema: jsonObject,
    strict: maybe(z.boolean()),
    hosted: maybe(z.boolean()),
  }),
);

const textBlock = z.object({ type: z.literal("text"), text: z.string() });

export const textBlocks = partsOf(z.discriminatedUnion("type", [textBlock], unknownPart));

const documentSource = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("text"), data: z.string() }),
    z.object({ type: z.literal("content"), content: textBlocks }),
  ],
  unknownPart,
);

/** Blocks that come down to text or a picture. */
const readableBlocks = [
  pictureSchema,
  textBlock,
  z.object({
    type: z.literal("document"),
    title: maybe(z.string()),
    context: maybe(z.string()),
    source: documentSource,
  }),
  z.object({ type: z.literal("search_result"), title: z.string(), source: z.string(), content: z.array(textBlock) }),
  z.object({ type: z.literal("tool_reference"), tool_name: z.string() }),
  z.object({ type: z.literal("browser_state"), tabs: z.array(jsonObject) }),
] as const;

const resultBlocks = partsOf(reshaped(withNoteForMedia, z.discriminatedUnion("type", readableBlocks, unknownPart)));

/** The result of a tool that Anthropic ran is a fetched document, or an object of the tool's own. */
const hostedResult = reshaped(
  (result) => (isRecord(result) && result.type === "web_fetch_result" ? [result.content] : stringifyExact(result)),
  resultBlocks,
);

const toolChange = z.object({
  type: z.enum(["tool_addition", "tool_removal"]),
  tool: z.object({ name: maybe(z.string()), definition: maybe(toolSchema) }),
});

/** Only Anthropic can read these, which come from a conversation that began there. */
const UNREADABLE = [
  "redacted_thinking",
  "web_search_tool_result",
  "tool_search_tool_result",
  "container_upload",
  "mcp_tool_listing",
  "fallback",
] as const;

/** The SDK allows any value as a call's input. */
const callInput = reshaped((input) => (isRecord(input) || input === undefined ? input : { input }), jsonObject);

const usualBlock = z.discriminatedUnion(
  "type",
  [
    ...readableBlocks,
    toolChange,
    z.object({ type: z.literal("thinking"), thinking: z.string(), signature: maybe(z.string()) }),
    z.object({ type: z.literal("compaction"), content: maybe(z.string()), tool_changes: maybe(z.array(toolChange)) }),
    z.object({ type: z.literal("tool_use"), id: z.string(), name: z.string(), input: callInput }),
    z.object({
      type: z.enum(["server_tool_use", "mcp_tool_use"]),
      id: maybe(z.string()),
      name: maybe(z.string()),
      input: maybe(callInput),
    }),
    z.object({
      type: z.enum(["tool_result", "mcp_tool_result"]),
      tool_use_id: z.string(),
      content: maybe(resultBlocks),
      is_error: maybe(z.boolean()),
    }),
    z.object({
      type: z.enum([
        "web_fetch_tool_result",
        "advisor_tool_result",
        "code_execution_tool_result",
        "bash_code_execution_tool_result",
        "text_editor_code_execution_tool_result",
      ]),
      tool_use_id: z.string(),
      content: hostedResult,
    }),
    z.object({ type: z.enum(UNREADABLE) }),
  ],
  unknownPart,
);

const blockSchema = reshaped(withUsualPicture, usualBlock);

export const turnSchema = z.discriminatedUnion("role", [
  z.object({ role: z.enum(["user", "assistant"]), content: partsOf(blockSchema) }),
  z.object({ role: z.literal("system"), content: maybe(partsOf(blockSchema)) }),
]);

type Block = z.output<typeof blockSchema>;
type Turn = z.output<typeof turnSchema>;
export type AnthropicTool = z.output<typeof toolSchema>;

function piecesIn(block: Block): Piece[] {
  if (block.type === "image_url") return [block];
  if (block.type === "text") return [block.text];
  if (block.type === "search_result") return [block.title, block.source, ...block.content.flatMap(piecesIn)];
  if (block.type === "tool_reference") return [block.tool_name];
  if (block.type === "browser_state") return [`Open tabs: ${stringifyExact(block.tabs)}`];
  if (block.type !== "document") return [];
  const { title = "", context = "", source } = block;
  return [title, context, ...(source.type === "text" ? [source.data] : source.content.flatMap(piecesIn))];
}

function resultsOf(blocks: readonly Block[]): Message[] {
  return blocks.flatMap((block): Message[] => {
    if (!("tool_use_id" in block)) return [];
    const pieces = (block.content ?? []).flatMap(piecesIn);
    const isError = "is_error" in block && block.is_error;
    if (isError) pieces.unshift(`Error: ${typeof pieces[0] === "string" ? pieces.shift() : ""}`);
    return [{ role: "tool", tool_call_id: block.tool_use_id, content: contentOf("tool", pieces) }];
  });
}

/** The results of tools that Anthropic ran stand within the assistant's turn, and each ends a message. */
function assistantMessages(blocks: readonly Block[]): Message[] {
  const answered = new Set<string | undefined>(
    blocks.flatMap((block) => ("tool_use_id" in block ? block.tool_use_id : [])),
  );
  const messages: Message[] = [];
  const open = (): Message => {
    if (messages.at(-1)?.role !== "assistant")
      messages.push({ role: "assistant", content: "", reasoning: "", tool_calls: [] });
    return messages[messages.length - 1];
  };
  open();
  for (const block of blocks) {
    if ("tool_use_id" in block) {
      messages.push(...resultsOf([block]));
    } else if (block.type === "thinking") {
      open().reasoning += block.thinking || thinkingIn(block.signature ?? "");
    } else if (block.type === "tool_use" || ("id" in block && answered.has(block.id))) {
      open().tool_calls?.push({ id: block.id, function: { name: block.name ?? "", arguments: block.input } });
    } else {
      for (const piece of piecesIn(block))
        open().content = contentOf("assistant", [...piecesOf(open().content), piece]);
    }
  }
  return messages;
}

/** Tools' results come in a user's turn here, and are messages of their own for a template. */
function turnMessages({ role, content: blocks = [] }: Turn): Message[] {
  if (role === "assistant") return assistantMessages(blocks);
  const results = resultsOf(blocks);
  const content = contentOf(role, blocks.flatMap(piecesIn));
  return content === "" && (results.length > 0 || role === "system") ? results : [...results, { role, content }];
}

const isSummary = (block: Block): block is Block & { content: string } =>
  block.type === "compaction" && block.content !== undefined;

/** A summary takes the place of everything before it. */
export function toMessages(turns: readonly Turn[]): Message[] {
  const at = turns.findLastIndex(({ content }) => content?.some(isSummary));
  if (at < 0) return turns.flatMap(turnMessages);
  const { role, content: blocks = [] } = turns[at];
  const index = blocks.findLastIndex(isSummary);
  const rest: Turn[] = index + 1 < blocks.length ? [{ role, content: blocks.slice(index + 1) }] : [];
  const later = [...rest, ...turns.slice(at + 1)].flatMap(turnMessages);
  const summary = blocks.findLast(isSummary)?.content ?? "";
  // Some templates insist that the roles alternate.
  const question = later[0]?.role === "user" ? piecesOf(later.shift()?.content) : [];
  return [{ role: "user", content: contentOf("user", [summary, ...question]) }, ...later];
}

/** A conversation may add and remove tools as it goes. Templates have one list, so it gets the outcome. */
export function currentTools(tools: readonly AnthropicTool[], turns: readonly Turn[]): AnthropicTool[] {
  const changes = turns
    .flatMap(({ content = [] }) => content)
    .flatMap((block) => ("tool" in block ? [block] : block.type === "compaction" ? (block.tool_changes ?? []) : []));
  const redefined = new Map(
    changes.flatMap(({ tool }) => (tool.definition ? [[tool.definition.name, tool.definition]] : [])),
  );
  const lastChange = new Map(changes.map(({ type, tool }) => [tool.definition?.name ?? tool.name, type]));
  return [...tools.filter(({ name }) => !redefined.has(name)), ...redefined.values()].filter(
    ({ name }) => lastChange.get(name) !== "tool_removal",
  );
}

export const skippedBlocks = (turns: readonly Turn[]): string[] =>
  UNREADABLE.filter((type) => turns.some(({ content }) => content?.some((block) => block.type === type))).map(
    (type) => `the block ${type}`,
  );
