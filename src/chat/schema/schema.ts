import { TierwiseError } from "../../errors.js";
import { Budget } from "../budget.js";
import { PatternError } from "../patterns/expression.js";
import { Patterns } from "../patterns/patterns.js";
import { isKeyword } from "./keywords.js";
import { Place } from "./place.js";
import { References } from "./references.js";

/** What the schemas of one answer share. */
export interface Workspace {
  budget: Budget;
  patterns: Patterns;
}

function newWorkspace(): Workspace {
  const budget = new Budget();
  return { budget, patterns: new Patterns(budget) };
}

/** Schemas may stand for each other only so many times in a row. */
const MOST_REFERENCES = 64;

/** One JSON schema: its parts, what they refer to, and what becomes of a rule that cannot be enforced. */
export class Schema {
  readonly root: Place;
  readonly budget: Budget;
  readonly patterns: Patterns;
  /** The first rule that was left to the model, as a clause. */
  unenforced?: string;
  readonly #references: References;

  /** A strict schema refuses a rule that cannot be enforced. Any other does without that rule. */
  constructor(
    json: unknown,
    private readonly title: string,
    readonly isStrict: boolean,
    { budget, patterns }: Workspace = newWorkspace(),
  ) {
    this.root = new Place(budget, json);
    this.budget = budget;
    this.patterns = patterns;
    this.#references = new References(this.root, budget);
    // Such an object allows anything, but is far more often an example, or a wrapper around the schema.
    const keys = Object.keys(Object(json));
    if (keys.length > 0 && !keys.some(isKeyword)) {
      this.refuse([this.root], keys[0], "is no keyword of JSON Schema, and neither is any key beside it");
    }
  }

  error(problem: string): TierwiseError {
    return new TierwiseError(`${this.title} cannot be enforced: ${problem}.`);
  }

  /** `places` are searched for the one with the keyword. */
  refuse(places: readonly Place[], keyword: string, reason: string): void {
    const { path } = places.find(({ json }) => keyword in Object(json)) ?? places[0];
    const problem = `"${keyword}" at ${path} ${reason}`;
    if (this.isStrict) throw this.error(`${problem}. Change it or leave it out`);
    this.unenforced ??= problem;
  }

  /** Does work with patterns. If one cannot be used, it refuses the keyword and gives undefined. */
  withPatterns<Result>(places: readonly Place[], keyword: string, work: () => Result): Result | undefined {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof PatternError)) throw error;
      this.refuse(places, keyword, `cannot be used (${error.message})`);
      return undefined;
    }
  }

  /** Whether a value's way through `entered` has come back to the place, or has gone on too long. It refuses that. */
  isCircular(place: Place, entered: readonly Place[]): boolean {
    if (!entered.includes(place) && entered.length <= MOST_REFERENCES) return false;
    this.refuse([place], "$ref", "leads back to itself, or through too many others, without reaching a value");
    return true;
  }

  /** The places, with all that their `$ref` and `allOf` bring in. It has `false` among them if they have. */
  gather(places: readonly Place[]): Place[] {
    const parts = new Set<Place>();
    const add = (place: Place, entered: readonly Place[]): void => {
      this.budget.work(2);
      if (this.isCircular(place, entered) || parts.has(place)) return;
      parts.add(place);
      const { unusable, $ref } = place.keywords;
      if (unusable) this.refuse([place], unusable.keyword, unusable.reason);
      const target = $ref === undefined ? undefined : this.#references.targetOf(place, $ref);
      if ($ref !== undefined && !target)
        this.refuse([place], "$ref", "does not point to a part of this schema, as #/$defs/name does");
      for (const part of [...(target ? [target] : []), ...place.under("allOf")]) add(part, [...entered, place]);
    };
    for (const place of places) add(place, []);
    return [...parts];
  }

  /**
   * The schemas for a property. Dialects may differ on whether a pattern matches its name. Then all that may apply are
   * given, or with `isBroad`, only those that surely do.
   */
  property(parts: readonly Place[], name: string, isBroad = false): Place[] {
    this.budget.work(parts.length);
    return parts.flatMap((part) => {
      const { properties = {}, patternProperties, additionalProperties } = part.keywords;
      const isNamed = Object.hasOwn(properties, name) && properties[name] !== undefined;
      if (!isNamed && !patternProperties && additionalProperties === undefined) return [];
      const matching = (isLoose: boolean): string[] =>
        Object.keys(patternProperties ?? {}).filter((pattern) =>
          this.withPatterns([part], "patternProperties", () => this.patterns.matches(pattern, name, isLoose)),
        );
      return [
        ...(isNamed ? [part.child("properties", name)] : []),
        ...matching(!isBroad).map((pattern) => part.child("patternProperties", pattern)),
        ...(isNamed || matching(isBroad).length > 0 ? [] : part.under("additionalProperties")),
      ];
    });
  }
}
