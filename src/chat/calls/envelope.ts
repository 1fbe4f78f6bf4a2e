import { isRecord } from "../../platform/json.js";
import { jsonItems, tryJson } from "../json-text.js";
import { mendJson, settledJson, unwrapPythonCalls } from "./literals.js";

// Calls that are JSON as a whole: `{"name": …, "arguments": …}`, or a list of such envelopes.

export interface ParsedCall {
  name: string;
  /** A JSON object. */
  arguments: string;
}

/** Undefined unless the text is an object, or a string that holds one. */
export function objectJson(text: string): string | undefined {
  const value = tryJson(text);
  if (typeof value === "string") return objectJson(mendJson(value));
  return value === null ? "{}" : isRecord(value) ? text : undefined;
}

interface Demands {
  /** The arguments must be there, even if empty. */
  needsArguments: boolean;
  /** No other key may be. */
  isExact: boolean;
}

function callsIn(json: string, { needsArguments, isExact }: Demands): ParsedCall[] | undefined {
  const calls = (Array.isArray(tryJson(json)) ? jsonItems(json) : [json]).map((text): ParsedCall | undefined => {
    const call = tryJson(text);
    const name = isRecord(call) ? (call.name ?? call.tool_name) : undefined;
    if (typeof name !== "string") return undefined;
    const items = jsonItems(text);
    const key = items.findIndex((item, index) => index % 2 === 0 && /^"(arguments|parameters)"$/.test(item));
    // Anything else beside the name may be the arguments, in a form that is not known.
    if (key < 0 ? needsArguments || items.length > 2 : isExact && items.length > 4) return undefined;
    const values = key < 0 ? "{}" : objectJson(items[key + 1]);
    return values === undefined ? undefined : { name, arguments: values };
  });
  return calls.length > 0 && calls.every((call) => call !== undefined) ? calls : undefined;
}

/** The envelope with a bracket that it lacks, or without one too many. The arguments themselves must be closed. */
function rebracketed(json: string): string[] {
  if (!json.endsWith("}")) return [];
  return [`${json}]`, `${json}}`, json.slice(0, -1), json.slice(1, -1)];
}

/** `hasEnded` says that a tag or the end of the turn followed, so that no bracket is still to come. */
export function envelopedCalls(text: string, needsArguments: boolean, hasEnded: boolean): ParsedCall[] | undefined {
  const json = mendJson(/^\[\s*[^\s{]/.test(text) ? unwrapPythonCalls(text) : text);
  let calls = callsIn(json, { needsArguments, isExact: false });
  for (const other of hasEnded ? rebracketed(json) : []) calls ??= callsIn(other, { needsArguments, isExact: true });
  return calls;
}

const OPENING =
  /^[\s[]*\{\s*(?:"type":\s*"function",\s*)?"(?:tool_)?name":\s*"([^"]+)",\s*"(?:arguments|parameters)":\s*(?=\{)/;

/** The first envelope, while it is being written: its name, and the start of its arguments. */
export function settledEnvelope(text: string): ParsedCall | undefined {
  const opening = OPENING.exec(text);
  return opening ? { name: opening[1], arguments: settledJson(text.slice(opening[0].length)) } : undefined;
}
