import { anyOf } from "../text/patterns.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { isObject, orderedObject } from "./exact-json.js";
import { THINK_CLOSE, THINK_OPEN } from "./prompt.js";

// Unicode reserves these two noncharacters for a program's own use.
const BREAK = "\uFDD0";
const TYPED_BREAK = "\uFDD0\uFDD1";
const BREAKS = new RegExp(`${TYPED_BREAK}|${BREAK}`, "g");

/** Tool calls, their results and Gemma's turns are written with these. They are not control tokens, but where they are tokens they act so. */
const TOOL_TAG =
  /^<[/|]?((seed:|minimax:)?tool_call|tool_response|arg_key|arg_value)\|?>$|^<\|?(turn|tool|channel)\|?>$|^｜DSML｜$/;

/**
 * Keeps markers that were typed in a message from acting as markers. A break after their first character hides them
 * from the template and from the search for added tokens. It is taken out again before the text is split into words,
 * so that everything else is encoded as if it had never been there.
 */
export class Shield {
  private readonly markerStarts: RegExp;

  constructor(
    private readonly tokenizer: Tokenizer,
    endTokens: readonly number[],
  ) {
    const markers = tokenizer.added.filter(
      ({ id, control, text }) => control || endTokens.includes(id) || TOOL_TAG.test(text),
    );
    this.markerStarts = new RegExp(
      `(?=${anyOf([THINK_OPEN, THINK_CLOSE, ...markers.map(({ text }) => text)])})[^]`,
      "gu",
    );
  }

  /** Protects every string in a JSON value, keys included. */
  protect<T>(value: T): T {
    if (typeof value === "string") {
      return value.replaceAll(BREAK, TYPED_BREAK).replace(this.markerStarts, `$&${BREAK}`) as T;
    }
    if (Array.isArray(value)) return value.map((item) => this.protect(item)) as T;
    return isObject(value) ? (orderedObject(this.protect(Object.entries(value))) as T) : value;
  }

  /** Encodes text of which parts are protected. */
  encode(text: string): number[] {
    return this.tokenizer.encodeEscaped(text, (plain) =>
      plain.replace(BREAKS, (found) => (found === TYPED_BREAK ? BREAK : "")),
    );
  }
}
