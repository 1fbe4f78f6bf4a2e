import { ContextOverflow, TierwiseError } from "../../errors.js";
import type { Bounds, Preparer } from "./preparer.js";

/** A text, or exactly these token ids. */
export type EmbeddingInput = string | readonly number[];

export interface EmbeddingInputs {
  inputs: readonly EmbeddingInput[];
  /** Cuts an input that is beyond the context, in place of refusing it. */
  truncate?: boolean;
  /** The number by which errors call the first input. */
  firstIndex?: number;
}

export interface EncodedInputs {
  texts: Int32Array[];
  /** How many of them were cut. */
  truncated: number;
}

/** Bounds the tokens that one call leaves in memory, at 4 MiB. */
const MAX_TOKENS = 2 ** 20;
/** Of a text that will be cut, only this much is encoded. It is within the limit on a prompt's text. */
const BYTES_PER_TOKEN = 15;

function startOf(text: string, bytes: number): string {
  return Buffer.from(text.slice(0, bytes)).toString("utf8", 0, bytes);
}

function overflow(index: number, tokens: number, context: number): ContextOverflow {
  const message = `Input ${index} has ${tokens} tokens, but the context holds ${context}. Split it, or have it truncated.`;
  return new ContextOverflow(message, tokens, context);
}

/** Encodes texts as the model's own tokenizer would: with its BOS, and with `finalToken` after them. */
export function encodeInputs(
  preparer: Pick<Preparer, "prompt">,
  { inputs, truncate, firstIndex = 0 }: EmbeddingInputs,
  finalToken: number | undefined,
  bounds: Bounds,
): EncodedInputs {
  const { model } = bounds;
  const { context } = model.plan;
  const unbounded = { ...bounds, model: { ...model, plan: { ...model.plan, context: Infinity } } };
  const encoded: EncodedInputs = { texts: [], truncated: 0 };
  let total = 0;
  for (const input of inputs) {
    const index = firstIndex + encoded.texts.length;
    if (input.length === 0) throw new TierwiseError(`Input ${index} is empty. Leave it out.`);
    const isText = typeof input === "string";
    const raw = isText && truncate ? startOf(input, BYTES_PER_TOKEN * context) : input;
    const ending = isText && finalToken !== undefined ? [finalToken] : [];
    let tokens: number[];
    try {
      tokens = preparer.prompt({ raw }, {}, truncate ? unbounded : bounds).tokens;
    } catch (error) {
      throw error instanceof ContextOverflow ? overflow(index, error.tokens + ending.length, context) : error;
    }
    const room = context - ending.length;
    if (tokens.length > room && !truncate) throw overflow(index, tokens.length + ending.length, context);
    if (tokens.length > room || raw.length < input.length) encoded.truncated++;
    const text = Int32Array.from([...tokens.slice(0, room), ...ending]);
    total += text.length;
    if (total > MAX_TOKENS) {
      const message = `The inputs have more than ${MAX_TOKENS} tokens together. Send them in several parts.`;
      throw new TierwiseError(message, { code: "too_large" });
    }
    encoded.texts.push(text);
  }
  return encoded;
}
