// Models slip from JSON into Python's literals, which is how templates print past calls. Only what can mean one thing
// is rewritten. Valid JSON stays as it is, to the byte.

/** In either kind of quotes. One that is still open reaches to the end. */
const STRING = String.raw`"[^"\\]*(?:\\[\s\S][^"\\]*)*"?|'[^'\\]*(?:\\[\s\S][^'\\]*)*'?`;
const ESCAPE = /\\(?:x\p{AHex}{2}|U\p{AHex}{8}|u\p{AHex}{4}|[\s\S])/gu;
const KNOWN_ESCAPE = /^\\(?:["'\\/bfnrt]|..+)$/u;
const STRING_PART = new RegExp(`${ESCAPE.source}|["\\0-\\x1f]`, "gu");

export const PYTHON_WORDS = new Map([
  ["True", "true"],
  ["False", "false"],
  ["None", "null"],
]);

const escaped = (text: string): string => JSON.stringify(text).slice(1, -1);

function mendString(literal: string): string {
  const [quote] = literal;
  // In "\d+\.txt" each backslash is meant. Beside a real escape, as in "C:\dir\new", that is in doubt.
  const keepsBackslashes = (literal.match(ESCAPE) ?? []).every(
    (found) => found[1] === quote || !KNOWN_ESCAPE.test(found),
  );
  const mended = literal.replace(STRING_PART, (found): string => {
    if (found === '"') return quote === '"' ? found : '\\"';
    if (found.length === 1) return escaped(found);
    if (found === "\\'") return "'";
    if (!KNOWN_ESCAPE.test(found)) return keepsBackslashes ? escaped(found) : found;
    const code = /^\\[xU]/.test(found) ? Number.parseInt(found.slice(2), 16) : Infinity;
    return code <= 0x10ffff ? escaped(String.fromCodePoint(code)) : found;
  });
  return quote === '"' ? mended : `"${mended.slice(1).replace(/'$/, '"')}`;
}

/** Parentheses around one value make no tuple, so they stay, and the result is no JSON. */
const SLIP = new RegExp(`${STRING}|\\b(?:True|False|None)\\b|\\([^,()'"]+\\)|[()]|,(?=\\s*[\\]})])`, "g");
const REPLACEMENTS = new Map([...PYTHON_WORDS, ["(", "["], [")", "]"], [",", ""]]);

/** Rewrites single quotes, raw line breaks, `True`, tuples and trailing commas as JSON has them. */
export const mendJson = (text: string): string =>
  text.replace(SLIP, (found) => REPLACEMENTS.get(found) ?? (found[0] === "(" ? found : mendString(found)));

const CALL_PART = new RegExp(`${STRING}|([\\p{L}\\p{N}_.:/-]+)(\\(|\\s*=)?|[[\\]{}()]`, "gu");

/** Rewrites `[f(x=1), g()]` as a list of `{"name": …, "arguments": …}`, whose values are still to be mended. */
export function unwrapPythonCalls(text: string): string {
  let depth = 0;
  return text.replace(CALL_PART, (found, word?: string, after?: string): string => {
    if (after === "(" && depth++ === 1) return `{"name": "${word}", "arguments": {`;
    if (after?.endsWith("=") && depth === 2) return `"${word}": `;
    if ("[{(".includes(found)) depth++;
    else if ("]})".includes(found) && --depth === 1 && found === ")") return "}}";
    return found;
  });
}

const JSON_TOKEN =
  /\s*(?:[[\]{},:]|(?:-?\d[\d.eE+-]*|true|false|null)(?=\s*[,\]}])|("[^"\\]*(?:\\(?:["'\\/bfnrt]|u[\da-fA-F]{4})[^"\\]*)*)("(?=\s*[,:\]}]))?)/y;

/**
 * Takes an array or object that is still being written, and gives as much of its mended JSON as cannot change. That is
 * never all of it, so no client can take it for a whole value.
 */
export function settledJson(text: string): string {
  let [end, depth] = [0, 0];
  JSON_TOKEN.lastIndex = 0;
  for (let match = JSON_TOKEN.exec(text); match; match = JSON_TOKEN.exec(text)) {
    const [found, string, closingQuote] = match;
    const last = string ? "" : found.at(-1);
    if (last === "[" || last === "{") depth++;
    if (last === "]" || last === "}") depth--;
    if (depth <= 0) break;
    if (last !== ",") end = JSON_TOKEN.lastIndex;
    if (string && !closingQuote) break;
  }
  return mendJson(text.slice(0, end).trimStart());
}
