import { parseExact, stringifyExact } from "../../chat/exact-json.js";

const OPENING = /^\{\s*"input"\s*:\s*"/;
/** The characters and whole escapes of a JSON string. An escaped surrogate waits for its other half. */
const DECODABLE = /^(?:[^"\\]+|\\[^u]|\\u(?!d[89ab])\w{4}|\\u\w{4}\\u\w{4})*/i;

/** A custom tool takes free text, which the model writes as `{"input": "..."}`. This takes it out as it comes. */
export class CustomInput {
  /** The JSON that has not been decoded. */
  #rest = "";
  #isInText = false;
  #givenCharacters = 0;

  /** Takes more of the arguments, and gives more of the text. */
  push(json: string): string {
    this.#rest += json;
    if (!this.#isInText) {
      // The first piece of a call is long enough to hold the opening.
      this.#isInText = this.#rest === json && OPENING.test(json);
      if (!this.#isInText) return "";
      this.#rest = json.replace(OPENING, "");
    }
    const [escaped] = DECODABLE.exec(this.#rest) as RegExpExecArray;
    this.#rest = this.#rest.slice(escaped.length);
    const text: string = JSON.parse(`"${escaped}"`);
    this.#givenCharacters += text.length;
    return text;
  }

  /** Takes the whole arguments, and gives the rest of the text. */
  finish(json: string): string {
    const input = (parseExact(json) as { input?: unknown }).input ?? "";
    return (typeof input === "string" ? input : stringifyExact(input)).slice(this.#givenCharacters);
  }
}
