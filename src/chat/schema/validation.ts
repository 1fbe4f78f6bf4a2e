import { isNumber, isObject, type JsonNumber } from "../exact-json.js";
import { type Branch, dependenciesOf, itemsOf, listingOf } from "./branch.js";
import { aligned, compare, isUsableNumber } from "./decimals.js";
import { FORMATS } from "./formats.js";
import { identityOf, type Keywords, typeOf } from "./keywords.js";
import type { Place } from "./place.js";
import type { Schema } from "./schema.js";

const isWithin = (count: number, least = 0, most = Infinity): boolean => least <= count && count <= most;

function fitsNumber(value: JsonNumber, keywords: Keywords): boolean {
  if (!isUsableNumber(value)) return false;
  const { minimum, maximum, exclusiveMinimum, exclusiveMaximum, multipleOf } = keywords;
  const [units, step] = multipleOf === undefined ? [0n, 1n] : aligned(value, multipleOf);
  return (
    units % step === 0n &&
    (minimum === undefined || compare(value, minimum) >= 0) &&
    (maximum === undefined || compare(value, maximum) <= 0) &&
    (exclusiveMinimum === undefined || compare(value, exclusiveMinimum) > 0) &&
    (exclusiveMaximum === undefined || compare(value, exclusiveMaximum) < 0)
  );
}

/**
 * Judges the constants of a schema by its other rules. Validators differ on patterns and formats: this one passes what
 * they all do, or with `isBroad`, what any may.
 */
export class Validator {
  #opposite?: Validator;

  constructor(
    private readonly schema: Schema,
    private readonly isBroad: boolean = false,
  ) {}

  /** The judge of what must not hold. */
  get opposite(): Validator {
    this.#opposite ??= new Validator(this.schema, !this.isBroad);
    return this.#opposite;
  }

  /** The values of `const` and `enum` that the whole branch allows. Undefined if it has no such keyword. */
  constantsOf(branch: Branch): unknown[] | undefined {
    const listing = listingOf(branch);
    return listing?.keywords.enum?.filter((value) => this.#fitsBranch(value, branch, listing));
  }

  /** Whether the branch lists its values, and allows none of them. */
  allowsNoConstant(branch: Branch): boolean {
    const listing = listingOf(branch);
    return listing?.keywords.enum?.every((value) => !this.#fitsBranch(value, branch, listing)) ?? false;
  }

  follows(value: unknown, places: readonly Place[], entered: readonly Place[] = []): boolean {
    return this.schema.gather(places).every((part) => {
      if (this.schema.isCircular(part, entered)) return true;
      const inside = [...entered, part];
      return part.lists(value) && this.#fits(value, part, inside) && this.#fitsAlternatives(value, part, inside);
    });
  }

  #fitsBranch(value: unknown, branch: Branch, listing: Place): boolean {
    return branch.every((part) => (part === listing || part.lists(value)) && this.#fits(value, part, [part]));
  }

  #fitsAlternatives(value: unknown, part: Place, entered: readonly Place[]): boolean {
    const holds = (place: Place): boolean => this.follows(value, [place], entered);
    const mayHold = (place: Place): boolean => this.opposite.follows(value, [place], entered);
    const { anyOf, oneOf } = part.keywords;
    if (anyOf && !part.under("anyOf").some(holds)) return false;
    if (oneOf) {
      const options = part.under("oneOf");
      const rivals = options.filter(mayHold);
      if (!options.some((option) => rivals.every((rival) => rival === option) && holds(option))) return false;
    }
    const meets = (condition: Place): boolean =>
      (holds(condition) && part.under("then").every(holds)) || (!mayHold(condition) && part.under("else").every(holds));
    const applied = dependenciesOf(part).filter(({ name }) => isObject(value) && Object.hasOwn(value, name));
    return part.under("if").every(meets) && applied.every(({ schema }) => !schema || holds(schema));
  }

  /** The keywords that a branch has not already followed, but for `enum`. */
  #fits(value: unknown, part: Place, entered: readonly Place[]): boolean {
    const { keywords } = part;
    this.schema.budget.work(4 + (keywords.otherThan?.length ?? 0));
    if (part.json === false || (keywords.type && !keywords.type.includes(typeOf(value)))) return false;
    if (keywords.otherThan?.some((other) => identityOf(other) === identityOf(value))) return false;
    if (keywords.not !== undefined && this.opposite.follows(value, part.under("not"), entered)) return false;
    if (isNumber(value)) return fitsNumber(value, keywords);
    if (typeof value === "string") return this.#fitsText(value, part);
    if (Array.isArray(value)) return this.#fitsArray(value, part);
    return !isObject(value) || this.#fitsObject(value, part);
  }

  #fitsText(text: string, part: Place): boolean {
    const { schema, isBroad } = this;
    const { minLength, maxLength, pattern, format, lacks } = part.keywords;
    const finds = (source: string | undefined, isLoose: boolean): boolean | undefined =>
      source === undefined
        ? undefined
        : schema.withPatterns([part], "pattern", () => schema.patterns.matches(source, text, isLoose));
    const trace = FORMATS.get(format)?.trace;
    return (
      ((minLength ?? maxLength) === undefined || isWithin([...text].length, minLength, maxLength)) &&
      finds(pattern, isBroad) !== false &&
      finds(isBroad ? trace : FORMATS.get(format)?.usual, isBroad) !== false &&
      finds(lacks, !isBroad) !== true
    );
  }

  #fitsArray(items: unknown[], part: Place): boolean {
    const { minItems, maxItems, uniqueItems, minContains = 1, maxContains } = part.keywords;
    const { prefix, others } = itemsOf(part);
    const count = (judge: Validator, wanted: Place): number =>
      items.filter((item) => judge.follows(item, [wanted])).length;
    return (
      isWithin(items.length, minItems, maxItems) &&
      (!uniqueItems || new Set(items.map(identityOf)).size === items.length) &&
      items.every((item, index) => this.follows(item, index < prefix.length ? [prefix[index]] : others)) &&
      part
        .under("contains")
        .every((wanted) => count(this, wanted) >= minContains && isWithin(count(this.opposite, wanted), 0, maxContains))
    );
  }

  #fitsObject(object: Record<string, unknown>, part: Place): boolean {
    const { minProperties, maxProperties, required = [] } = part.keywords;
    const names = Object.keys(object);
    const has = (name: string): boolean => Object.hasOwn(object, name);
    return (
      isWithin(names.length, minProperties, maxProperties) &&
      required.every(has) &&
      dependenciesOf(part).every(({ name, needs }) => !has(name) || needs.every(has)) &&
      names.every((name) => this.follows(name, part.under("propertyNames"))) &&
      names.every((name) => this.follows(object[name], this.schema.property([part], name, this.isBroad)))
    );
  }
}
