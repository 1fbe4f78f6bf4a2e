import { unescape as unescapeUri } from "node:querystring";
import type { Budget } from "../budget.js";
import { isObject } from "../exact-json.js";
import { isSchema } from "./keywords.js";
import type { Place } from "./place.js";

/** Stands for the address of a document that gives none. Nothing is ever fetched. */
const ROOT_ADDRESS = "schema://document/";
/** What these hold is data, in which `$id` means nothing. */
const DATA_KEYWORDS = new Set(["const", "enum", "default", "examples"]);
/** What these hold is keyed by names, which may be anything. */
const NAMING_KEYWORDS = new Set(["properties", "patternProperties", "$defs", "definitions"]);

const resolved = (reference: string, base: string): string | undefined =>
  URL.canParse(reference, base) ? new URL(reference, base).href : undefined;

/** Finds what a `$ref` names within one document: by a JSON pointer, an `$id` or an `$anchor`. */
export class References {
  /** Draft 4 has `id` in place of `$id`. */
  readonly #idKeyword: string;
  /** Before 2019, an id beside a `$ref` means nothing. */
  readonly #readsIdBesideRef: boolean;
  readonly #targets = new Map<Place, Place | undefined>();
  /** The keys that lead to each part that has an address. */
  #addressed?: Map<string, string[]>;

  constructor(
    private readonly root: Place,
    private readonly budget: Budget,
  ) {
    const { $schema, $id } = Object(root.json);
    this.#idKeyword = $id === undefined && /draft-0[34]|^undefined$/.test(String($schema)) ? "id" : "$id";
    this.#readsIdBesideRef = /draft\/20/.test(String($schema));
  }

  targetOf(place: Place, reference: string): Place | undefined {
    if (!this.#targets.has(place)) {
      this.budget.keep(48);
      this.#targets.set(place, this.#find(place, reference));
    }
    return this.#targets.get(place);
  }

  #find(place: Place, reference: string): Place | undefined {
    const [address, fragment = ""] = reference.split(/#(.*)/s);
    const isPointer = fragment === "" || fragment.startsWith("/");
    const resources = this.#resourcesAround(place);
    // Many generators give every part an id, and still point from the root.
    let starts = resources;
    if (address !== "" || !isPointer) {
      const base = resources.reduceRight((outer, { json }) => this.#addressOf(json, outer), ROOT_ADDRESS);
      this.#addressed ??= this.#index(this.root.json, [], ROOT_ADDRESS, new Map([[ROOT_ADDRESS, []]]));
      const keys = this.#addressed.get(resolved(isPointer ? address : reference, base) ?? "");
      starts = keys ? [this.root.child(...keys)] : [];
    }
    const pointer = isPointer ? unescapeUri(fragment).split("/").slice(1) : [];
    const keys = pointer.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    const step = (json: unknown, key: string): unknown =>
      Object.hasOwn(Object(json), key) ? Object(json)[key] : undefined;
    return starts.find(({ json }) => isSchema(keys.reduce(step, json)))?.child(...keys);
  }

  /** The parts with an address of their own that hold this place, from the nearest to the root. */
  #resourcesAround(place: Place): Place[] {
    const resources: Place[] = [];
    for (let at: Place | undefined = place; at; at = at.parent) {
      if (at === this.root || this.#addressOf(at.json, ROOT_ADDRESS) !== ROOT_ADDRESS) resources.push(at);
    }
    return resources;
  }

  #idOf(json: unknown): string | undefined {
    const { [this.#idKeyword]: id, $ref } = Object(json);
    const counts = $ref === undefined || this.#readsIdBesideRef || json === this.root.json;
    return typeof id === "string" && counts ? id : undefined;
  }

  #addressOf(json: unknown, base: string): string {
    const id = this.#idOf(json);
    if (id === undefined) return base;
    this.budget.work(20);
    return resolved(id, base)?.split("#")[0] ?? base;
  }

  #index(
    json: unknown,
    keys: string[],
    base: string,
    found: Map<string, string[]>,
    holdsNames = false,
  ): Map<string, string[]> {
    if (!isObject(json) && !Array.isArray(json)) return found;
    this.budget.work(2 + keys.length);
    const own = this.#addressOf(json, base);
    const [id, { $anchor }] = [this.#idOf(json), Object(json)];
    for (const address of [id && resolved(id, base), typeof $anchor === "string" && resolved(`#${$anchor}`, own)]) {
      if (!address || found.has(address.replace(/#$/, ""))) continue;
      this.budget.keep(120 + address.length + 8 * keys.length);
      found.set(address.replace(/#$/, ""), keys);
    }
    for (const [key, part] of Object.entries(json)) {
      if (holdsNames || !DATA_KEYWORDS.has(key))
        this.#index(part, [...keys, key], own, found, !holdsNames && NAMING_KEYWORDS.has(key));
    }
    return found;
  }
}
