import { types } from "node:util";
import { endOfString, isRecord } from "../platform/json.js";

// JavaScript rounds long numbers, and moves keys such as "2" to the front. A client's JSON must lose neither.

/** A number that JavaScript would write back in another way, such as 1234567890123456789 or 1.0. */
export class Numeral {
  constructor(readonly text: string) {}

  valueOf(): number {
    return Number(this.text);
  }

  toString(): string {
    return this.text;
  }

  /** Only `stringifyExact` can write every digit. */
  toJSON(): number {
    return this.valueOf();
  }
}

export type JsonNumber = number | Numeral;

export const isNumber = (value: unknown): value is JsonNumber => typeof value === "number" || value instanceof Numeral;

export const isObject = (value: unknown): value is Record<string, unknown> =>
  isRecord(value) && !(value instanceof Numeral);

const mayMove = (key: string): boolean => /^\d/.test(key);

/** Given the key "1000", `Object.fromEntries` reserves room for a thousand values. `JSON.parse` does not. */
function objectOf<Value>(entries: readonly (readonly [string, Value])[]): Record<string, Value> {
  if (!entries.some(([key]) => mayMove(key))) return Object.fromEntries(entries);
  const object = JSON.parse(`{${entries.map(([key]) => `${JSON.stringify(key)}:null`)}}`);
  for (const [key, value] of entries) object[key] = value;
  return object;
}

/** An object that lists its keys in this order, whatever they are. Do not add to it. */
export function orderedObject<Value>(entries: readonly (readonly [string, Value])[]): Record<string, Value> {
  const object = objectOf(entries);
  if (!entries.some(([key]) => mayMove(key))) return object;
  const keys = [...new Set(entries.map(([key]) => key))];
  if (Object.keys(object).every((key, index) => key === keys[index])) return object;
  return new Proxy(object, { ownKeys: (): string[] => keys });
}

/** What walks a value by recursion must not overflow the stack. */
const MOST_NESTING = 500;
/** An object with keys that JavaScript may move takes some 700 bytes, however short its text. */
const MOST_ORDERED_OBJECTS = 2 ** 15;

/** The brackets, colons, strings, numbers and words of JSON. */
function* tokensOf(text: string): Generator<string> {
  const token = /["[\]{}:]|[\w.+-]+/g;
  for (let match = token.exec(text); match; match = token.exec(text)) {
    if (match[0] === '"') token.lastIndex = endOfString(text, match.index) + 1;
    yield text.slice(match.index, token.lastIndex);
  }
}

const isNumeral = (token: string): boolean => /^[\d-]/.test(token) && String(Number(token)) !== token;

/** Whether `JSON.parse` might lose something of the text. It also checks the two limits. */
function needsCare(text: string): boolean {
  let [last, hasNumeral, orderedObjects] = ["", false, 0];
  /** For each open array or object, whether it has had a key that may move. */
  const open: boolean[] = [];
  for (const token of tokensOf(text)) {
    if (token === "]" || token === "}") open.pop();
    else if (token === "[" || token === "{") open.push(false);
    if (open.length > MOST_NESTING) throw new SyntaxError(`it nests more than ${MOST_NESTING} deep`);
    if (token === ":" && open.at(-1) === false && /^"(\d|\\u003\d)/.test(last)) {
      open[open.length - 1] = true;
      if (++orderedObjects > MOST_ORDERED_OBJECTS) {
        throw new SyntaxError(`more than ${MOST_ORDERED_OBJECTS} of its objects have keys that start with a digit`);
      }
    }
    hasNumeral ||= isNumeral(token);
    last = token;
  }
  return hasNumeral || orderedObjects > 0;
}

/** Like `JSON.parse`, but with `Numeral`s and ordered objects. Neither survives `structuredClone`. */
export function parseExact(text: string): unknown {
  if (!needsCare(text)) return JSON.parse(text);
  // This leaves only valid JSON for the loop.
  JSON.parse(text);
  const open: unknown[][] = [[]];
  const add = (value: unknown): unknown => open[open.length - 1].push(value);
  for (const token of tokensOf(text)) {
    if (token === "[" || token === "{") open.push([]);
    else if (token === "]") add(open.pop());
    else if (token === "}") add(orderedObject(pairs(open.pop() as unknown[])));
    else if (token !== ":") add(isNumeral(token) ? new Numeral(token) : JSON.parse(token));
  }
  return open[0][0];
}

const pairs = (items: unknown[]): [string, unknown][] =>
  Array.from({ length: items.length / 2 }, (_, index) => [items[2 * index] as string, items[2 * index + 1]]);

const originals = new WeakMap<object, object>();

/**
 * Exact JSON as `JSON.parse` would have given it, for code that expects plain numbers. Parts that lose nothing are
 * shared, and `exactOf` finds the original of any other array or object.
 */
export function rounded(value: unknown): unknown {
  if (value instanceof Numeral) return value.valueOf();
  if (typeof value !== "object" || value === null) return value;
  const parts = Object.values(value);
  const plain = parts.map(rounded);
  if (!types.isProxy(value) && plain.every((part, index) => part === parts[index])) return value;
  const copy = Array.isArray(value) ? plain : objectOf(Object.keys(value).map((key, index) => [key, plain[index]]));
  originals.set(copy, value);
  return copy;
}

export const exactOf = <Value>(value: Value): Value => (originals.get(value as object) as Value | undefined) ?? value;

export interface JsonStyle {
  /** Between items, and after a key. */
  separators?: readonly [string, string];
  indent?: number;
  sortsKeys?: boolean;
}

/** As Python writes JSON. */
export const SPACED: JsonStyle = { separators: [", ", ": "] };

/** Like `JSON.stringify`, but it knows `Numeral`s. */
export function stringifyExact(value: unknown, style: JsonStyle = {}, depth = 0): string {
  if (value instanceof Numeral) return value.text;
  if (typeof value !== "object" || value === null) return JSON.stringify(value) ?? "null";
  const { separators: [comma, colon] = [",", ":"], indent, sortsKeys } = style;
  const write = (item: unknown): string => stringifyExact(item, style, depth + 1);
  const line = (level: number): string => (indent === undefined ? "" : `\n${" ".repeat(indent * level)}`);
  const listed = (items: string[]): string =>
    items.length === 0 ? "" : line(depth + 1) + items.join(comma + line(depth + 1)) + line(depth);
  if (Array.isArray(value)) return `[${listed(value.map(write))}]`;
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  if (sortsKeys) entries.sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${listed(entries.map(([key, item]) => JSON.stringify(key) + colon + write(item)))}}`;
}
