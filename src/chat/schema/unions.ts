import { type Branch, intendedTypes, listingOf, namesOf } from "./branch.js";
import { identityOf } from "./keywords.js";
import type { Place } from "./place.js";
import type { Schema } from "./schema.js";
import { having } from "./violations.js";

export interface Option {
  /** The alternative, and for one of a tagged union, the demand for its tag. */
  places: Place[];
  /** The other alternatives that a value of this one might follow too. */
  rivals(): Place[];
}

/** The constants that an alternative's property may have, if they are listed. */
const tagsOf = (schema: Schema, parts: Branch, name: string): readonly unknown[] | undefined =>
  listingOf(schema.gather(schema.property(parts, name, true)))?.keywords.enum;

/** The property whose constants tell the most alternatives apart. */
function findTag(schema: Schema, alternatives: readonly Branch[]): string | undefined {
  const variants = new Map<string, Set<string>>();
  for (const parts of alternatives) {
    for (const name of namesOf(parts)) {
      const tags = tagsOf(schema, parts, name);
      if (tags?.length) variants.set(name, (variants.get(name) ?? new Set<string>()).add(identityOf(tags[0])));
    }
  }
  const [[name, values] = []] = [...variants].sort(([, a], [, b]) => b.size - a.size);
  return values && values.size > 1 ? name : undefined;
}

/**
 * The alternatives of a `oneOf` or an `anyOf`. Comparing each with each would take time by the square of their number,
 * so those that list their values, or their tag's values, are looked up by these. A tag must be written even if it has
 * a default, since its reader needs it to choose.
 */
export function optionsOf(schema: Schema, part: Place, keyword: "oneOf" | "anyOf"): Option[] {
  const places = part.under(keyword);
  const { discriminator } = part.keywords;
  if (keyword === "anyOf" && discriminator === undefined)
    return places.map((place) => ({ places: [place], rivals: () => [] }));
  const alternatives = places.map((place) => schema.gather([place]));
  const tag = discriminator ?? findTag(schema, alternatives);

  const isScalar = (value: unknown): boolean => !/^[[{]/.test(identityOf(value));
  const entries = alternatives.map((parts, index) => {
    const listed = listingOf(parts)?.keywords.enum;
    const constants = listed?.every(isScalar) ? listed : undefined;
    const tags =
      tag !== undefined && !listed && intendedTypes(parts).join() === "object" ? tagsOf(schema, parts, tag) : undefined;
    const keys = constants?.map(identityOf) ?? tags?.map((value) => `tag ${identityOf(value)}`);
    schema.budget.keep(200 + 160 * (keys?.length ?? 0));
    return { place: places[index], constants, isTagged: tags !== undefined, keys };
  });
  const byKey = new Map<string, Place[]>();
  for (const { place, keys = [] } of entries) {
    for (const key of keys) if (!byKey.get(key)?.push(place)) byKey.set(key, [place]);
  }
  const unkeyed = entries.filter(({ keys }) => !keys).map(({ place }) => place);
  const tagged = entries.filter(({ isTagged }) => isTagged).map(({ place }) => place);
  // A tagged alternative without a type lets every scalar pass.
  const untyped = tagged.filter(
    (place) => !schema.gather([place]).some(({ keywords }) => keywords.type?.join() === "object"),
  );
  const constants = entries.flatMap((entry) => entry.constants ?? []);
  const anyConstant = constants.length > 0 ? [part.derive(`${keyword} constants`, () => ({ enum: constants }))] : [];

  return entries.map(({ place, isTagged, keys }) => ({
    places: isTagged ? [place, having(part, tag as string)] : [place],
    rivals(): Place[] {
      if (keyword === "anyOf") return [];
      const alike = keys ? keys.flatMap((key) => byKey.get(key) ?? []) : [...anyConstant, ...tagged];
      return [...new Set([...alike, ...unkeyed, ...(keys && !isTagged ? untyped : [])])].filter(
        (rival) => rival !== place,
      );
    },
  }));
}
