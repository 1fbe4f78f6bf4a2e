// The values of the shared fields that servers spell in several ways.
import * as z from "zod/mini";
import { parseExact } from "../../chat/exact-json.js";
import type { ChatOptions } from "../../library/answer-options.js";
import type { SteeringRequest } from "../../library/text-thread/steering.js";
import { isRecord } from "../../platform/json.js";
import { effort, effortOptions, jsonObject, maybe, reshaped, wholeBetween, wholeOrNone } from "./fields.js";

/** What a field asks for. */
export interface Asked {
  options?: ChatOptions;
  steering?: SteeringRequest;
}

/** The schema of a plain request for JSON. */
export const ANY_OBJECT = { type: "object" };

export const tokenIds = z.array(wholeBetween(0));

/** OpenAI maps ids to numbers. llama-server also takes pairs, text in place of an id, and `false` for a ban. */
export const biasList: z.ZodMiniType<SteeringRequest["biases"]> = reshaped(
  (given) =>
    isRecord(given)
      ? Object.entries(given).map(([key, bias]) => [/^-?\d+$/.test(key) ? Number(key) : key, bias])
      : given,
  z.array(
    z.tuple([
      z.union([z.int(), z.string()], "expected a token id or a text"),
      reshaped((bias) => (bias === false ? -Number.MAX_VALUE : bias), z.number()),
    ]),
    "expected an object from token ids to numbers",
  ),
);

function parseIfText(value: unknown): unknown {
  try {
    return typeof value === "string" ? parseExact(value) : value;
  } catch {
    return value;
  }
}

/** vLLM takes a schema as JSON text too. */
export const schemaOrText = reshaped(parseIfText, jsonObject);

const WRAPPER_KEYS = ["name", "description", "strict", "schema"];

/** OpenAI wraps the schema in an object with its name. Clients also send it bare. */
const wrapSchema = (given: unknown): unknown =>
  isRecord(given) && !("schema" in given) && Object.keys(given).some((key) => !WRAPPER_KEYS.includes(key))
    ? { schema: given, strict: given.strict }
    : given;

const schemaFields = { schema: maybe(jsonObject), strict: maybe(z.boolean()) };

/** Chat completions' `response_format` and Responses' `text.format`. */
export const responseFormat: z.ZodMiniType<ChatOptions> = z.pipe(
  z.object({
    type: maybe(z.enum(["text", "json_object", "json_schema"])),
    json_schema: maybe(reshaped(wrapSchema, z.object(schemaFields))),
    ...schemaFields,
  }),
  z.transform(({ type, json_schema: wrapped, schema: bare, strict }): ChatOptions => {
    const schema = wrapped?.schema ?? bare;
    if (type === "text" || (type === undefined && !schema)) return {};
    return { schema: schema ?? (type === "json_object" ? ANY_OBJECT : {}), strict: wrapped?.strict ?? strict ?? false };
  }),
);

/** Anthropic has no `strict` here: a format is always enforced. */
export const anthropicFormat: z.ZodMiniType<ChatOptions> = z.pipe(
  z.object({ type: z.literal("json_schema"), schema: jsonObject }),
  z.transform(({ schema }): ChatOptions => ({ schema, strict: true })),
);

/** The part of vLLM's `structured_outputs` that is obeyed. */
export const structuredOutputs: z.ZodMiniType<ChatOptions> = z.pipe(
  z.object({ json: maybe(schemaOrText), json_object: maybe(z.boolean()) }),
  z.transform(({ json, json_object }): ChatOptions => {
    return json || json_object ? { schema: json ?? ANY_OBJECT, strict: true } : {};
  }),
);

/** In place of an object, clients send a switch or an effort, as in Ollama's `think` and LM Studio's `reasoning`. */
function asSwitchObject(given: unknown): unknown {
  if (typeof given === "boolean" || given === "on" || given === "off")
    return { enabled: given === true || given === "on" };
  return typeof given === "string" ? { enabled: given !== "none", effort: given } : given;
}

const switchFields = { enabled: maybe(z.boolean()), effort: maybe(effort) };

function thinkingAsked(think: boolean | undefined, level: z.output<typeof effort> | undefined, budget?: number): Asked {
  return {
    options: { think, ...effortOptions(level) },
    steering: budget === undefined ? {} : { thinkingBudget: budget },
  };
}

/** Anthropic's and DeepSeek's `thinking`. */
export const thinkingSwitch: z.ZodMiniType<Asked> = z.pipe(
  reshaped(asSwitchObject, z.object({ ...switchFields, type: maybe(z.string()), budget_tokens: maybe(wholeOrNone) })),
  z.transform(({ enabled, type, effort: level, budget_tokens }) =>
    thinkingAsked(type === undefined ? enabled : type !== "disabled", level, budget_tokens),
  ),
);

/** Responses' and OpenRouter's `reasoning`. */
export const reasoningSwitch: z.ZodMiniType<Asked> = z.pipe(
  reshaped(asSwitchObject, z.object({ ...switchFields, max_tokens: maybe(wholeOrNone), exclude: maybe(z.boolean()) })),
  z.transform(({ enabled, effort: level, max_tokens, exclude }): Asked => {
    const { options, steering } = thinkingAsked(enabled, level, max_tokens);
    return { options, steering: { ...steering, hidesThinking: exclude } };
  }),
);
