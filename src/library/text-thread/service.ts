import { parseExact } from "../../chat/exact-json.js";
import type { ChatOptions } from "../answer-options.js";
import { type EmbeddingInputs, type EncodedInputs, encodeInputs } from "./embedding-inputs.js";
import { type Bounds, type Input, type Prepared, Preparer, type TextData } from "./preparer.js";

interface PrepareJob {
  input: Input;
  options: ChatOptions;
  /** The option `schema`. Only as text does it cross between threads with every digit, and its keys in order. */
  schemaJson?: string;
  bounds: Bounds;
}

/** The methods of the library's text thread. */
export class TextService {
  readonly #preparer: Preparer;

  constructor(data: TextData) {
    this.#preparer = new Preparer(data);
  }

  encodeInputs(job: EmbeddingInputs & { finalToken?: number; bounds: Bounds }): EncodedInputs {
    return encodeInputs(this.#preparer, job, job.finalToken, job.bounds);
  }

  prepare({ input, options, schemaJson, bounds }: PrepareJob): Prepared {
    const prompt = this.#preparer.prompt(input, options, bounds);
    const schema = schemaJson === undefined ? undefined : (parseExact(schemaJson) as object);
    const prepared = { prompt, grammar: this.#preparer.grammar(prompt, { ...options, schema }, bounds) };
    const biases = Object.entries(options.logitBias ?? {}).map(([id, bias]): [number, number] => [Number(id), bias]);
    return { ...prepared, steering: this.#preparer.steering({ biases }, prepared, options, bounds) };
  }
}
