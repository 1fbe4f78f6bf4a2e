import { Numeral, orderedObject } from "../exact-json.js";
import { Environment, type Value } from "./library.js";

export type { Value };

export type Mapping = Map<string | number, Value>;

/** The library does not export the classes of its values. */
function maker(sample: unknown): (value: unknown) => Value {
  const Class = new Environment().set("sample", sample).constructor as new (value: unknown) => Value;
  return (value) => new Class(value);
}

const [list, mapping, integer, float, string, boolean] = [[], {}, 1, 0.5, "", true].map(maker);
export const NONE = maker(null)(null);
export const UNDEFINED = maker(undefined)(undefined);
export const callable: (call: (values: Value[]) => Value) => Value = maker((): void => {});

const ValueClass = Object.getPrototypeOf(NONE.constructor);

/** Wraps exact JSON, or a Map. Values inside it may be wrapped already. */
export function wrap(plain: unknown): Value {
  if (typeof plain === "string") return string(plain);
  if (typeof plain === "boolean") return boolean(plain);
  if (typeof plain === "number") return (Number.isInteger(plain) ? integer : float)(plain);
  if (plain === null || plain === undefined) return plain === null ? NONE : UNDEFINED;
  if (plain instanceof ValueClass) return plain as Value;
  if (plain instanceof Numeral)
    return Object.assign((/[.e]/i.test(plain.text) ? float : integer)(Number(plain)), { numeral: plain });
  if (Array.isArray(plain)) return list(plain.map(wrap));
  const entries = plain instanceof Map ? [...plain] : Object.entries(plain);
  return mapping(new Map(entries.map(([key, item]) => [key, wrap(item)])));
}

export const isList = ({ value }: Value): boolean => Array.isArray(value);
export const isMapping = ({ value }: Value): boolean => value instanceof Map;
export const isUndefined = ({ type }: Value): boolean => type === "UndefinedValue";
export const isTrue = (value: Value | undefined): boolean => value?.__bool__().value ?? false;

/** The exact JSON of a value. */
export function unwrap(wrapped: Value): unknown {
  const { type, value, numeral } = wrapped;
  if (Array.isArray(value)) return value.map(unwrap);
  if (value instanceof Map) return orderedObject(Array.from(value, ([key, item]) => [String(key), unwrap(item)]));
  return numeral ?? (type === "FloatValue" ? new Numeral(String(wrapped)) : (value ?? null));
}

/** What Python's `for` gives. */
export function itemsOf(iterable: Value): Value[] {
  const { value } = iterable;
  if (Array.isArray(value)) return value;
  if (value instanceof Map) return [...value.keys()].map(wrap);
  if (typeof value === "string") return [...value].map(wrap);
  if (isUndefined(iterable)) return [];
  throw new Error(`${textOf(iterable)} is not iterable`);
}

/** Python's `repr`. */
function reprOf(wrapped: Value): string {
  const { type, value } = wrapped;
  if (Array.isArray(value)) return (type === "TupleValue" ? "()" : "[]").split("").join(value.map(reprOf).join(", "));
  if (value instanceof Map)
    return `{${Array.from(value, ([key, item]) => `${reprOf(wrap(key))}: ${reprOf(item)}`).join(", ")}}`;
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "string") return type === "NullValue" ? "None" : String(wrapped.numeral ?? wrapped);
  const inside = JSON.stringify(value).slice(1, -1);
  if (value.includes("'") && !value.includes('"')) return `"${inside}"`;
  return `'${inside.replace(/\\.|'/g, (found) => (found === "'" ? "\\'" : found === '\\"' ? '"' : found))}'`;
}

/** Python's `str`. */
export const textOf = (wrapped: Value): string =>
  typeof wrapped.value === "string" ? wrapped.value : isUndefined(wrapped) ? "" : reprOf(wrapped);

export const markup = (text: string): Value => Object.assign(wrap(text), { isMarkup: true });

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;" };

/** A value's text as it stands in Markup. */
export const htmlOf = (value: Value): string =>
  value.isMarkup ? textOf(value) : textOf(value).replace(/[&<>"']/g, (character) => ENTITIES[character]);

/** Python's `==`. */
export function areEqual(a: Value, b: Value): boolean {
  const [first, second] = [a.value, b.value];
  if (Array.isArray(first) && Array.isArray(second)) {
    return first.length === second.length && first.every((item, index) => areEqual(item, second[index]));
  }
  if (first instanceof Map && second instanceof Map) {
    return (
      first.size === second.size &&
      [...first].every(([key, item]) => second.has(key) && areEqual(item, second.get(key)))
    );
  }
  const asNumber = (value: unknown): unknown => (typeof value === "boolean" ? Number(value) : value);
  if (first === undefined || first === null || second === undefined) return a.type === b.type;
  return asNumber(first) === asNumber(second);
}

/** Python's `in`. */
export function isIn(item: Value, container: Value): boolean {
  const { value } = container;
  if (value instanceof Map) return value.has(item.value);
  return typeof value === "string"
    ? value.includes(textOf(item))
    : itemsOf(container).some((other) => areEqual(item, other));
}
