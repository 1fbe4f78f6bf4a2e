import { TierwiseError } from "../../errors.js";
import { escapeBreaks, tryJson } from "../json-text.js";
import { Alternatives } from "../schema/alternatives.js";
import { listingOf, typesOf } from "../schema/branch.js";
import { type JsonType, typeOf } from "../schema/keywords.js";
import { Schema } from "../schema/schema.js";

/** Templates print past values as Python does, and models copy that. */
const PYTHON_WORDS = new Map([
  ["True", "true"],
  ["False", "false"],
  ["None", "null"],
]);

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

/** The JSON for a value that was written bare. It is a string unless it reads as another type that is allowed. */
export function argumentJson(text: string, types: readonly JsonType[]): string {
  const takesString = types.length === 0 || types.includes("string");
  const trimmed = text.trim();
  const word = types.length > 0 ? PYTHON_WORDS.get(trimmed) : undefined;
  const json = word ?? (takesString ? trimmed : escapeBreaks(trimmed).replace(/^(-?)0+(?=\d)/, "$1"));
  const value = tryJson(json);
  if (value === undefined || (takesString && typeof value === "string")) return JSON.stringify(text);
  if (takesString && types.length > 0 && !types.includes(typeOf(value))) return JSON.stringify(text);
  // Typed readers refuse 1e3 and 2.0 as integers.
  return Number.isSafeInteger(value) ? String(value) : json;
}
