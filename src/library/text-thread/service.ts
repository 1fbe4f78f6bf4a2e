import type { ChatOptions } from "../answer-options.js";
import { type Bounds, type Input, type Prepared, Preparer, type TextData } from "./preparer.js";

/** The methods of the library's text thread. */
export class TextService {
  readonly #preparer: Preparer;

  constructor(data: TextData) {
    this.#preparer = new Preparer(data);
  }

  prepare({ input, options, bounds }: { input: Input; options: ChatOptions; bounds: Bounds }): Prepared {
    const prompt = this.#preparer.prompt(input, options, bounds);
    return { prompt, grammar: this.#preparer.grammar(prompt, options, bounds) };
  }
}
