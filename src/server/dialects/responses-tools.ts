import * as z from "zod/mini";
import type { Tool } from "../../chat/tool.js";
import type { ChatOptions } from "../../library/answer-options.js";
import { isRecord } from "../../platform/json.js";
import { RESPONSES_TOOLS, type ResponsesToolType } from "./client-tools.js";
import { jsonObject, maybe, reshaped } from "./fields.js";
import {
  asTyped,
  choiceMode,
  customSchema,
  customTool,
  functionSchema,
  onlyTools,
  toTool,
  unenforcedGrammars,
} from "./openai.js";

const CLIENT_TYPES = Object.keys(RESPONSES_TOOLS) as ResponsesToolType[];

const namedTools = [
  z.extend(functionSchema, { type: z.literal("function") }),
  z.extend(customSchema, { type: z.literal("custom") }),
] as const;

const namedTool = z.discriminatedUnion("type", namedTools);
const clientTool = z.object({
  type: z.enum(CLIENT_TYPES),
  description: maybe(z.string()),
  parameters: maybe(jsonObject),
});

function isHosted({ type, execution, environment }: Record<string, unknown>): boolean {
  if (type === "tool_search") return execution !== "client";
  if (type === "shell") return isRecord(environment) && environment.type !== "local";
  return typeof type === "string" && !["function", "custom", "namespace", ...CLIENT_TYPES].includes(type);
}

/** Tools such as web search are run by OpenAI, and computer use needs pictures. */
const markHosted = (tool: unknown): unknown =>
  isRecord(tool) && isHosted(tool) ? { type: "hosted", name: tool.type } : tool;

export const toolsSchema = z.array(
  reshaped(
    markHosted,
    z.discriminatedUnion("type", [
      ...namedTools,
      clientTool,
      z.object({ type: z.literal("namespace"), name: z.string(), tools: z.array(namedTool) }),
      z.object({ type: z.literal("hosted"), name: z.string() }),
    ]),
  ),
);

export type Tools = z.output<typeof toolsSchema>;

const chosenTool = z.object({ type: maybe(z.string()), name: maybe(z.string()) });

export const toolChoiceSchema = reshaped(
  asTyped,
  z.discriminatedUnion("type", [
    choiceMode,
    z.object({ type: z.enum(["function", "custom"]), name: z.string() }),
    z.object({ type: z.enum(CLIENT_TYPES) }),
    z.object({ type: z.literal("allowed_tools"), mode: z.enum(["auto", "required"]), tools: z.array(chosenTool) }),
  ]),
);

/** A tool as the client knows it. */
export type Callable = z.output<typeof namedTool | typeof clientTool> & { name: string; namespace?: string };

/** Templates know no namespaces, so a tool's name takes its namespace in. */
export const fullName = ({ name, namespace }: { name: string; namespace?: string }): string =>
  namespace ? `${namespace}${namespace.endsWith("__") ? "" : "__"}${name}` : name;

/** By the names that the model sees. */
export function listCallables(tools: Tools): Map<string, Callable> {
  const callables = tools.flatMap((tool): Callable[] => {
    if (tool.type === "namespace") return tool.tools.map((inner) => ({ ...inner, namespace: tool.name }));
    return tool.type === "hosted" ? [] : [{ name: tool.type, ...tool }];
  });
  return new Map(callables.map((callable) => [fullName(callable), callable]));
}

/** What the tools ask for that the server lacks. */
export const skippedTools = (tools: Tools, callables: Map<string, Callable>): string[] => [
  ...tools.flatMap((tool) => (tool.type === "hosted" ? [`the tool ${tool.name}`] : [])),
  ...unenforcedGrammars([...callables.values()].filter((tool) => tool.type === "custom")),
];

function toFunction(name: string, callable: Callable): Tool {
  if (callable.type === "function") return toTool({ ...callable, name });
  if (callable.type === "custom") return customTool({ ...callable, name });
  const usual = RESPONSES_TOOLS[callable.type];
  const { description = usual.description, parameters = usual.parameters as Record<string, unknown> } = callable;
  // Clients take the shape of these calls for granted.
  return toTool({ name, description, parameters, strict: callable.parameters ? undefined : true });
}

export function toolOptions(
  callables: Map<string, Callable>,
  choice: z.output<typeof toolChoiceSchema> | undefined,
): ChatOptions {
  const tools = Array.from(callables, ([name, callable]) => toFunction(name, callable));
  const resolve = ({ type = "", name = type }: z.output<typeof chosenTool>): string =>
    callables.has(name) ? name : fullName([...callables.values()].find((tool) => tool.name === name) ?? { name });
  if (choice?.type === "allowed_tools") return onlyTools(tools, choice.tools.map(resolve), choice.mode);
  if (!choice) return { tools };
  const { type } = choice;
  return {
    tools,
    toolChoice: type === "auto" || type === "none" || type === "required" ? type : { name: resolve(choice) },
  };
}
