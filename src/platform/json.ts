import { TierwiseError } from "../errors.js";

/** Real files nest about ten deep. Code that walks a value recursively must not overflow the stack. */
const MAX_DEPTH = 100;
/** Stands for NaN, which no JSON number spells, between rewriting and parsing. */
const NAN_STAND_IN = -1.2345678987654321e-301;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** The index of the quote that closes the string opened at `start`. */
export function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text[at - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

/** Rewrites Python's bare `Infinity` and `NaN` as JSON numbers, and checks the nesting on the way. */
function toStrictJson(text: string, maxDepth: number): { json: string; hasNan: boolean } {
  let json = "";
  let copied = 0;
  let depth = 0;
  let hasNan = false;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') at = endOfString(text, at);
    else if (char === "]" || char === "}") depth--;
    else if (char === "[" || char === "{") {
      if (++depth > maxDepth) throw new SyntaxError(`it nests more than ${maxDepth} deep`);
    } else if (char === "I" && text.startsWith("Infinity", at)) {
      json += `${text.slice(copied, at)}1e999`;
      copied = at + "Infinity".length;
    } else if (char === "N" && text.startsWith("NaN", at)) {
      json += `${text.slice(copied, at)}${NAN_STAND_IN}`;
      copied = at + "NaN".length;
      hasNan = true;
    }
  }
  return { json: json + text.slice(copied), hasNan };
}

const restoreNan = (_key: string, value: unknown): unknown => (value === NAN_STAND_IN ? Number.NaN : value);

/** Like `JSON.parse`, with a limit on nesting, and with `Infinity` and `NaN` as numbers. */
export function parseJson(text: string, maxDepth: number = MAX_DEPTH): unknown {
  const { json, hasNan } = toStrictJson(text, maxDepth);
  return JSON.parse(json, hasNan ? restoreNan : undefined);
}

/** Parses one JSON object, in which `Infinity` and `NaN` are numbers. `source` names it in messages. */
export function parseJsonObject(
  text: string,
  source: string,
  remedy = "Mend it, or download it again.",
  parse: (text: string) => unknown = parseJson,
): Record<string, unknown> {
  try {
    const value = parse(text);
    if (!isRecord(value)) throw new SyntaxError("it does not hold an object");
    return value;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    const cause = error.message.replace(/\p{Cc}+/gu, " ");
    throw new TierwiseError(`${source} is not valid JSON (${cause}). ${remedy}`);
  }
}
