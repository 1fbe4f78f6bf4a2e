import { StopScanner } from "../../text/stops.js";
import type { CallParser, ParsedCall } from "./parser.js";

/** A stretch of a reply. Joined, the sources are the reply. */
export type Stretch =
  /** `markup` stands between calls, or is a call that was cut short. */
  { type: "text" | "markup"; source: string } | { type: "calls"; source: string; calls: ParsedCall[] };

const LONGEST_END = 40;

/** Follows the brackets of JSON or Python as it comes. Parsing at each closing one would take time by the square of the length. */
class Nesting {
  #depth = 0;
  /** That of the string which is open. */
  #quote = "";
  #isEscaped = false;

  constructor(start: string) {
    for (const character of start) this.push(character);
  }

  /** True for the bracket that closes the first. What is not a call by then never will be. */
  push(character: string): boolean {
    if (this.#isEscaped) this.#isEscaped = false;
    else if (character === this.#quote) this.#quote = "";
    else if (this.#quote) this.#isEscaped = character === "\\";
    else if (character === '"' || character === "'") this.#quote = character;
    else if (character === "{" || character === "[") this.#depth++;
    else if (character === "}" || character === "]") return --this.#depth <= 0;
    return false;
  }
}

/** Finds the calls in streamed, marked text. Every choice rests on the text alone, never on where it was cut. */
export class CallScanner {
  readonly #parser: CallParser;
  readonly #starts: string[];
  readonly #wrappers: string[];
  /** What may be left of a call once it is known to be whole. */
  readonly #trailers: string[];
  /** A call is parsed at each of these. */
  readonly #ends: string[];
  #outside: StopScanner;
  #call?: { start: string; source: string; tail: string; sequel: string; isPlausible?: boolean; nesting?: Nesting };
  #hasText = false;
  #followsCall = false;

  constructor(parser: CallParser) {
    const { syntax, tags } = parser;
    const marked = (texts: readonly string[] = []): string[] => texts.map((text) => tags.mark(text));
    this.#parser = parser;
    this.#starts = marked(parser.starts);
    this.#wrappers = marked(syntax.wrappers);
    const hasClosers = syntax.closers.length > 0;
    this.#trailers = hasClosers ? marked(syntax.closers) : [";", "</tool_call>"];
    this.#ends = hasClosers ? this.#trailers : ["}", "]"];
    this.#outside = this.#lookOut();
  }

  /** The text so far of what may become a call. */
  get openCall(): string | undefined {
    return this.#call?.source;
  }

  push(text: string): Stretch[] {
    const found: Stretch[] = [];
    for (let rest = text; rest !== ""; ) rest = this.#call ? this.#inCall(rest, found) : this.#outsideCall(rest, found);
    return found;
  }

  /** `isWhole` says that the model ended its turn, and was not cut off. The scanner can be used again. */
  finish(isWhole: boolean): Stretch[] {
    const found: Stretch[] = [];
    while (this.#call) {
      const { source } = this.#call;
      const calls = isWhole ? this.#parser.parse(source, true) : undefined;
      if (calls || !(isWhole || this.#parser.syntax.isBare)) {
        found.push(calls ? { type: "calls", source, calls } : { type: "markup", source });
        this.#call = undefined;
      } else {
        found.push(...this.push(this.#giveUp(found)));
      }
    }
    const source = this.#outside.finish();
    const isMarkup = this.#followsCall && !isWhole;
    return [...found, { type: isMarkup ? "markup" : "text", source }];
  }

  #lookOut(): StopScanner {
    return new StopScanner([...this.#starts, ...this.#wrappers, ...this.#trailers]);
  }

  /** Like the next two, it returns the text that is still to be read. */
  #outsideCall(text: string, found: Stretch[]): string {
    const source = this.#outside.push(text);
    const { matched, rest } = this.#outside;
    found.push({ type: "text", source });
    this.#followsCall &&= source.trim() === "";
    this.#hasText ||= source.trim() !== "";
    if (matched === undefined) return "";
    this.#outside = this.#lookOut();
    if (this.#starts.includes(matched)) {
      const nesting = this.#parser.syntax.closers.length > 0 ? undefined : new Nesting(matched);
      this.#call = { start: matched, source: matched, tail: "", sequel: "", nesting };
    } else {
      found.push({ type: this.#followsCall || this.#wrappers.includes(matched) ? "markup" : "text", source: matched });
    }
    return rest;
  }

  #inCall(text: string, found: Stretch[]): string {
    const call = this.#call;
    if (!call) return text;
    let read = 0;
    for (const character of text) {
      read += character.length;
      call.source += character;
      // Looking at the end of the whole source would copy it each time.
      call.tail = (call.tail + character).slice(-LONGEST_END);
      if (!call.isPlausible && character.trim() !== "") {
        // A tag that is only mentioned must not hold the rest of the reply back.
        call.sequel += character;
        call.isPlausible = this.#parser.isPlausible(call.start, call.sequel, !this.#hasText);
        if (call.isPlausible === false) return this.#giveUp(found) + text.slice(read);
      }
      if (call.nesting && !call.nesting.push(character)) continue;
      // A value may hold an inner closer. So a call with an outer tag ends only at the outer closer, or at the next call.
      const isWrapped = this.#parser.syntax.argumentTags && this.#ends.length > 1 && call.start === this.#starts[0];
      const next = !call.nesting && call.tail.endsWith(call.start) ? call.start : "";
      if (!next && !this.#ends.slice(isWrapped ? -1 : 0).some((end) => call.tail.endsWith(end))) continue;
      const source = call.source.slice(0, call.source.length - next.length);
      const calls = this.#parser.parse(source, false);
      if (!calls && call.nesting) return this.#giveUp(found) + text.slice(read);
      if (!calls) continue;
      found.push({ type: "calls", source, calls });
      this.#call = undefined;
      this.#followsCall = true;
      return next + text.slice(read);
    }
    return "";
  }

  #giveUp(found: Stretch[]): string {
    const { start = "", source = "" } = this.#call ?? {};
    found.push({ type: "text", source: start });
    this.#call = undefined;
    this.#followsCall = false;
    this.#hasText = true;
    return source.slice(start.length);
  }
}
