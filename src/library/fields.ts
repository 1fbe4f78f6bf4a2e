import * as z from "zod/mini";

/** An option that may be left out. */
type Field<Output> = z.ZodMiniOptional<z.ZodMiniType<Output>>;

/** `expected` completes the sentence "It must be ...". */
export function field<Output>(expected: string, accepts: (value: unknown) => boolean): Field<Output> {
  return z.optional(z.custom<Output>(accepts, expected));
}

export function oneOf<Value extends string>(values: readonly Value[]): Field<Value> {
  return z.optional(z.enum(values, `one of ${values.join(", ")}`));
}

export function numberFrom(least: number, most: number): Field<number> {
  const expected = `a number from ${least} to ${most}`;
  return z.optional(z.number(expected).check(z.gte(least, expected), z.lte(most, expected)));
}

export function wholeNumber(least: number): Field<number> {
  const expected = `a whole number from ${least} up`;
  return z.optional(z.int(expected).check(z.gte(least, expected)));
}

/** `auto` becomes undefined. */
export function countOrAuto(most: number): Field<number | undefined> {
  const expected = `auto or a whole number from 1 to ${most}`;
  const count = z.int(expected).check(z.gte(1, expected), z.lte(most, expected));
  const dropAuto = z.transform((value: number | "auto") => (value === "auto" ? undefined : value));
  return z.optional(z.pipe(z.union([z.literal("auto"), count], expected), dropAuto));
}

/** Bytes, from a number or from text such as `1.5G`. NaN if it is neither. */
function parseSize(size: unknown): number {
  if (typeof size === "number") return size >= 0 ? Math.floor(size) : Number.NaN;
  const match = typeof size === "string" && /^(\d+\.?\d*|\.\d+) ?(?:([KMGT])(?:i?B)?|B)?$/i.exec(size);
  if (!match) return Number.NaN;
  const power = match[2] ? "KMGT".indexOf(match[2].toUpperCase()) + 1 : 0;
  return Math.floor(Number(match[1]) * 1024 ** power);
}

/** Gives bytes; `auto` becomes undefined. */
export function sizeOrAuto(): Field<number | undefined> {
  const accepts = (size: unknown): boolean => size === "auto" || Number.isSafeInteger(parseSize(size));
  const toBytes = z.transform((size: unknown) => (size === "auto" ? undefined : parseSize(size)));
  return z.optional(z.pipe(z.custom(accepts, "auto or a size such as 8G or 512M"), toBytes));
}

export const abortSignal = (): Field<AbortSignal> => z.optional(z.instanceof(AbortSignal, { error: "an AbortSignal" }));

export const callback = <Argument>(): Field<(argument: Argument) => void> =>
  field("a function", (value) => typeof value === "function");
