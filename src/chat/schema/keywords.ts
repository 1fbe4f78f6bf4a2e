import { isNumber, isObject, type JsonNumber } from "../exact-json.js";
import { compare, isUsableNumber, toDecimal } from "./decimals.js";

export const JSON_TYPES = ["string", "number", "integer", "boolean", "null", "object", "array"] as const;
export type JsonType = (typeof JSON_TYPES)[number];

/** Here `number` is a number that is not whole. */
export function typeOf(value: unknown): JsonType {
  if (typeof value === "number") return Number.isInteger(value) ? "integer" : "number";
  if (isNumber(value)) return isUsableNumber(value) && toDecimal(value).decimals === 0 ? "integer" : "number";
  return value === null ? "null" : Array.isArray(value) ? "array" : (typeof value as JsonType);
}

/** A text that equal values share, however their numbers are written and their keys ordered. */
export function identityOf(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(identityOf)}]`;
  if (isObject(value))
    return `{${Object.keys(value)
      .sort()
      .map((key) => JSON.stringify(key) + identityOf(value[key]))}}`;
  if (!isNumber(value)) return JSON.stringify(value);
  if (typeof value === "number" || !isUsableNumber(value)) return String(value);
  if (compare(value, Number(value)) === 0) return String(Number(value));
  const { units, decimals } = toDecimal(value);
  return `${units}e-${decimals}`;
}

/** The rules of one schema, checked, and in the form of draft 2020-12. Parts that are schemas are left as they came. */
export interface Keywords {
  /** With `integer` wherever it has `number`, unless it is derived. */
  type?: readonly JsonType[];
  /** `const` becomes this too. */
  enum?: readonly unknown[];
  $ref?: string;
  allOf?: readonly unknown[];
  anyOf?: readonly unknown[];
  oneOf?: readonly unknown[];
  not?: unknown;
  if?: unknown;
  then?: unknown;
  else?: unknown;
  /** OpenAPI's name for the property that tells alternatives apart. */
  discriminator?: string;

  minLength?: number;
  maxLength?: number;
  pattern?: string;
  format?: string;

  minimum?: JsonNumber;
  maximum?: JsonNumber;
  exclusiveMinimum?: JsonNumber;
  exclusiveMaximum?: JsonNumber;
  multipleOf?: JsonNumber;

  /** Before 2020, a list under `items` was the prefix, and `additionalItems` the rest. Both forms stay. */
  items?: unknown;
  prefixItems?: readonly unknown[];
  additionalItems?: unknown;
  minItems?: number;
  maxItems?: number;
  uniqueItems?: true;
  contains?: unknown;
  minContains?: number;
  maxContains?: number;

  properties?: Readonly<Record<string, unknown>>;
  patternProperties?: Readonly<Record<string, unknown>>;
  additionalProperties?: unknown;
  propertyNames?: unknown;
  required?: readonly string[];
  minProperties?: number;
  maxProperties?: number;
  dependencies?: Readonly<Record<string, unknown>>;
  dependentRequired?: Readonly<Record<string, unknown>>;
  dependentSchemas?: Readonly<Record<string, unknown>>;

  // Only derived schemas have these two: values that are ruled out, and a pattern that must not be found.
  otherThan?: readonly unknown[];
  lacks?: string;
  /** A keyword that cannot be enforced, or is malformed. */
  unusable?: { keyword: string; reason: string };
}

type Check = (value: unknown) => boolean;

const isCount: Check = (value) => isUsableNumber(value) && typeOf(value) === "integer" && Number(value) >= 0;
const isText: Check = (value) => typeof value === "string";
const isBoolean: Check = (value) => typeof value === "boolean";
export const isSchema: Check = (value) => isBoolean(value) || isObject(value);
const isType: Check = (value) => JSON_TYPES.includes(value as JsonType);
const listOf =
  (isItem: Check): Check =>
  (value) =>
    Array.isArray(value) && value.every(isItem);
const mapOf =
  (isItem: Check): Check =>
  (value) =>
    isObject(value) && Object.values(value).every((item) => item === undefined || isItem(item));
const either =
  (first: Check, second: Check): Check =>
  (value) =>
    first(value) || second(value);

const COUNTS = "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties";

/** The keywords that are enforced, by what they must hold. */
const KEYWORDS: [keywords: string, expected: string, accepts: Check][] = [
  ["type", "a JSON type or a list of them", either(isType, listOf(isType))],
  ["enum", "a list", Array.isArray],
  ["$ref pattern", "a string", isText],
  ["allOf anyOf oneOf prefixItems", "a list of schemas", listOf(isSchema)],
  [COUNTS, "a whole number", isCount],
  ["minimum maximum", "a number", isUsableNumber],
  ["exclusiveMinimum exclusiveMaximum", "a number", either(isUsableNumber, isBoolean)],
  ["multipleOf", "a number above 0", (value) => isUsableNumber(value) && Number(value) > 0],
  ["properties patternProperties dependentSchemas", "an object of schemas", mapOf(isSchema)],
  ["dependentRequired", "an object of lists of names", mapOf(listOf(isText))],
  ["dependencies", "an object of schemas or lists of names", mapOf(either(isSchema, listOf(isText)))],
  ["required", "a list of names", listOf(isText)],
  ["items", "a schema", either(isSchema, listOf(isSchema))],
  ["additionalItems additionalProperties propertyNames contains not if then else", "a schema", isSchema],
  ["uniqueItems", "true or false", isBoolean],
];
const CHECKS = new Map(
  KEYWORDS.flatMap(([keywords, expected, accepts]) => keywords.split(" ").map((key) => [key, { expected, accepts }])),
);

/** The other keywords that the specification makes rules. Any beyond these are notes. */
const UNSUPPORTED = new Set(["unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"]);

const OTHER_KEYWORDS = /^(\$.*|const|format|title|description|default|examples|definitions|deprecated|content[A-Z].*)$/;

/** Whether the specification gives the key a meaning, as a rule or as a note. */
export const isKeyword = (key: string): boolean => CHECKS.has(key) || UNSUPPORTED.has(key) || OTHER_KEYWORDS.test(key);

export function readKeywords(schema: Readonly<Record<string, unknown>>): Keywords {
  const found: Record<string, unknown> = {};
  const keywords: Keywords = found;
  for (const [keyword, value] of Object.entries(schema)) {
    const check = CHECKS.get(keyword);
    if (value === undefined) continue;
    if (check?.accepts(value)) found[keyword] = check.accepts === isCount ? Number(value) : value;
    else if (check) keywords.unusable ??= { keyword, reason: `must be ${check.expected}` };
    else if (UNSUPPORTED.has(keyword) && value !== true) keywords.unusable ??= { keyword, reason: "is not supported" };
  }
  if (keywords.type) {
    // `nullable` is OpenAPI's way to say it.
    const named = [keywords.type, schema.nullable === true ? "null" : []].flat();
    keywords.type = JSON_TYPES.filter(
      (type) => named.includes(type) || (type === "integer" && named.includes("number")),
    );
  }
  if (schema.const !== undefined) {
    const identity = identityOf(schema.const);
    keywords.enum = keywords.enum?.filter((value) => identityOf(value) === identity) ?? [schema.const];
  }
  // In draft 4, a flag makes the plain bound exclusive.
  for (const [flag, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ]) {
    if (found[flag] === true && bound in found) found[flag] = found[bound];
    else if (isBoolean(found[flag])) delete found[flag];
  }
  if (found.uniqueItems === false) delete found.uniqueItems;
  if (isText(schema.format)) found.format = schema.format;
  const tag = isObject(schema.discriminator) ? schema.discriminator.propertyName : undefined;
  if (isText(tag)) found.discriminator = tag;
  return keywords;
}
