import { TierwiseError } from "../../errors.js";
import { Numeral } from "../exact-json.js";
import { tryJson } from "../json-text.js";
import { Alternatives } from "../schema/alternatives.js";
import { listingOf, typesOf } from "../schema/branch.js";
import { compare, isUsableNumber } from "../schema/decimals.js";
import { type JsonType, typeOf } from "../schema/keywords.js";
import { Schema } from "../schema/schema.js";
import { mendJson, PYTHON_WORDS, settledJson } from "./literals.js";

/** The types that a tool's schema allows for one argument. Empty if it does not say. */
export function argumentTypes(parameters: object | undefined, name: string): JsonType[] {
  const schema = new Schema(parameters, "The schema", false);
  const alternatives = new Alternatives(schema);
  try {
    const options = alternatives.branches([schema.root]).map((branch) => schema.property(branch, name));
    const branches = options.flatMap((places) => (places.length > 0 ? alternatives.branches(places) : []));
    return branches.flatMap((branch) => listingOf(branch)?.keywords.enum?.map(typeOf) ?? typesOf(branch));
  } catch (error) {
    if (error instanceof TierwiseError) return [];
    throw error;
  }
}

const mendValue = (text: string): string =>
  /^[[{("]/.test(text) ? mendJson(text) : text.replace(/^(-?)0+(?=\d)/, "$1");

/** The JSON for a value that was written bare. It is a string unless it reads as another type that is allowed. */
export function argumentJson(text: string, types: readonly JsonType[]): string {
  const takesString = types.length === 0 || types.includes("string");
  const trimmed = text.trim();
  const word = types.length > 0 ? PYTHON_WORDS.get(trimmed) : undefined;
  const json = word ?? (takesString ? trimmed : mendValue(trimmed));
  const value = tryJson(json);
  if (value === undefined || (takesString && typeof value === "string")) return JSON.stringify(text);
  if (takesString && types.length > 0 && !types.includes(typeOf(value))) return JSON.stringify(text);
  // Typed readers refuse 1e3 and 2.0 as integers.
  const numeral = new Numeral(json);
  const isWhole = Number.isSafeInteger(value) && isUsableNumber(numeral) && compare(numeral, value as number) === 0;
  return isWhole ? String(value) : json;
}

/** The start of `argumentJson`'s result, for a value that is still being written. It is empty while the type is in doubt. */
export function settledArgumentJson(text: string, types: readonly JsonType[]): string {
  const allows = (type: JsonType): boolean => types.length === 0 || types.includes(type);
  if (!allows("string")) return /^\s*[[{]/.test(text) ? settledJson(text) : "";
  const mayBeOther =
    (allows("array") && /^\s*\[/.test(text)) ||
    (allows("object") && /^\s*\{/.test(text)) ||
    (!(types.length > 0 && types.every((type) => type === "string")) &&
      /^(?:[a-z]{0,5}|[\d.e+-]*)$/i.test(text.trim()));
  return mayBeOther ? "" : JSON.stringify(text).slice(0, -1);
}
