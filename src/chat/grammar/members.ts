import type { Alternatives } from "../schema/alternatives.js";
import { type Branch, dependenciesOf, limitsOf, namesOf, requiredNames, typesOf, valuesOf } from "../schema/branch.js";
import type { Place } from "../schema/place.js";
import type { Builder, Item, ListedMember } from "./builder.js";
import { exactly, type MorePatterns } from "./strings.js";

/** A key that the model chooses: a string of this branch, with these patterns. */
export interface FreeKey extends MorePatterns {
  branch: Branch;
}

/** How the members of an object are written. */
export interface MemberStyle {
  separator: Item;
  member(key: string | FreeKey, value: readonly Place[]): number;
}

/** The items of an object or an array: the rule for one or more, and whether there may be none. */
export interface Contents {
  some: number;
  mayBeEmpty: boolean;
}

/** With more patterns than this, a key of the model's choice may match only one of them. */
const MOST_OVERLAPPING_PATTERNS = 3;

/** For each name, the names that must come with it. */
function needsOf(branch: Branch): Map<string, string[]> {
  const needs = new Map<string, string[]>();
  for (const dependency of branch.flatMap(dependenciesOf)) {
    needs.set(dependency.name, [...(needs.get(dependency.name) ?? []), ...dependency.needs]);
  }
  return needs;
}

/** Each way for a key to match some of the patterns and not the others, with the schemas that its value then has. */
function freeKeyKinds(
  branch: Branch,
  patterns: readonly string[],
  takesUnmatched: boolean,
): (MorePatterns & { value: Place[] })[] {
  const subsets =
    patterns.length > MOST_OVERLAPPING_PATTERNS
      ? [[], ...patterns.map((pattern) => [pattern])]
      : Array.from({ length: 2 ** patterns.length }, (_, bits) => patterns.filter((_, index) => (bits >> index) & 1));
  return subsets.slice(takesUnmatched ? 0 : 1).flatMap((found) => {
    const value = branch.flatMap((part) => {
      const own = found.filter((pattern) => Object.hasOwn(part.keywords.patternProperties ?? {}, pattern));
      return own.length > 0
        ? own.map((pattern) => part.child("patternProperties", pattern))
        : part.under("additionalProperties");
    });
    if (value.some(({ json }) => json === false)) return [];
    return { found, lacked: patterns.filter((pattern) => !found.includes(pattern)), value };
  });
}

/**
 * The members of an object. Required ones keep the schema's order, and the others may come anywhere. `isOpen` says
 * whether an object that names no properties may have any.
 */
export function objectMembers(
  builder: Builder,
  alternatives: Alternatives,
  branch: Branch,
  style: MemberStyle,
  isOpen: boolean,
): Contents {
  const { schema, validator } = alternatives;
  const { least, most } = limitsOf(branch, "Properties");
  const required = requiredNames(branch);
  const needs = needsOf(branch);
  const names = namesOf(branch);
  const nameRules = branch.flatMap((part) => part.under("propertyNames"));
  const allPatterns = [...new Set(valuesOf(branch, "patternProperties").flatMap(Object.keys))];
  const patterns = allPatterns.filter((pattern) =>
    schema.withPatterns(branch, "patternProperties", () => schema.patterns.automaton([pattern])),
  );
  const takesUnmatched =
    valuesOf(branch, "additionalProperties").length > 0 ||
    (isOpen && names.size + patterns.length === 0) ||
    (least > names.size && patterns.length === 0);
  const kinds = freeKeyKinds(branch, patterns, takesUnmatched);
  const keyBranches =
    kinds.length > 0 ? alternatives.branches(nameRules).filter((option) => typesOf(option).includes("string")) : [];

  // A key of the model's choice must be none that has a rule of its own, so those are listed too.
  const mentioned = [...valuesOf(branch, "properties").flatMap(Object.keys), ...needs.keys()];
  const constants = keyBranches.map((option) => validator.constantsOf(option));
  for (const name of kinds.length > 0 ? [...mentioned, ...constants.flat()] : [])
    if (typeof name === "string") names.add(name);
  for (const name of names) for (const need of needs.get(name) ?? []) names.add(need);

  const indices = new Map(Array.from(names, (name, index) => [name, index]));
  const listed = Array.from(names, (name): ListedMember => {
    const closure = new Set([name]);
    for (const needed of closure) for (const need of needs.get(needed) ?? []) closure.add(need);
    schema.budget.keep(32 * (closure.size - 1));
    const value = schema.property(branch, name);
    const isAllowed = validator.follows(name, nameRules) && value.every(({ json }) => json !== false);
    return {
      rule: isAllowed ? style.member(name, value) : builder.never,
      isRequired: required.has(name),
      needs: [...closure].slice(1).map((need) => indices.get(need) as number),
    };
  });

  const freeKeys = keyBranches.filter((_, index) => !constants[index]);
  const others = freeKeys.flatMap((option) =>
    kinds.flatMap(({ found, lacked = [], value }) => {
      const key = { branch: option, found, lacked: [...lacked, ...exactly([...names])] };
      return (
        schema.withPatterns(branch, found?.length ? "patternProperties" : "additionalProperties", () =>
          style.member(key, value),
        ) ?? []
      );
    }),
  );
  // Nothing keeps a name of the model's own choice from coming twice, so only one of them can be counted on.
  const isCountable = others.length === 0 || least <= names.size + 1;
  if (!isCountable) schema.refuse(branch, "minProperties", "exceeds the named properties by more than one");
  return {
    some: builder.members(listed, builder.choice(others), style.separator, { least: isCountable ? least : 1, most }),
    mayBeEmpty: least === 0 && required.size === 0,
  };
}
