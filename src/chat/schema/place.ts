import type { Budget } from "../budget.js";
import { isObject } from "../exact-json.js";
import { identityOf, type Keywords, readKeywords } from "./keywords.js";

/** About what a place takes on the heap, with its keywords and its entry in its parent. */
const PLACE_BYTES = 400;
/** And a value of an `enum`, in the lists that it passes through. */
const CONSTANT_BYTES = 96;

/**
 * A part of a schema's document, or a schema that was derived from one. Each is made once, so places can be compared
 * and counted on as keys. A derived schema holds places where a document holds schemas.
 */
export class Place {
  static #count = 0;
  readonly id = Place.#count++;
  #children?: Map<string, Place>;
  #keywords?: Keywords;
  #constants?: Set<string>;

  constructor(
    private readonly budget: Budget,
    readonly json: unknown,
    readonly parent?: Place,
    private readonly key: string = "#",
    readonly isDerived: boolean = false,
  ) {
    budget.keep(PLACE_BYTES);
  }

  /** The JSON pointer, for messages. */
  get path(): string {
    if (!this.parent) return this.key;
    return this.isDerived
      ? this.parent.path
      : `${this.parent.path}/${this.key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
  }

  get keywords(): Keywords {
    if (!this.#keywords) {
      this.#keywords = !isObject(this.json) ? {} : this.isDerived ? this.json : readKeywords(this.json);
      if (!this.isDerived) this.budget.keep(CONSTANT_BYTES * (this.#keywords.enum?.length ?? 0));
    }
    return this.#keywords;
  }

  /** The schema that a value follows if it does not follow this one. */
  get negation(): Place {
    return this.derive("not", () => ({ not: this }));
  }

  /** Whether `enum`, if there is one, has this value. */
  lists(value: unknown): boolean {
    const constants = this.keywords.enum;
    if (!constants) return true;
    if (!this.#constants) this.budget.keep(160 + CONSTANT_BYTES * constants.length);
    this.#constants ??= new Set(constants.map(identityOf));
    return this.#constants.has(identityOf(value));
  }

  child(...keys: (string | number)[]): Place {
    return keys.map(String).reduce((place: Place, key) => {
      const json = (place.json as Record<string, unknown>)[key];
      if (json instanceof Place) return json;
      return place.#kept(`/${key}`, () => new Place(this.budget, json, place, key, place.isDerived));
    }, this);
  }

  /** The schemas under a keyword, which holds one, a list of them or none. */
  under(keyword: keyof Keywords): Place[] {
    const value = this.keywords[keyword];
    if (value === undefined) return [];
    return Array.isArray(value) ? value.map((_, index) => this.child(keyword, index)) : [this.child(keyword)];
  }

  /** `name` tells it from the others that are derived from this place. */
  derive(name: string, make: () => Keywords): Place {
    return this.#kept(name, () => new Place(this.budget, make(), this, name, true));
  }

  #kept(key: string, make: () => Place): Place {
    this.#children ??= new Map();
    const place = this.#children.get(key) ?? make();
    this.#children.set(key, place);
    return place;
  }
}

export const keyOf = (places: readonly Place[]): string => places.map(({ id }) => id).join();
