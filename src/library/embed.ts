import * as z from "zod/mini";
import type { Methods } from "../engine/worker/rpc.js";
import { TierwiseError } from "../errors.js";
import type { EmbeddingSettings } from "../formats/embedding-settings.js";
import { abortSignal, wholeNumber } from "./fields.js";
import type { Instance } from "./host.js";
import type { LibraryHost } from "./prepare.js";
import { checkOptions, checkText } from "./validate.js";

export interface EmbedOptions {
  /** Keeps only this many of the first values, and normalises those. It suits models that were trained for it. */
  dimensions?: number;
  /** Cuts a text that is beyond the context, in place of refusing it. */
  truncate?: boolean;
  signal?: AbortSignal;
}

const schema = z.strictObject({
  dimensions: wholeNumber(1),
  truncate: z.optional(z.boolean("true or false")),
  signal: abortSignal(),
});

/** One load's way from tokens to vectors. */
export interface Embedder extends Pick<EmbeddingSettings, "finalToken"> {
  /** The length of a vector, given what was asked for. */
  lengthFor(dimensions: number | undefined): number;
  embed(tokens: Int32Array, dimensions: number, signal?: AbortSignal): Promise<Float32Array>;
}

/** Refuses a model that cannot give embeddings. */
export function embedderOf<Service extends Methods<Service>>({
  engine,
  loaded,
  embedding,
}: Instance<Service>): Embedder {
  if (embedding instanceof Error) throw embedding;
  const { pooling, finalToken } = embedding;
  const { hidden } = loaded.facts;
  return {
    finalToken,
    lengthFor(dimensions: number = hidden): number {
      if (dimensions <= hidden) return dimensions;
      throw new TierwiseError(`This model's embeddings have ${hidden} dimensions, so ${dimensions} are too many.`);
    },
    embed: (tokens, dimensions, signal) => engine.call("embed", { tokens, pooling, dimensions }, { signal }),
  };
}

export async function embedTexts(host: LibraryHost, texts: readonly unknown[], options: unknown): Promise<number[][]> {
  const { dimensions, truncate, signal } = checkOptions(schema, options);
  for (const text of texts) checkText(text, "A text to embed");
  signal?.throwIfAborted();
  const instance = await host.ready();
  const { finalToken, lengthFor, embed } = embedderOf(instance);
  const length = lengthFor(dimensions);
  const vectors: number[][] = [];
  // One text at a time is in the other threads, so a call may have any number of them.
  for (const [index, text] of (texts as string[]).entries()) {
    // A text beyond this is refused or cut all the same.
    const input = text.slice(0, host.options.limits.promptBytes + 1);
    const bounds = { model: instance.loaded, inputBytes: input.length };
    const job = { inputs: [input], firstIndex: index, truncate, finalToken, bounds };
    const encoded = await instance.text.call("encodeInputs", job, { inputBytes: input.length, signal });
    vectors.push(Array.from(await embed(encoded.texts[0], length, signal)));
  }
  return vectors;
}
