import { JSON_TYPES, type JsonType, type Keywords } from "./keywords.js";
import type { Place } from "./place.js";

/** Schemas that a value must all follow, with their references and alternatives already followed. */
export type Branch = readonly Place[];

/** The values that the branch's schemas give to a keyword. */
export const valuesOf = <Keyword extends keyof Keywords>(
  branch: Branch,
  keyword: Keyword,
): NonNullable<Keywords[Keyword]>[] =>
  branch.map(({ keywords }) => keywords[keyword]).filter((value) => value !== undefined && value !== null);

/** The limits that keywords such as `minLength` and `maxLength` set. */
export const limitsOf = (
  branch: Branch,
  counted: "Length" | "Items" | "Properties",
): { least: number; most: number } => ({
  least: valuesOf(branch, `min${counted}`).reduce((a, b) => Math.max(a, b), 0),
  most: valuesOf(branch, `max${counted}`).reduce((a, b) => Math.min(a, b), Infinity),
});

export const typesOf = (branch: Branch): JsonType[] =>
  JSON_TYPES.filter((type) => branch.every(({ keywords }) => keywords.type?.includes(type) ?? true));

/** Keywords that show what type a schema without one has in mind. */
const HINTS: [JsonType, (keyof Keywords)[]][] = [
  ["object", ["properties", "required", "additionalProperties", "patternProperties"]],
  ["array", ["items", "prefixItems"]],
];

/** The types worth writing. */
export function intendedTypes(branch: Branch): JsonType[] {
  const types = typesOf(branch);
  const own = branch.filter(({ isDerived }) => !isDerived);
  if (valuesOf(own, "type").length > 0) return types;
  const hint = HINTS.find(([, keywords]) => keywords.some((keyword) => valuesOf(own, keyword).length > 0));
  return hint && types.includes(hint[0]) ? [hint[0]] : types;
}

export const requiredNames = (branch: Branch): Set<string> => new Set(valuesOf(branch, "required").flat());

/** The properties that the schema's author names, in the author's order, and those that must be there. */
export function namesOf(branch: Branch): Set<string> {
  const own = branch.filter(({ isDerived }) => !isDerived);
  return new Set([...valuesOf(own, "properties").flatMap(Object.keys), ...requiredNames(branch)]);
}

/** The part with the shortest `enum`, if any has one. */
export const listingOf = (branch: Branch): Place | undefined =>
  branch.reduce(
    (best: Place | undefined, part) =>
      (part.keywords.enum?.length ?? Infinity) < (best?.keywords.enum?.length ?? Infinity) ? part : best,
    undefined,
  );

/** A part's schemas for the first items of an array, and for all the others. */
export function itemsOf(part: Place): { prefix: Place[]; others: Place[] } {
  return Array.isArray(part.keywords.items)
    ? { prefix: part.under("items"), others: part.under("additionalItems") }
    : { prefix: part.under("prefixItems"), others: part.under("items") };
}

/** What a part asks of an object that has a certain property: other properties, or a schema for the whole. */
export function dependenciesOf(part: Place): { name: string; needs: string[]; schema?: Place }[] {
  return (["dependencies", "dependentRequired", "dependentSchemas"] as const).flatMap((keyword) =>
    Object.entries(part.keywords[keyword] ?? {}).map(([name, value]) =>
      Array.isArray(value) ? { name, needs: value } : { name, needs: [], schema: part.child(keyword, name) },
    ),
  );
}
