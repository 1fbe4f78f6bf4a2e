import * as z from "zod/mini";
import type { Tool } from "../../chat/tool.js";
import { MAX_ALTERNATIVES } from "../../engine/sampling/logprobs.js";
import type { ChatOptions } from "../../library/answer-options.js";
import type { Token } from "../request.js";
import { jsonObject, maybe, wholeBetween } from "./fields.js";

// What OpenAI's three dialects have in common.

export const alternatives = wholeBetween(0, MAX_ALTERNATIVES);

export const functionSchema = z.object({
  name: z.string(),
  description: maybe(z.string()),
  parameters: maybe(jsonObject),
  strict: maybe(z.boolean()),
});

/** Templates print a tool as JSON, so fields that were left out must stay out. */
export function toTool({ name, description, parameters, strict }: z.output<typeof functionSchema>): Tool {
  const fields = Object.entries({ description, parameters, strict }).filter(([, value]) => value !== undefined);
  return { type: "function", function: { name, ...Object.fromEntries(fields) } };
}

export const customSchema = z.object({
  name: z.string(),
  description: maybe(z.string()),
  format: maybe(z.object({ syntax: maybe(z.string()), definition: maybe(z.string()) })),
});

type CustomTool = z.output<typeof customSchema>;

/** A custom tool takes free text, which becomes a function's one argument. */
export function customTool({ name, description, format: { syntax, definition } = {} }: CustomTool): Tool {
  const isPattern = syntax === "regex" && definition !== undefined;
  const rule = isPattern ? { pattern: `^(?:${definition})$` } : { description: `Text in this grammar:\n${definition}` };
  const input = { type: "string", ...(definition && rule) };
  const parameters = { type: "object", properties: { input }, required: ["input"] };
  return toTool({ name, description, parameters, strict: isPattern || undefined });
}

/** Codex sends a Lark grammar with every request, so it is shown to the model rather than refused. */
export const unenforcedGrammars = (tools: readonly CustomTool[]): string[] =>
  tools.some(({ format }) => format?.definition && format.syntax !== "regex") ? ["enforcement of Lark grammars"] : [];

/** `tool_choice: "auto"` is read as `{ type: "auto" }`. */
export const asTyped = (choice: unknown): unknown => (typeof choice === "string" ? { type: choice } : choice);

export const choiceMode = z.object({ type: z.enum(["auto", "none", "required"]) });

/** For `allowed_tools`. */
export function onlyTools(tools: Tool[] | undefined, names: string[], mode: "auto" | "required"): ChatOptions {
  return { tools: tools?.filter((tool) => names.includes(tool.function.name)), toolChoice: mode };
}

/** JSON has no infinity, and this is what OpenAI writes for it. */
export const finite = (logprob: number): number => Math.max(logprob, -9999);

export function toLogprob(token: Token): object {
  const rate = ({ text, logprob, bytes }: Token["top"][number]): object => ({
    token: text,
    logprob: finite(logprob),
    bytes,
  });
  return { ...rate(token), top_logprobs: token.top.map(rate) };
}
