import type { ServerResponse } from "node:http";
import type { Embedder } from "../library/embed.js";
import type { EncodedInputs } from "../library/text-thread/embedding-inputs.js";
import { sum } from "../numbers.js";
import type { QueueEntry } from "./admission.js";
import type { EmbeddingsDialect, EmbeddingsRequest } from "./dialects/embeddings.js";
import { REQUEST_BYTES } from "./memory.js";
import { ReplyWriter } from "./reply-writer.js";
import type { RequestLog } from "./request-log.js";
import { PLAIN_PERIODS } from "./respond.js";

/** The objects around one input's tokens and its vector. */
const INPUT_BYTES = 512;

/** A request as the text thread leaves it: tokens, in place of text. */
export interface PreparedEmbeddings extends Omit<EmbeddingsRequest, "inputs">, EncodedInputs {
  hasIds: boolean;
}

/** With the load whose tokenizer prepared it. */
export interface EmbeddingsJob extends Pick<Embedder, "lengthFor" | "embed"> {
  request: PreparedEmbeddings;
}

export interface Embedding {
  dialect: EmbeddingsDialect;
  response: ServerResponse;
  entry: QueueEntry;
  log: RequestLog;
  keepAliveMs: number;
  /** Aborted when the client leaves. */
  signal: AbortSignal;
  explain(error: unknown): unknown;
}

/** Computes and sends a request's vectors. Like `respond`, it throws only while the response is untouched. */
export async function sendEmbeddings(
  { request, lengthFor, embed }: EmbeddingsJob,
  { dialect, response, entry, log, keepAliveMs, signal, explain }: Embedding,
): Promise<void> {
  const { texts, truncated, hasIds } = request;
  const length = lengthFor(request.dimensions);
  const tokens = sum(texts.map((text) => text.length));
  entry.hold(REQUEST_BYTES + 4 * tokens + texts.length * (4 * length + INPUT_BYTES));
  log.note(`${texts.length} embedded, with ${tokens} tokens`);
  if (truncated > 0) log.note(`${truncated} cut to the context`);
  // LangChain's OpenAIEmbeddings sends the ids of OpenAI's vocabulary, unless it is told not to.
  if (hasIds) log.note("given as ids, which must be this model's own");

  const writer = new ReplyWriter(response, false);
  const timer = setInterval((): void => {
    writer.pad();
    void writer.flush();
  }, keepAliveMs * PLAIN_PERIODS);
  const beganMs = performance.now();
  const vectors: Float32Array[] = [];
  try {
    // Between two texts, other requests get their turn.
    for (const text of texts) vectors.push(await embed(text, length, signal));
  } catch (error) {
    if (signal.aborted || !response.headersSent) throw error;
    explain(error);
    return writer.abandon();
  } finally {
    clearInterval(timer);
  }
  await writer.end(dialect.reply({ request, vectors, tokens, seconds: (performance.now() - beganMs) / 1000 }));
}
