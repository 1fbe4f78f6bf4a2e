import * as z from "zod/mini";
import { jsonSchemaOf } from "../chat/schema/standard.js";
import { checkTemplateVariables } from "../chat/template-variables.js";
import { checkTools, isSchemaObject, type Tool, type ToolChoice, type ToolSettings } from "../chat/tool.js";
import { MAX_ALTERNATIVES } from "../engine/sampling/logprobs.js";
import { isRecord } from "../platform/json.js";
import { abortSignal, callback, field, numberFrom, oneOf, wholeNumber } from "./fields.js";
import type { Progress } from "./load-options.js";
import { checkOptions, type OptionNamer } from "./validate.js";

/** Sampling settings that are left out come from the model's own files. */
export interface CompletionOptions {
  /** The answer also ends when the context is full. */
  maxTokens?: number;
  /** 0 always takes the likeliest token. */
  temperature?: number;
  /** 0 keeps every token. */
  topK?: number;
  topP?: number;
  minP?: number;
  /** Applies to the tokens of the prompt and the answer; 1 is off. */
  repetitionPenalty?: number;
  /** Applies to the tokens of the answer. */
  presencePenalty?: number;
  frequencyPenalty?: number;
  /** Added to the logits of the tokens with these ids. -100 all but bans a token, and 100 all but forces it. */
  logitBias?: Readonly<Record<number, number>>;
  seed?: number;
  /** The answer ends before the first of these. */
  stop?: string | readonly string[];
  /** A JSON schema that the answer will follow, or a Standard JSON Schema such as zod's. `{}` allows any JSON. */
  schema?: object;
  /** With `false`, a rule of `schema` that cannot be enforced is left to the model, and not refused. */
  strict?: boolean;
  /** Gives a `token` part for each token, with this many of the likeliest alternatives, from 0 to 20. */
  logprobs?: number;
  /** Aborting stops the work, and the iterator throws the signal's reason. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface ChatOptions extends CompletionOptions, ToolSettings {
  /** Turns thinking on or off, if the model's template has that switch. */
  think?: boolean;
  /** How long to think, if the model's template has that setting. */
  reasoningEffort?: "low" | "medium" | "high";
  /** The last message is the assistant's, and the answer goes on from its end. The answer does not repeat it. */
  continueFinalMessage?: boolean;
  /** More variables for the chat template, as JSON. Servers call them `chat_template_kwargs`. */
  templateVariables?: Readonly<Record<string, unknown>>;
}

const isStop = (stop: unknown): boolean => [stop].flat().every((text) => typeof text === "string" && text !== "");

const isToolChoice = (choice: unknown): boolean =>
  isRecord(choice) ? typeof choice.name === "string" : choice === "auto" || choice === "none" || choice === "required";

const isAlternatives = (count: unknown): boolean =>
  Number.isInteger(count) && (count as number) >= 0 && (count as number) <= MAX_ALTERNATIVES;

const isBias = (biases: unknown): boolean =>
  isRecord(biases) &&
  !(biases instanceof Map) &&
  Object.entries(biases).every(([id, bias]) => /^\d+$/.test(id) && typeof bias === "number" && !Number.isNaN(bias));

const completionSchema = z.strictObject({
  maxTokens: wholeNumber(0),
  temperature: numberFrom(0, 100),
  topK: wholeNumber(0),
  topP: numberFrom(0, 1),
  minP: numberFrom(0, 1),
  repetitionPenalty: numberFrom(0.01, 100),
  presencePenalty: numberFrom(-100, 100),
  frequencyPenalty: numberFrom(-100, 100),
  logitBias: field<Record<number, number>>("an object from token ids to numbers", isBias),
  seed: field<number>("a whole number", Number.isSafeInteger),
  stop: field<string | readonly string[]>("one or more strings that are not empty", isStop),
  schema: field<object>("a JSON schema, as an object", isSchemaObject),
  strict: z.optional(z.boolean("true or false")),
  logprobs: field<number>(`a whole number from 0 to ${MAX_ALTERNATIVES}`, isAlternatives),
  signal: abortSignal(),
  onProgress: callback<Progress>(),
});

const chatSchema = z.extend(completionSchema, {
  think: z.optional(z.boolean("true or false")),
  reasoningEffort: oneOf(["low", "medium", "high"]),
  continueFinalMessage: z.optional(z.boolean("true or false")),
  templateVariables: field<Record<string, unknown>>("an object", isRecord),
  tools: field<readonly Tool[]>("a list of tools", Array.isArray),
  toolChoice: field<ToolChoice>("auto, none, required or { name }", isToolChoice),
  parallelToolCalls: z.optional(z.boolean("true or false")),
});

const withJsonSchema = <Options extends CompletionOptions>(options: Options): Options =>
  options.schema ? { ...options, schema: jsonSchemaOf(options.schema, "The schema") } : options;

export function checkCompletionOptions(options: unknown): CompletionOptions {
  return withJsonSchema(checkOptions(completionSchema, options));
}

export function checkChatOptions(options: unknown, nameOf?: OptionNamer): ChatOptions {
  const checked = checkOptions(chatSchema, options, nameOf);
  const tools = checkTools(checked.tools ?? [], checked.toolChoice ?? "auto");
  const templateVariables = checked.templateVariables && checkTemplateVariables(checked.templateVariables);
  return {
    ...withJsonSchema(checked),
    ...(checked.tools && { tools }),
    ...(templateVariables && { templateVariables }),
  };
}
