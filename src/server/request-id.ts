import type { IncomingMessage, ServerResponse } from "node:http";
import { newId } from "./dialects/fields.js";

/** A client's own id goes into headers and the log, so it must be plain. */
const PLAIN_ID = /^[\w.:-]{1,128}$/;

/** Gives a response the id of its request, under the names that OpenAI's and Anthropic's SDKs read. */
export function setRequestId({ headers }: IncomingMessage, response: ServerResponse): void {
  const given = headers["x-request-id"];
  const id = typeof given === "string" && PLAIN_ID.test(given) ? given : newId("req_");
  response.setHeader("X-Request-Id", id);
  response.setHeader("Request-Id", id);
}

export const requestIdOf = (response: ServerResponse): string | undefined =>
  response.getHeader("Request-Id")?.toString();
