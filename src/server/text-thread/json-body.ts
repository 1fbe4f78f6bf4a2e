import { parseExact, rounded } from "../../chat/exact-json.js";
import { decodeText, hasBadBytes } from "../../platform/files.js";
import { HttpError } from "../errors.js";

const MAX_DEPTH = 64;
/** A value of three bytes, such as `{},`, takes some 64 once it is parsed. */
const MAX_VALUES = 300_000;

/** Measures the text before anything is built from it. */
function checkShape(text: string): void {
  let [depth, values, inString] = [0, 0, false];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (inString) {
      if (character === "\\") at++;
      else if (character === '"') inString = false;
    } else if (character === '"') {
      inString = true;
    } else if (character === "]" || character === "}") {
      depth--;
    } else if (character === "," || character === "[" || character === "{") {
      if (character !== "," && ++depth > MAX_DEPTH) {
        throw new HttpError(400, `The body is nested more than ${MAX_DEPTH} deep. Flatten it, as with $defs.`);
      }
      if (++values > MAX_VALUES) throw new HttpError(413, `The body holds more than ${MAX_VALUES} values. Send fewer.`);
    }
  }
}

/** Its numbers are plain. Fields that pass JSON on to the model get theirs whole through `exactOf`. */
export function parseBody(bytes: Uint8Array): unknown {
  const text = decodeText(bytes);
  if (hasBadBytes(bytes, text)) throw new HttpError(400, "The body is not valid UTF-8. Send it in that encoding.");
  checkShape(text);
  try {
    return rounded(parseExact(text));
  } catch (error) {
    throw new HttpError(400, `The body is not valid JSON: ${(error as Error).message}.`);
  }
}
