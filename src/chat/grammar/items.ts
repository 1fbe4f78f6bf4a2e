import { stringifyExact } from "../exact-json.js";
import type { Alternatives } from "../schema/alternatives.js";
import { type Branch, itemsOf, limitsOf, valuesOf } from "../schema/branch.js";
import { identityOf } from "../schema/keywords.js";
import type { Place } from "../schema/place.js";
import type { Builder, Item } from "./builder.js";
import type { Station } from "./loops.js";
import type { Contents } from "./members.js";

/** How the items of an array are written. */
export interface ItemStyle {
  separator: Item;
  item(places: readonly Place[]): number;
}

/** How many items `contains` may ask for in all. */
const MOST_WANTED_ITEMS = 64;

/** All the values of these schemas, if they can be listed. */
function valuesAt({ validator }: Alternatives, branches: readonly Branch[]): unknown[] | undefined {
  const lists = branches.map((branch) => validator.constantsOf(branch));
  return lists.includes(undefined) ? undefined : lists.flat();
}

/** The schemas that some item must follow, once for each item that must. */
function wantedItems({ schema }: Alternatives, branch: Branch): Place[] {
  const parts = branch.filter(({ keywords }) => keywords.contains !== undefined);
  if (valuesOf(parts, "maxContains").length > 0) schema.refuse(parts, "maxContains", "is not supported");
  const counts = parts.map(({ keywords }) => keywords.minContains ?? 1);
  if (counts.reduce((a, b) => a + b, 0) <= MOST_WANTED_ITEMS) {
    return parts.flatMap((part, index) => Array(counts[index]).fill(part.child("contains")));
  }
  schema.refuse(parts, "minContains", `asks for more than ${MOST_WANTED_ITEMS} items`);
  return [];
}

export function arrayItems(builder: Builder, alternatives: Alternatives, branch: Branch, style: ItemStyle): Contents {
  const { schema } = alternatives;
  const { least, most } = limitsOf(branch, "Items");
  const parts = branch.map(itemsOf);
  const at = (index: number): Place[] => parts.flatMap(({ prefix, others }) => prefix[index] ?? others);
  const length = parts.reduce((longest, { prefix }) => Math.max(longest, prefix.length), 0);
  const wanted = wantedItems(alternatives, branch);
  const mayBeEmpty = least === 0 && wanted.length === 0;

  if (most > 1 && valuesOf(branch, "uniqueItems").length > 0) {
    const values = length + wanted.length === 0 ? valuesAt(alternatives, alternatives.branches(at(0))) : undefined;
    if (values) {
      const distinct = new Map(values.map((value) => [identityOf(value), value]));
      const listed = Array.from(distinct.values(), (value) => ({
        rule: builder.rule(stringifyExact(value)),
        isRequired: false,
        needs: [],
      }));
      return { some: builder.members(listed, builder.never, style.separator, { least, most }), mayBeEmpty };
    }
    schema.refuse(branch, "uniqueItems", "can be enforced only for the items of an enum");
  }

  // A state is a position and how many wanted items have come. The last position repeats, and the first has no comma.
  const last = Math.max(length, 1);
  const width = wanted.length + 1;
  builder.budget.keep(256 * (last + 1) * width);
  const stations = Array.from({ length: (last + 1) * width }, (_, state): Station => {
    const [index, found] = [Math.floor(state / width), state % width];
    const edge = (more: Place[]): [number, number] => [
      builder.sequence(index > 0 ? style.separator : "", style.item([...at(index), ...more])),
      Math.min(index + 1, last) * width + found + more.length,
    ];
    return {
      final: found === wanted.length,
      edges: found < wanted.length ? [edge([]), edge([wanted[found]])] : [edge([])],
    };
  });
  return { some: builder.loop(stations, { least: Math.max(least, 1), most }), mayBeEmpty };
}
