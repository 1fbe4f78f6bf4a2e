import { SPACED, stringifyExact } from "./exact-json.js";

/** JSON with a space after each comma and colon, as Python writes it. */
export const spacedJson = (value: unknown): string => stringifyExact(value, SPACED);

/** Undefined if it is not JSON. */
export function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const STRING = /"[^"\\]*(?:\\[\s\S][^"\\]*)*"/g;

/** The items of a valid array, or an object's keys and values in turn, as text. Parsing would round long numbers. */
export function jsonItems(text: string): string[] {
  const items: string[] = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(new RegExp(`${STRING.source}|[[\\]{},:]`, "g"))) {
    if (depth === 1 && ",:]}".includes(token)) items.push(text.slice(start, index).trim());
    if ("[{".includes(token)) depth++;
    if (depth === 1 && "[{,:".includes(token)) start = index + 1;
    if ("]}".includes(token)) depth--;
  }
  return items.filter((item) => item !== "");
}
