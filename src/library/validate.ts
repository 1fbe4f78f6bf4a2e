import { inspect } from "node:util";
import type * as z from "zod/mini";
import { TierwiseError } from "../errors.js";

/** Spells an option's name as its user typed it. */
export type OptionNamer = (key: string) => string;

/**
 * Checks an object of options. Each field's error message is what the value must be, such as "a whole number".
 * The schema must be strict, so that a misspelt name is refused rather than ignored.
 */
export function checkOptions<Schema extends z.ZodMiniObject>(
  schema: Schema,
  options: unknown,
  nameOf: OptionNamer = (key: string): string => `The option ${key}`,
): z.output<Schema> {
  const result = schema.safeParse(options);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  if (issue.code === "unrecognized_keys") {
    const known = Object.keys(schema.shape).join(", ");
    throw new TierwiseError(`There is no option ${show(issue.keys[0])}. The options are ${known}.`);
  }
  if (issue.path.length === 0) throw new TierwiseError(`Options must be an object, not ${show(options)}.`);
  const key = String(issue.path[0]);
  const value = (options as Record<string, unknown>)[key];
  throw new TierwiseError(`${nameOf(key)} must be ${issue.message}, not ${show(value)}.`);
}

export function checkText(value: unknown, what: string): asserts value is string {
  if (typeof value !== "string") throw new TierwiseError(`${what} must be a string, not ${show(value)}.`);
}

export function checkIds(value: unknown): asserts value is readonly number[] {
  if (!Array.isArray(value)) throw new TierwiseError(`The tokens must be an array of ids, not ${show(value)}.`);
}

function show(value: unknown): string {
  return inspect(value, { depth: 1, maxStringLength: 60, maxArrayLength: 5, breakLength: Infinity });
}
