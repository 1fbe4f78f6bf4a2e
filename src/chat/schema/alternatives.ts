import { MOST_ALTERNATIVES } from "../../engine/sampling/constraint-grammar.js";
import {
  type Branch,
  dependenciesOf,
  intendedTypes,
  limitsOf,
  listingOf,
  namesOf,
  requiredNames,
  typesOf,
} from "./branch.js";
import { keyOf, type Place } from "./place.js";
import type { Schema } from "./schema.js";
import { type Option, optionsOf } from "./unions.js";
import { Validator } from "./validation.js";
import { having, isPartlyNegated, lacking, propertyViolations, violations } from "./violations.js";

/** Each condition may double the branches, and the matcher follows them all at once. */
const MOST_CONDITIONAL_BRANCHES = 256;
/** How many ways to differ from a schema are kept. Dropping the others allows less, not more. */
const MOST_WAYS = 24;
/** How far into required properties a contradiction is looked for. */
const LOOKING_DEPTH = 2;
/** How far into properties a way to differ is looked for. */
const PROBING_DEPTH = 4;

/** Reads a schema as the branches that it leaves at each place. A value of any branch is valid, though not the reverse. */
export class Alternatives {
  readonly validator: Validator;
  readonly #known = new Map<string, Branch[]>();
  readonly #options = new Map<string, Option[]>();
  #probes = 0;

  constructor(readonly schema: Schema) {
    this.validator = new Validator(schema);
  }

  /** The ways to follow all of these schemas. */
  branches(places: readonly Place[]): Branch[] {
    const key = keyOf(places);
    const known = this.#known.get(key);
    if (known) return known;
    const branches = this.#expand([], places, []);
    this.schema.budget.keep(branches.reduce((bytes, { length }) => bytes + 48 + 8 * length, 120 + key.length));
    this.#known.set(key, branches);
    return branches;
  }

  /** `entered` are the parts whose alternatives led here. */
  #expand(start: Branch, places: readonly Place[], entered: readonly Place[]): Branch[] {
    const { schema } = this;
    const parts = schema.gather(places).filter((part) => !schema.isCircular(part, entered) && !start.includes(part));
    const joined = [...start, ...parts];
    if (this.#isContradictory(joined, entered.length > 0 ? LOOKING_DEPTH : 0)) return [];
    let branches: Branch[] = [joined];
    // Each step sees what the earlier ones chose, and ruling a schema out needs to know the most.
    for (const part of parts) branches = this.#choose(branches, part, [...entered, part]);
    for (const part of parts) branches = this.#condition(branches, part, [...entered, part]);
    for (const part of parts) {
      for (const ruledOut of part.under("not")) {
        branches = branches.flatMap((branch) => this.#exclude(branch, [ruledOut], "not", [...entered, part]));
      }
    }
    return branches;
  }

  /** Replaces each branch by several. If that makes more than `most`, it refuses the keyword of the last of `entered`. */
  #split(
    branches: Branch[],
    keyword: string,
    entered: readonly Place[],
    most: number,
    split: (branch: Branch) => Branch[],
  ): Branch[] {
    const result: Branch[] = [];
    for (const branch of branches) {
      for (const piece of split(branch)) result.push(piece);
      // Constants become one rule, however many branches they are.
      if (
        result.length <= Math.max(most, branches.length) ||
        (branches.length === 1 && result.filter((piece) => !listingOf(piece)).length <= most)
      )
        continue;
      this.schema.refuse(entered.slice(-1), keyword, `leads to too many alternatives (more than ${most})`);
      return branches;
    }
    return result;
  }

