import { randomBytes } from "node:crypto";
import * as z from "zod/mini";
import { exactOf } from "../../chat/exact-json.js";
import type { ChatOptions } from "../../library/answer-options.js";
import { isRecord } from "../../platform/json.js";
import { HttpError, invalid } from "../errors.js";

const MAX_STOPS = 64;
const MAX_STOP_CHARACTERS = 1024;
/** Without `abortEarly`, a list of wrong items would cost an issue for each. */
const PARSING = { error: z.locales.en().localeError, abortEarly: true };

/** Drops the fields that the schema does not know. `at` is the value's path, if it is not the whole body. */
export function parse<Schema extends z.ZodMiniType>(
  schema: Schema,
  body: unknown,
  at: string[] = [],
): z.output<Schema> {
  const result = schema.safeParse(body, PARSING);
  if (result.success) return result.data;
  const [{ path: within, message }] = result.error.issues;
  const path = [...at, ...within];
  if (path.length === 0) throw new HttpError(400, "The body must be a JSON object.");
  throw invalid(z.core.toDotPath(path), message.replace(/^Invalid (input|option): |^Too \w+: /, ""));
}

/** A field that may be absent or null. Both become undefined. */
export function maybe<Output>(schema: z.ZodMiniType<Output>): z.ZodMiniOptional<z.ZodMiniType<Output | undefined>> {
  return z.optional(
    z.pipe(
      z.nullable(schema),
      z.transform((value: Output | null) => value ?? undefined),
    ),
  );
}

/** Reshapes a value before it is checked. A union of both shapes could not say which item is at fault. */
export const reshaped = <Output>(
  reshape: (value: unknown) => unknown,
  schema: z.ZodMiniType<Output>,
): z.ZodMiniType<Output> => z.pipe(z.transform(reshape), schema);

/** Passed on untouched, with every digit, and every key in its order. */
export const jsonObject = reshaped(exactOf, z.custom<Record<string, unknown>>(isRecord, "expected an object"));

export const between = (least: number, most: number): z.ZodMiniType<number> =>
  z.number().check(z.gte(least), z.lte(most));

export const wholeBetween = (least: number, most: number = Number.MAX_SAFE_INTEGER): z.ZodMiniType<number> =>
  z.int().check(z.gte(least), z.lte(most));

/** A count, where -1 stands for no limit. llama-server also takes -2. */
export const wholeOrNone: z.ZodMiniType<number | undefined> = z.pipe(
  wholeBetween(-2),
  z.transform((count: number) => (count < 0 ? undefined : count)),
);

/** The message for a content part whose `type` is none of those expected. */
export const unknownPart = {
  error({ input }: { input?: unknown }): string {
    const type = isRecord(input) ? input.type : undefined;
    if (typeof type !== "string") return "expected an object with a type";
    if (type.includes("image")) return "a picture must be in a message, as base64 or a data: URL";
    return `${JSON.stringify(type.slice(0, 64))} is not supported, since this server reads only text and pictures`;
  },
};

/** A list of content parts, or a string that stands for one part of this `type`. */
export const partsOf = <Output>(part: z.ZodMiniType<Output>, type: string = "text"): z.ZodMiniType<Output[]> =>
  reshaped(
    (content) => (typeof content === "string" ? [{ type, text: content }] : content),
    z.array(part, "expected a string or a list of parts"),
  );

export const stopStrings = reshaped(
  (stop) => [stop].flat().filter((text) => text !== ""),
  z.array(z.string().check(z.maxLength(MAX_STOP_CHARACTERS))).check(z.maxLength(MAX_STOPS)),
);

export const effort = z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max", "default", "auto"]);

export function effortOptions(level: z.output<typeof effort> | undefined): ChatOptions {
  if (level === undefined || level === "default" || level === "auto") return {};
  if (level === "none") return { think: false };
  return { reasoningEffort: level === "minimal" ? "low" : level === "xhigh" || level === "max" ? "high" : level };
}

/** `chat_template_kwargs`. The two switches for thinking become the option `think`. */
export const templateKwargs = z.pipe(
  z.pipe(jsonObject, z.looseObject({ enable_thinking: maybe(z.boolean()), thinking: maybe(z.boolean()) })),
  z.transform(
    ({ enable_thinking, thinking, ...templateVariables }): ChatOptions => ({
      think: enable_thinking ?? thinking,
      templateVariables,
    }),
  ),
);

export const newId = (prefix: string): string => prefix + randomBytes(12).toString("hex");

export const nowSeconds = (): number => Math.floor(Date.now() / 1000);
