import { TierwiseError } from "../errors.js";

/** About what a value takes on the heap, beside its text and its parts. */
const bytesOf = (value: unknown): number =>
  typeof value === "string" ? 24 + value.length : typeof value === "object" ? 48 : 8;
/** Deeper than any input that passes its own checks. Only a value that holds itself gets here. */
const MOST_NESTING = 1000;

/**
 * Copies a value as data that can be sent to another thread, and gives its size, with a byte for each character. As in
 * JSON, functions are left out and `toJSON` is obeyed. `structuredClone` would refuse those, and a framework's proxies.
 */
export function plainData<Value>(original: Value): { value: Value; bytes: number } {
  let bytes = 0;
  const copy = (given: unknown, depth: number): unknown => {
    const { toJSON } = Object(given);
    const value = typeof toJSON === "function" ? toJSON.call(given) : given;
    bytes += bytesOf(value);
    if (typeof value === "function" || typeof value === "symbol") return undefined;
    if (typeof value !== "object" || value === null) return value;
    if (depth > MOST_NESTING) throw new TierwiseError("A message holds itself, or nests too deeply. It must be JSON.");
    if (Array.isArray(value)) return value.map((item) => copy(item, depth + 1));
    const entries = Object.entries(value).map(([key, item]) => {
      bytes += key.length;
      return [key, copy(item, depth + 1)];
    });
    return Object.fromEntries(entries);
  };
  return { value: copy(original, 0) as Value, bytes };
}
