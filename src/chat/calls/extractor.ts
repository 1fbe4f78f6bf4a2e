import type { TextPart } from "../channels.js";
import type { CallParser } from "./parser.js";
import { type CallPart, CallProgress, wholeCall } from "./progress.js";
import { CallScanner, type Stretch } from "./scanner.js";

/** Takes the calls out of a reply's parts. */
export class CallExtractor {
  readonly #parser: CallParser;
  readonly #answer: CallScanner;
  readonly #thinking: CallScanner;
  /** The end of the thinking, while it is only calls and white space. They count if the turn ends there. */
  #pending: Stretch[] = [];
  /** White space that belongs to the answer only if no call comes next to it, or more text follows. */
  #gap = "";
  /** Of the answer's call that is being written. */
  #progress?: CallProgress;
  #hasText = false;
  #hasCall = false;

  constructor(parser: CallParser) {
    this.#parser = parser;
    this.#answer = new CallScanner(parser);
    this.#thinking = new CallScanner(parser);
  }

  get isInCall(): boolean {
    return this.#answer.openCall !== undefined;
  }

  push({ type, text }: TextPart): (TextPart | CallPart)[] {
    if (type === "thinking") return this.#readThinking(this.#thinking.push(text));
    const thought = [...this.#readThinking(this.#thinking.finish(false)), ...this.#release()];
    const parts = [...thought, ...this.#readAnswer(this.#answer.push(text))];
    const { openCall } = this.#answer;
    if (openCall === undefined) return parts;
    this.#progress ??= new CallProgress(this.#parser);
    return [...parts, ...this.#progress.advance(openCall)];
  }

  finish(isWhole: boolean): (TextPart | CallPart)[] {
    const thought = this.#readThinking(this.#thinking.finish(isWhole));
    const calls = this.#pending.flatMap((stretch) => (stretch.type === "calls" ? stretch.calls : []));
    const areMeant = isWhole && calls.length > 0 && calls.every(({ name }) => this.#parser.knows(name));
    const parts = [...thought, ...(areMeant ? calls.map(wholeCall) : this.#release())];
    parts.push(...this.#readAnswer(this.#answer.finish(isWhole)));
    return this.#hasCall ? parts : [...parts, { type: "text", text: this.#gap }];
  }

  #readThinking(stretches: Stretch[]): TextPart[] {
    return stretches.flatMap((stretch) => {
      if (stretch.type !== "text") {
        this.#pending.push(stretch);
        return [];
      }
      const words = stretch.source.trimEnd();
      if (words !== "") this.#pending.push({ type: "text", source: words });
      const parts = words === "" ? [] : this.#release();
      this.#pending.push({ type: "text", source: stretch.source.slice(words.length) });
      return parts;
    });
  }

  #release(): TextPart[] {
    const source = this.#pending.splice(0).map((stretch) => stretch.source);
    return [{ type: "thinking", text: this.#parser.tags.visible(source.join("")) }];
  }

  #readAnswer(stretches: Stretch[]): (TextPart | CallPart)[] {
    return stretches.flatMap((stretch): (TextPart | CallPart)[] => {
      // Any stretch ends the call that was being written.
      const progress = this.#progress;
      this.#progress = undefined;
      if (stretch.type !== "text") {
        this.#hasCall = true;
        const calls = stretch.type === "calls" ? stretch.calls : [];
        return calls.flatMap((call, index) => (index === 0 && progress ? progress.finish(call) : wholeCall(call)));
      }
      const joined = this.#gap + this.#parser.tags.visible(stretch.source);
      const spaced = this.#hasCall && !this.#hasText ? joined.trimStart() : joined;
      const text = spaced.trimEnd();
      this.#gap = spaced.slice(text.length);
      this.#hasText ||= text !== "";
      return [{ type: "text", text }];
    });
  }
}
