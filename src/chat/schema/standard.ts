import { TierwiseError } from "../../errors.js";
import { Numeral, orderedObject } from "../exact-json.js";

/** Schemas are walked by recursion, so one that holds itself or nests very deeply is refused first. */
const MOST_NESTING = 128;

/** What is used here of Standard JSON Schema (standardschema.dev), which zod, ArkType and others implement. */
interface Standard {
  vendor?: string;
  jsonSchema?: { input(options: { target: string }): object };
}

/** An object literal, of this realm or another. */
const isPlain = (value: object): boolean =>
  Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null;

/** zod also hides this property on the JSON schemas that it makes, which are plain JSON all the same. */
const standardOf = (value: object): Standard | undefined =>
  isPlain(value) && !Object.keys(value).includes("~standard")
    ? undefined
    : (value as Record<string, Standard>)["~standard"];

/** A copy that holds nothing but JSON. `what` names the whole in messages. */
export function plainJson(value: unknown, what: string, path = "#", depth = 0): unknown {
  if (typeof value === "bigint") throw new TierwiseError(`${what} must be JSON, which has no BigInt. Use a number.`);
  if ((Object(value) !== value && typeof value !== "symbol") || value instanceof Numeral) return value;
  if (depth > MOST_NESTING) {
    throw new TierwiseError(`${what} must not be nested more than ${MOST_NESTING} deep. Use $ref for recursion.`);
  }
  const copy = (part: unknown, key: string | number): unknown => plainJson(part, what, `${path}/${key}`, depth + 1);
  if (Array.isArray(value)) return value.map(copy);
  const object: Record<string, unknown> = Object(value);
  if (standardOf(object)) {
    throw new TierwiseError(
      `${what} has a ${standardOf(object)?.vendor} schema at ${path}. Make the whole one such schema, or all of it JSON.`,
    );
  }
  if (typeof object.toJSON === "function") return plainJson(object.toJSON(), what, path, depth + 1);
  if (!isPlain(object))
    throw new TierwiseError(
      `${what} must be JSON, but has a ${object.constructor?.name} at ${path}. Use plain objects.`,
    );
  return orderedObject(
    Object.entries(object).flatMap(([key, part]) => (part === undefined ? [] : [[key, copy(part, key)] as const])),
  );
}

/** The JSON schema that a caller means, as plain JSON. */
export function jsonSchemaOf(schema: object, what: string): object {
  const standard = standardOf(schema);
  if (!standard) return plainJson(schema, what) as object;
  const remedy = "Give a JSON schema, or a schema that implements Standard JSON Schema, as zod's do from 4.2 on.";
  if (!standard.jsonSchema)
    throw new TierwiseError(`${what} is a ${standard.vendor} schema that cannot give its JSON schema. ${remedy}`);
  let converted: object;
  try {
    // The answer is what the caller's schema will parse, so it is that schema's input.
    converted = standard.jsonSchema.input({ target: "draft-2020-12" });
  } catch (cause) {
    throw new TierwiseError(`${what} has no JSON schema: ${(cause as Error).message}. Use only types that JSON has.`, {
      cause,
    });
  }
  return plainJson(converted, what) as object;
}
