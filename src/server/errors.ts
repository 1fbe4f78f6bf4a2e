import { inspect } from "node:util";
import { type ContextOverflow, type ErrorCode, TierwiseError } from "../errors.js";

/**
 * A refusal or a failure, before any dialect has given it a shape. It is a TierwiseError so that it keeps its fields on
 * its way from the text thread.
 */
export class HttpError extends TierwiseError {
  constructor(
    readonly status: 400 | 401 | 403 | 404 | 405 | 413 | 415 | 429 | 500 | 503,
    message: string,
    readonly details: {
      /** The request's field at fault. */
      param?: string;
      /** OpenAI's name for this refusal, where its status does not give it. */
      code?: string;
      overflow?: { tokens: number; context: number };
      /** The code of a fault of the server's own. */
      fault?: string;
    } = {},
  ) {
    super(message);
  }
}

export const invalid = (param: string, problem: string): HttpError =>
  new HttpError(400, `${param} is not valid: ${problem}.`, { param });

/** What a client hears of the server's own faults. Their real messages name files, so only the log has those. */
const FAULTS: Partial<Record<ErrorCode, [status: 500 | 503, message: string]>> = {
  model_changed: [503, "The model's files were changed while in use. They are loaded again once they are whole."],
  file_error: [503, "The server cannot read the model's files. Its log has the cause."],
  engine_stalled: [503, "The engine makes no progress, as when reads of the model's files hang."],
  engine_failed: [500, "The engine failed to answer. The server's log has the cause."],
  load_failed: [503, "The model could not be loaded. The server's log has the cause."],
  over_budget: [503, "The model does not fit in the memory that is free now. The server's log has the figures."],
  bad_file: [503, "The model's files are damaged. The server's log has the cause."],
  closed: [503, "The server is shutting down."],
};

export function faultError(code: ErrorCode | "internal"): HttpError {
  const [status, message] = FAULTS[code as ErrorCode] ?? [500, "The server failed to answer. Its log has the cause."];
  return new HttpError(status, message, { fault: code });
}

export function toHttpError(error: unknown): HttpError {
  if (!(error instanceof TierwiseError)) return faultError("internal");
  const { code, message } = error;
  if ("status" in error) return error as HttpError;
  if (code === "context_overflow") {
    const { tokens, context } = error as ContextOverflow;
    const advice = "Shorten the conversation, or start the server with a larger --context.";
    return new HttpError(400, advice, { overflow: { tokens, context } });
  }
  if (code === "invalid_input" || code === "too_large") return new HttpError(400, message);
  // These name no file.
  return code === "template_failed" ? new HttpError(500, message, { fault: code }) : faultError(code);
}

/** For the log. A TierwiseError's message says all, unless a thread died of it; any other error is a bug. */
export const describeFault = (error: unknown): string =>
  error instanceof TierwiseError && error.code !== "engine_failed" ? error.message : inspect(error);
