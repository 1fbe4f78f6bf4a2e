import type { ServerResponse } from "node:http";
import type { Usage } from "../library/answer.js";
import type { HttpError } from "./errors.js";
import { ReplyWriter } from "./reply-writer.js";
import type { Dialect, Piece, PreparedRequest } from "./request.js";
import { settledOrLate } from "./waiting.js";

/** A stream's headers wait this long for the first piece, so that a quick refusal still gets its own status. */
const HEADERS_WAIT_MS = 250;
/** A plain answer is padded only after this many keep-alive periods, since that fixes its status at 200. */
export const PLAIN_PERIODS = 10;

export interface Responding {
  dialect: Dialect;
  response: ServerResponse;
  keepAliveMs: number;
  /** Aborted when the client leaves. */
  signal: AbortSignal;
  onAnswer(usage: Usage): void;
  explain(error: unknown): HttpError;
}

/** Sends a request's answers. It throws only while the response is untouched; a later failure goes into the response. */
export async function respond(
  request: PreparedRequest,
  pieces: AsyncIterator<[piece: Piece, index: number]>,
  { dialect, response, keepAliveMs, signal, onAnswer, explain }: Responding,
): Promise<void> {
  const writer = new ReplyWriter(response, request.stream, dialect.framing);
  const reply = dialect.createReply(writer, request.replySettings);
  const keepAlive = (): void => {
    if (writer.quietMs < keepAliveMs * (request.stream ? 1 / 2 : PLAIN_PERIODS)) return;
    if (request.stream) reply.keepAlive();
    else writer.pad();
    void writer.flush();
  };
  let timer: NodeJS.Timeout | undefined;
  try {
    const first = pieces.next();
    if (request.stream) {
      await settledOrLate(first, HEADERS_WAIT_MS);
      writer.open();
      reply.start?.(request.prompts[0].tokens.length);
      await writer.flush();
    }
    timer = setInterval(keepAlive, keepAliveMs);
    for (let next = await first; !next.done; next = await pieces.next()) {
      const [piece, index] = next.value;
      // A plain reply has only calls that turned out whole.
      if (request.stream || piece.type !== "toolCallDelta") reply.add(piece, index);
      if (piece.type === "finish") onAnswer(piece.usage);
      await writer.flush();
    }
    await writer.end(reply.end());
  } catch (error) {
    if (signal.aborted || !response.headersSent) throw error;
    reply.fail(explain(error));
    await writer.abandon();
  } finally {
    clearInterval(timer);
  }
}
