import type { IncomingMessage } from "node:http";
import { finished } from "node:stream/promises";
import { formatBytes } from "../errors.js";
import { countGarbage } from "../platform/garbage.js";
import type { QueueEntry } from "./admission.js";
import { HttpError } from "./errors.js";
import { REQUEST_BYTES } from "./memory.js";
import { settledOrLate } from "./waiting.js";

const DISCARD_MS = 1000;

/** Reads a body into a buffer of its own, which can be moved to another thread. `entry` holds its memory. */
export async function readBody(
  request: IncomingMessage,
  maxBytes: number,
  entry: QueueEntry,
): Promise<Uint8Array<ArrayBuffer>> {
  const checkSize = (bytes: number): void => {
    if (bytes <= maxBytes) return;
    const limit = formatBytes(maxBytes);
    throw new HttpError(413, `The body is larger than ${limit}. Send less, or start with a larger --max-body.`);
  };
  if ((request.headers["content-encoding"] ?? "identity") !== "identity") {
    throw new HttpError(415, "The body is compressed. Send it without a Content-Encoding.");
  }
  const expectedBytes = Number(request.headers["content-length"] ?? 0);
  checkSize(expectedBytes);
  // Chunks are copied as they come: a client may send one byte at a time, and each chunk is an object.
  let body = new Uint8Array(0);
  let length = 0;
  let take = (_chunk: Buffer): void => {};
  try {
    await new Promise<void>((resolve, drop) => {
      take = (chunk: Buffer): void => {
        try {
          checkSize(length + chunk.length);
          if (length + chunk.length > body.length) {
            const capacity = Math.min(2 * (length + chunk.length), expectedBytes || maxBytes);
            entry.hold(capacity, { expectedBytes, drop });
            const smaller = body;
            body = new Uint8Array(capacity);
            body.set(smaller);
            countGarbage(smaller.length);
          }
          body.set(chunk, length);
          length += chunk.length;
          countGarbage(chunk.length);
        } catch (error) {
          request.off("data", take);
          drop(error);
        }
      };
      finished(request.on("data", take)).then(resolve, drop);
    });
    entry.hold(REQUEST_BYTES + body.length);
    return body.subarray(0, length);
  } finally {
    // The connection outlives a refusal, so that the client can read it. The buffer must not.
    request.off("data", take);
    body = new Uint8Array(0);
  }
}

/** Many clients read no answer until they have sent all, and would see a broken pipe in place of a refusal. */
export async function discardBody(request: IncomingMessage): Promise<void> {
  if (request.complete) return;
  request.on("data", (chunk: Buffer) => countGarbage(chunk.length));
  await settledOrLate(finished(request.resume()), DISCARD_MS).catch(() => {});
}
