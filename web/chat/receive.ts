import { type Chunk, ServerError } from "../api.js";
import type { Failure, Turn } from "./records.js";

const PLAIN_CAUSES: Record<number, string> = {
  401: "The server wants its API key. Enter it above, and try again.",
  413: "This chat is too large for the server to take. Send less, or start the server with a larger --max-body.",
  429: "The server is busy with other requests, and has no room for this one. Try again in a moment.",
};

function explainFailure(error: unknown, hasBegun: boolean): Failure {
  if (!(error instanceof ServerError)) {
    const cause = hasBegun ? "The connection broke before the answer had ended." : "The server cannot be reached.";
    return { message: `${cause} Check that tierwise serve is still running, and try again.`, isRefusal: false };
  }
  if (error.code === "context_length_exceeded") {
    const remedy = "Shorten the message, start a new chat, or start the server with a larger --context.";
    return { message: `With this message, the chat is longer than the model's context. ${remedy}`, isRefusal: true };
  }
  return { message: PLAIN_CAUSES[error.status] ?? error.message, isRefusal: [400, 413].includes(error.status) };
}

/** Reads an answer, and gives the turn anew after each chunk. The last one has its `ending`. */
export async function* receive(asked: Turn, chunks: AsyncIterable<Chunk>, signal: AbortSignal): AsyncGenerator<Turn> {
  let turn = asked;
  let firstWordMs: number | undefined;
  let [hasBegun, isCut] = [false, false];
  try {
    for await (const { choices: [choice] = [], usage } of chunks) {
      hasBegun = true;
      isCut ||= choice?.finish_reason === "length";
      const { reasoning_content: thinking = "", content = "" } = choice?.delta ?? {};
      if (thinking || content) firstWordMs ??= performance.now();
      turn = { ...turn, thinking: turn.thinking + thinking, answer: turn.answer + content };
      if (usage) {
        turn.usage = {
          promptTokens: usage.prompt_tokens,
          cachedTokens: usage.prompt_tokens_details.cached_tokens,
          generatedTokens: usage.completion_tokens,
          decodeSeconds: firstWordMs === undefined ? 0 : (performance.now() - firstWordMs) / 1000,
        };
      }
      yield turn;
    }
    yield { ...turn, ending: isCut ? "cut" : "done" };
  } catch (error) {
    if (signal.aborted) yield { ...turn, ending: "stopped" };
    else yield { ...turn, ending: "failed", failure: explainFailure(error, hasBegun) };
  }
}
