import * as z from "zod/mini";
import { abortSignal, callback, field, numberFrom, wholeNumber } from "./fields.js";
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
  seed?: number;
  /** The answer ends before the first of these. */
  stop?: string | readonly string[];
  /** Aborting stops the work, and the iterator throws the signal's reason. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface ChatOptions extends CompletionOptions {
  /** Turns thinking on or off, if the model's template has that switch. */
  think?: boolean;
}

const isStop = (stop: unknown): boolean => [stop].flat().every((text) => typeof text === "string" && text !== "");

const completionSchema = z.strictObject({
  maxTokens: wholeNumber(0),
  temperature: numberFrom(0, 100),
  topK: wholeNumber(0),
  topP: numberFrom(0, 1),
  minP: numberFrom(0, 1),
  repetitionPenalty: numberFrom(0.01, 100),
  presencePenalty: numberFrom(-100, 100),
  frequencyPenalty: numberFrom(-100, 100),
  seed: field<number>("a whole number", Number.isSafeInteger),
  stop: field<string | readonly string[]>("one or more strings that are not empty", isStop),
  signal: abortSignal(),
  onProgress: callback<Progress>(),
});

const chatSchema = z.extend(completionSchema, { think: z.optional(z.boolean("true or false")) });

export function checkCompletionOptions(options: unknown): CompletionOptions {
  return checkOptions(completionSchema, options);
}

export function checkChatOptions(options: unknown, nameOf?: OptionNamer): ChatOptions {
  return checkOptions(chatSchema, options, nameOf);
}