  #choose(start: Branch[], part: Place, entered: readonly Place[]): Branch[] {
    let branches = start;
    for (const keyword of ["anyOf", "oneOf"] as const) {
      if (!part.keywords[keyword]) continue;
      const options = this.#options.get(keyword + part.id) ?? optionsOf(this.schema, part, keyword);
      this.#options.set(keyword + part.id, options);
      branches = this.#split(branches, keyword, entered, MOST_ALTERNATIVES, (branch) =>
        options.flatMap(({ places, rivals }) =>
          this.#expand(branch, places, entered).flatMap((chosen) => this.#exclude(chosen, rivals(), keyword, entered)),
        ),
      );
    }
    return branches;
  }

  #condition(start: Branch[], part: Place, entered: readonly Place[]): Branch[] {
    let branches = start;
    const [thens, elses] = [part.under("then"), part.under("else")];
    for (const condition of thens.length + elses.length > 0 ? part.under("if") : []) {
      branches = this.#split(branches, "if", entered, MOST_CONDITIONAL_BRANCHES, (branch) => [
        ...this.#expand(branch, [condition, ...thens], entered),
        ...this.#expand(branch, elses, entered).flatMap((other) => this.#exclude(other, [condition], "if", entered)),
      ]);
    }
    for (const { name, schema } of dependenciesOf(part)) {
      if (!schema) continue;
      const absent = part.derive(`no ${name}`, () => ({ properties: { [name]: false } }));
      const keyword = part.keywords.dependentSchemas ? "dependentSchemas" : "dependencies";
      branches = this.#split(branches, keyword, entered, MOST_CONDITIONAL_BRANCHES, (branch) =>
        [[absent], [having(part, name), schema]].flatMap((places) => this.#expand(branch, places, entered)),
      );
    }
    return branches;
  }

  /** The pieces of a branch whose values follow none of the rivals. `keyword` of the last of `entered` asks for that. */
  #exclude(branch: Branch, rivals: readonly Place[], keyword: string, entered: readonly Place[]): Branch[] {
    const { schema } = this;
    if (rivals.length === 0) return [branch];
    schema.budget.work(branch.length + rivals.length);
    if (listingOf(branch)) return [[...branch, ...rivals.map(({ negation }) => negation)]];
    const asker = entered[entered.length - 1];
    const types = intendedTypes(branch);
    let pieces: Branch[] = [[...branch, schema.root.derive(`is ${types}`, () => ({ type: types }))]];
    for (const rival of rivals) {
      const parts = schema.gather([rival]);
      const next: Branch[] = [];
      for (const piece of pieces) if (next.length < MOST_WAYS) next.push(...this.#differing(piece, parts, entered));
      // Whoever does not insist on a schema most often means anyOf by oneOf.
      const isDoubtful = parts.some(isPartlyNegated) || (keyword === "oneOf" && !schema.isStrict);
      if (next.length > 0) pieces = next;
      else if (asker.isDerived || !isDoubtful) return [];
      else
        schema.refuse(
          [asker],
          keyword,
          `rules out ${rival.path}, and no value could be found that surely differs from it`,
        );
    }
    return pieces;
  }

  /** The pieces of a branch whose values break one of these parts. */
  #differing(branch: Branch, parts: readonly Place[], entered: readonly Place[]): Branch[] {
    // The branch's own `not` is what is being enforced here, so it cannot show that the parts' constants are ruled out.
    const granted = listingOf(parts) ? branch.filter(({ keywords }) => keywords.not === undefined) : branch;
    if (this.#isContradictory([...granted, ...parts], LOOKING_DEPTH)) return [branch];
    const own = namesOf(branch);
    const fresh = parts.filter((part) => !branch.includes(part));
    const expand = (ways: Place[]): Branch[] => {
      const pieces: Branch[] = [];
      for (const way of ways)
        if (pieces.length < MOST_WAYS) pieces.push(...this.#expand(branch, [way], entered).slice(0, MOST_WAYS));
      return pieces;
    };
    // Lacking a property that the branch does not name costs it nothing.
    const foreign = [...requiredNames(fresh)].find((name) => !own.has(name));
    if (foreign !== undefined && typesOf(branch).join() === "object")
      return expand([lacking(this.schema.root, foreign)]);

    const through = (names: Iterable<string>): Place[] =>
      [...names].flatMap((name) =>
        fresh
          .flatMap((part) => propertyViolations(this.schema, part, name))
          .filter(({ broken }) => this.#canBreak(this.schema.property(branch, name), broken))
          .map(({ way }) => way),
      );
    const isObject = typesOf(branch).includes("object");
    const pieces = expand([...fresh.flatMap(violations), ...through(isObject ? own : [])]);
    if (!isObject || (own.size > 0 && pieces.length > 0)) return pieces;
    // A property that only the rival names is the last resort, since the branch's reader does not expect it.
    return [...pieces, ...expand(through([...namesOf(fresh)].filter((name) => !own.has(name))))];
  }

  /** Whether some value is found that follows the places and not `broken`. */
  #canBreak(places: readonly Place[], broken: Place): boolean {
    if (this.#probes === PROBING_DEPTH) return false;
    this.#probes++;
    try {
      return this.branches([...places, broken.negation]).some((branch) => !this.validator.allowsNoConstant(branch));
    } finally {
      this.#probes--;
    }
  }

  /** True only if no value at all follows these parts. */
  #isContradictory(parts: Branch, depth: number): boolean {
    const { schema } = this;
    schema.budget.work(4 * parts.length);
    const types = typesOf(parts);
    if (types.length === 0 || parts.some(({ json }) => json === false)) return true;
    if (this.validator.opposite.allowsNoConstant(parts)) return true;
    if (types.length > 1 || !(types[0] in COUNTED)) return false;
    const { least, most } = limitsOf(parts, COUNTED[types[0] as keyof typeof COUNTED]);
    if (least > most) return true;
    if (types[0] !== "object" || depth === 0) return false;
    return [...requiredNames(parts)].some((name) =>
      this.#isContradictory(schema.gather(schema.property(parts, name, true)), depth - 1),
    );
  }
}

const COUNTED = { string: "Length", array: "Items", object: "Properties" } as const;
