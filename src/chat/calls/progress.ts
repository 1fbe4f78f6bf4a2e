import { randomBytes } from "node:crypto";
import type { CallParser, ParsedCall } from "./parser.js";

/** A whole call, or more of one that is being written. The pieces with one id join to that call's arguments. */
export interface CallPart extends ParsedCall {
  type: "toolCall" | "toolCallDelta";
  id: string;
}

/** What has been sent cannot be taken back. So a call with shorter arguments waits until it is known to be one. */
const LEAST_CHARACTERS = 64;
/** Each look reads the call from its start. Waiting for it to grow by this share keeps the total work linear. */
const LEAST_GROWTH = 1 / 512;

const newId = (): string => `call_${randomBytes(12).toString("hex")}`;

export const wholeCall = (call: ParsedCall): CallPart => ({ type: "toolCall", id: newId(), ...call });

/** Gives the arguments of one call in pieces, while it is being written. */
export class CallProgress {
  readonly #parser: CallParser;
  #id?: string;
  #given?: ParsedCall;
  #nextLength = LEAST_CHARACTERS;

  constructor(parser: CallParser) {
    this.#parser = parser;
  }

  /** `source` is all of the call so far. */
  advance(source: string): CallPart[] {
    if (source.length < this.#nextLength) return [];
    this.#nextLength = source.length * (1 + LEAST_GROWTH);
    const call = this.#parser.settled(source);
    return call && call.arguments.length >= LEAST_CHARACTERS && this.#continues(call) ? this.#growTo(call) : [];
  }

  /** A call can turn out otherwise than it began, as when an argument comes twice. Then it is a new one. */
  finish(call: ParsedCall): CallPart[] {
    if (!this.#id || !this.#continues(call)) return [wholeCall(call)];
    return [...this.#growTo(call), { type: "toolCall", id: this.#id, ...call }];
  }

  #continues({ name, arguments: json }: ParsedCall): boolean {
    return !this.#given || (name === this.#given.name && json.startsWith(this.#given.arguments));
  }

  #growTo(call: ParsedCall): CallPart[] {
    const piece = call.arguments.slice(this.#given?.arguments.length);
    this.#given = call;
    this.#id ??= newId();
    // A slice keeps its whole string alive, and a slow reader may hold every piece. So the piece is copied.
    return piece === ""
      ? []
      : [{ type: "toolCallDelta", id: this.#id, name: call.name, arguments: structuredClone(piece) }];
  }
}
