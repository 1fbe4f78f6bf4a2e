import { dependenciesOf, itemsOf } from "./branch.js";
import { FORMATS } from "./formats.js";
import { JSON_TYPES, type JsonType, type Keywords } from "./keywords.js";
import type { Place } from "./place.js";
import type { Schema } from "./schema.js";

const NUMBERS: JsonType[] = ["number", "integer"];

/** Each limit, with the types that it is about and the keyword that says its opposite. */
const BOUNDS = [
  ["minimum", "exclusiveMaximum"],
  ["maximum", "exclusiveMinimum"],
  ["exclusiveMinimum", "maximum"],
  ["exclusiveMaximum", "minimum"],
] as const;
const COUNTS = [
  ["Length", "string"],
  ["Items", "array"],
  ["Properties", "object"],
] as const;

/** Keywords that a value can break in ways that are not all found here. */
const PARTLY_NEGATED = ["multipleOf", "uniqueItems", "contains", "propertyNames", "format", "oneOf"] as const;

/** Whether `violations` may have missed some way to break the part. */
export function isPartlyNegated({ keywords }: Place): boolean {
  const splitsNumbers = keywords.type?.includes("integer") && !keywords.type.includes("number");
  return splitsNumbers || PARTLY_NEGATED.some((keyword) => keywords[keyword] !== undefined);
}

/** An object that lacks the property. */
export const lacking = (origin: Place, name: string): Place =>
  origin.derive(`lacks ${name}`, () => ({ type: ["object"], properties: { [name]: false } }));

/** An object that has the property. */
export const having = (origin: Place, name: string): Place =>
  origin.derive(`has ${name}`, () => ({ type: ["object"], required: [name] }));

/** Objects whose property `name` breaks one of the part's schemas for it. Each comes with that schema. */
export function propertyViolations(schema: Schema, part: Place, name: string): { way: Place; broken: Place }[] {
  return schema.property([part], name, true).map((broken) => ({
    broken,
    way: broken.derive(`broken by ${name}`, () => ({
      type: ["object"],
      required: [name],
      properties: { [name]: broken.negation },
    })),
  }));
}

/** Schemas whose values all break one of the part's own keywords, other than its schemas for properties. */
export function violations(part: Place): Place[] {
  const { keywords } = part;
  const ways: Place[] = [];
  const add = (name: string, way: Keywords): void => void ways.push(part.derive(`breaks ${name}`, () => way));
  const negations = (places: Place[]): Place[] => places.map(({ negation }) => negation);

  if (keywords.type) add("type", { type: JSON_TYPES.filter((type) => !keywords.type?.includes(type)) });
  if (keywords.enum) add("enum", { otherThan: keywords.enum });
  if (keywords.otherThan) add("otherThan", { enum: keywords.otherThan });
  for (const [bound, opposite] of BOUNDS) {
    if (keywords[bound] !== undefined) add(bound, { type: NUMBERS, [opposite]: keywords[bound] });
  }
  for (const [counted, type] of COUNTS) {
    const [least, most] = [keywords[`min${counted}`], keywords[`max${counted}`]];
    if (least) add(`min${counted}`, { type: [type], [`max${counted}`]: least - 1 });
    if (most !== undefined) add(`max${counted}`, { type: [type], [`min${counted}`]: most + 1 });
  }
  if (keywords.pattern !== undefined) add("pattern", { type: ["string"], lacks: keywords.pattern });
  const trace = FORMATS.get(keywords.format)?.trace;
  if (trace) add("format", { type: ["string"], lacks: trace });

  const { prefix, others } = itemsOf(part);
  for (const [index, item] of [...prefix, ...others].entries()) {
    const name = `breaks item ${index}`;
    ways.push(
      part.derive(name, () => ({
        type: ["array"],
        minItems: index + 1,
        prefixItems: [...Array(index).fill(true), item.negation],
      })),
    );
  }
  if (keywords.contains !== undefined && keywords.minContains !== 0) {
    add("contains", { type: ["array"], items: part.child("contains").negation });
  }

  for (const name of keywords.required ?? []) ways.push(lacking(part, name));
  for (const [index, { name, needs, schema }] of dependenciesOf(part).entries()) {
    const breaches = schema ? [schema.negation] : needs.map((need) => lacking(part, need));
    add(`dependency ${index}`, { allOf: [having(part, name)], anyOf: breaches });
  }

  ways.push(...part.under("not"));
  for (const keyword of ["anyOf", "oneOf"] as const) {
    if (keywords[keyword]) add(keyword, { allOf: negations(part.under(keyword)) });
  }
  for (const condition of part.under("if")) {
    for (const outcome of part.under("then")) add("then", { allOf: [condition, outcome.negation] });
    for (const outcome of part.under("else")) add("else", { allOf: negations([condition, outcome]) });
  }
  return ways;
}
