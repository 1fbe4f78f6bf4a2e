import { anyOf } from "../../text/patterns.js";
import type { Tags } from "../tags.js";
import { Builder } from "./builder.js";
import { textRule } from "./strings.js";

/** Rules for a format's own text, in which a tag that has a token must be that token. */
export class TaggedText {
  readonly builder = new Builder();
  /** The tokens that have been used as tags, and so are not text. */
  readonly tokens = new Set<number>();
  readonly #tags: Tags;

  constructor(tags: Tags) {
    this.#tags = tags;
  }

  hasToken(text: string): boolean {
    return this.#tags.idsIn([text]).length > 0;
  }

  rule(text: string): number {
    const { builder } = this;
    this.reserve([text]);
    return builder.named(`tagged ${text}`, () =>
      builder.sequence(
        ...this.#tags.split(text).map((piece) => (typeof piece === "string" ? piece : builder.token(piece))),
      ),
    );
  }

  reserve(texts: readonly string[]): void {
    for (const id of this.#tags.idsIn(texts)) this.tokens.add(id);
  }

  /** Any text that holds none of these tags. */
  without(...texts: string[]): number {
    const { builder } = this;
    this.reserve(texts);
    const spelled = texts.filter((text) => !this.hasToken(text));
    if (spelled.length === 0) return builder.repeat(builder.byteRange(0, 255));
    return textRule(builder, builder.patterns.automaton([], [anyOf(spelled)]), "bare");
  }
}
