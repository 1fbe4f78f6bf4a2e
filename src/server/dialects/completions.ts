import * as z from "zod/mini";
import type { Input } from "../../library/text-thread/preparer.js";
import { invalid } from "../errors.js";
import type { Codec, Dialect, ParsedRequest } from "../request.js";
import { choicesSchema, choicesSettings, MAX_CHOICES } from "./choices.js";
import { CompletionReply, type CompletionSettings } from "./completions-reply.js";
import { maybe, reshaped, wholeBetween } from "./fields.js";
import { alternatives } from "./openai.js";
import { parseFields } from "./shared-fields.js";

/** OpenAI's, for this endpoint alone. */
const DEFAULT_MAX_TOKENS = 16;

/** null starts a new document. */
type Prompt = string | number[] | null;

const isPrompt = (prompt: unknown): boolean =>
  prompt === null || typeof prompt === "string" || (Array.isArray(prompt) && prompt.every(Number.isInteger));

const schema = z.extend(choicesSchema, {
  prompt: reshaped(
    (prompt) => (isPrompt(prompt) || !Array.isArray(prompt) ? [prompt] : prompt),
    z.array(z.custom<Prompt>(isPrompt, "expected a string or a list of token ids")),
  ),
  logprobs: maybe(alternatives),
  echo: maybe(z.boolean()),
  suffix: maybe(z.string()),
  best_of: maybe(wholeBetween(1)),
  add_special_tokens: maybe(z.boolean()),
});

function parseCompletion(json: unknown, modelName: string, codec: Codec): ParsedRequest<CompletionSettings> {
  const [body, shared] = parseFields(schema, json);
  const { prompt: prompts, logprobs, suffix, echo = false, n = 1, best_of = n } = body;
  if (prompts.length * n > MAX_CHOICES) throw invalid("prompt", `a request may ask for ${MAX_CHOICES} answers at most`);
  if (best_of > n) throw invalid("best_of", "this server does not support it. Use n, and choose among the answers");
  if (suffix && echo) throw invalid("echo", "it cannot be used together with suffix");

  const textOf = (prompt: Prompt): string => (Array.isArray(prompt) ? codec.decode(prompt) : (prompt ?? ""));
  const inputOf = (prompt: Prompt): Input => {
    if (suffix) return { infill: { prefix: textOf(prompt), suffix, field: "suffix" } };
    if (prompt === null) return { raw: codec.documentStart() };
    return { raw: typeof prompt === "string" && body.add_special_tokens === false ? codec.encode(prompt) : prompt };
  };
  return {
    ...shared,
    inputs: prompts.flatMap((prompt) => Array(n).fill(inputOf(prompt))),
    options: { maxTokens: DEFAULT_MAX_TOKENS, ...shared.options, logprobs },
    steering: { ...shared.steering, ratesPrompt: echo && logprobs !== undefined },
    stream: body.stream ?? false,
    keepsAnswers: !body.stream,
    replySettings: {
      ...choicesSettings(body, modelName, logprobs !== undefined),
      echoed: echo ? prompts.map(textOf) : undefined,
    },
  };
}

/** `POST /v1/completions` */
export const COMPLETIONS: Dialect<CompletionSettings> = {
  parse: parseCompletion,
  createReply: (events, settings) => new CompletionReply(events, settings),
};
