import * as z from "zod/mini";
import type { EmbeddingInput, EmbeddingInputs } from "../../library/text-thread/embedding-inputs.js";
import { lazyList } from "../lazy-json.js";
import { maybe, parse, reshaped, wholeBetween } from "./fields.js";

/** What every API's request for embeddings comes down to. */
export interface EmbeddingsRequest extends EmbeddingInputs {
  /** The name that the reply gives back. */
  model: string;
  dimensions?: number;
  isBase64?: boolean;
}

export interface Embedded {
  request: Omit<EmbeddingsRequest, "inputs">;
  vectors: readonly Float32Array[];
  tokens: number;
  seconds: number;
}

/** `parse` runs in the text thread, and `reply` in the HTTP thread. */
export interface EmbeddingsDialect {
  parse(json: unknown, modelName: string): EmbeddingsRequest;
  reply(embedded: Embedded): object;
}

const MAX_INPUTS = 8192;

const isIds = (input: unknown): boolean => Array.isArray(input) && input.every(Number.isInteger);
const isInput = (input: unknown): boolean => typeof input === "string" || isIds(input);

/** Nine digits tell any two float32 values apart. */
const toNumbers = (vector: Float32Array): number[] => Array.from(vector, (value) => Number(value.toPrecision(9)));
const toBase64 = ({ buffer, byteOffset, byteLength }: Float32Array): string =>
  Buffer.from(buffer, byteOffset, byteLength).toString("base64");

const modelName = maybe(z.string().check(z.maxLength(1024)));

const openAiSchema = z.object({
  model: modelName,
  input: reshaped(
    (input) => (Array.isArray(input) && !isIds(input) ? input : [input]),
    z
      .array(z.custom<EmbeddingInput>(isInput, "expected a string or a list of token ids"))
      .check(z.maxLength(MAX_INPUTS)),
  ),
  dimensions: maybe(wholeBetween(1)),
  encoding_format: maybe(z.enum(["float", "base64"])),
});

const OPENAI: EmbeddingsDialect = {
  parse(json: unknown, ownName: string): EmbeddingsRequest {
    const { model = ownName, input, dimensions, encoding_format } = parse(openAiSchema, json);
    return { model, inputs: input, dimensions, isBase64: encoding_format === "base64" };
  },
  reply({ request: { model, isBase64 }, vectors, tokens }: Embedded): object {
    const data = lazyList([...vectors.entries()], ([index, vector]) => ({
      object: "embedding",
      index,
      embedding: isBase64 ? toBase64(vector) : toNumbers(vector),
    }));
    return { object: "list", data, model, usage: { prompt_tokens: tokens, total_tokens: tokens } };
  },
};

/** Ollama takes no input, or an empty string, as a request only to load the model. */
const asList = (input: unknown): unknown =>
  input === "" || input === undefined || input === null ? [] : [input].flat();

const ollamaSchema = z.object({
  model: modelName,
  input: maybe(reshaped(asList, z.array(z.string()).check(z.maxLength(MAX_INPUTS)))),
  dimensions: maybe(wholeBetween(0)),
  truncate: maybe(z.boolean()),
});

const OLLAMA: EmbeddingsDialect = {
  parse(json: unknown, ownName: string): EmbeddingsRequest {
    const { model = ownName, input = [], dimensions, truncate = true } = parse(ollamaSchema, json);
    return { model, inputs: input, dimensions: dimensions || undefined, truncate };
  },
  reply: ({ request: { model }, vectors, tokens, seconds }: Embedded): object => ({
    model,
    embeddings: lazyList(vectors, toNumbers),
    total_duration: Math.round(seconds * 1e9),
    load_duration: 0,
    prompt_eval_count: tokens,
  }),
};

const oldOllamaSchema = z.object({ model: modelName, prompt: maybe(z.string()) });

const OLD_OLLAMA: EmbeddingsDialect = {
  parse(json: unknown, ownName: string): EmbeddingsRequest {
    const { model = ownName, prompt } = parse(oldOllamaSchema, json);
    return { model, inputs: prompt ? [prompt] : [] };
  },
  reply: ({ vectors }: Embedded): object => ({ embedding: vectors.flatMap(toNumbers) }),
};

/** The routes that embed, by path. */
export const EMBEDDING_DIALECTS: Readonly<Record<string, EmbeddingsDialect>> = {
  "/v1/embeddings": OPENAI,
  "/api/embed": OLLAMA,
  "/api/embeddings": OLD_OLLAMA,
};
