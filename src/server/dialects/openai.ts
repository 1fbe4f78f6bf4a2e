import * as z from "zod/mini";
import type { Tool } from "../../chat/tool.js";
import { MAX_ALTERNATIVES } from "../../engine/sampling/logprobs.js";
import type { ChatOptions } from "../../library/answer-options.js";
import { isRecord } from "../../platform/json.js";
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

/** `tool_choice: "auto"` is read as `{ type: "auto" }`. */
export const asTyped = (choice: unknown): unknown => (typeof choice === "string" ? { type: choice } : choice);

export const choiceMode = z.object({ type: z.enum(["auto", "none", "required"]) });

/** For `allowed_tools`. */
export function onlyTools(tools: Tool[] | undefined, names: string[], mode: "auto" | "required"): ChatOptions {
  return { tools: tools?.filter((tool) => names.includes(tool.function.name)), toolChoice: mode };
}

export const isEmpty = (value: unknown): boolean => isRecord(value) && Object.keys(value).length === 0;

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
