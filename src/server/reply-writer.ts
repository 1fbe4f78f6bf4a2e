import type { ServerResponse } from "node:http";
import { setImmediate } from "node:timers/promises";
import { jsonPieces } from "./lazy-json.js";
import type { Events, Framing } from "./request.js";

/** A client that has read nothing for this long is dropped. */
const STALL_MS = 300_000;
/** Other requests get a turn after each write of this many characters. */
const WRITE_CHARACTERS = 2 ** 16;

const STREAM_TYPES: Record<Framing, string> = {
  sse: "text/event-stream; charset=utf-8",
  ndjson: "application/x-ndjson",
};

const STREAM_HEADERS = {
  "Cache-Control": "no-cache",
  // Tells nginx not to collect events.
  "X-Accel-Buffering": "no",
};

/** Writes to one client, as fast as it reads: a stream of events, or one JSON body. Only `flush` and `end` write. */
export class ReplyWriter implements Events {
  readonly #queue: Iterable<string>[] = [];
  #flushing: Promise<void> = Promise.resolve();
  #flushes = 0;
  #lastWrite = performance.now();

  constructor(
    private readonly response: ServerResponse,
    private readonly isStream: boolean,
    private readonly framing: Framing = "sse",
  ) {}

  /** How long the client has had nothing to read. */
  get quietMs(): number {
    return this.#flushes > 0 ? 0 : performance.now() - this.#lastWrite;
  }

  /** Sends a stream's headers. */
  open(): void {
    this.response.writeHead(200, { "Content-Type": STREAM_TYPES[this.framing], ...STREAM_HEADERS }).flushHeaders();
  }

  send(data: object | "[DONE]", name?: string): void {
    if (!this.isStream) return;
    const [head, tail] = this.framing === "ndjson" ? ["", "\n"] : [`${name ? `event: ${name}\n` : ""}data: `, "\n\n"];
    this.#queue.push(typeof data === "string" ? [head + data + tail] : jsonPieces(head, data, tail));
  }

  comment(text: string): void {
    if (this.isStream) this.#queue.push([`: ${text}\n\n`]);
  }

  /** JSON may start with white space, which shows clients and proxies that a plain answer is still to come. */
  pad(): void {
    // Ollama's own client reads even a plain answer by lines.
    this.#queue.push([this.framing === "ndjson" ? " " : "\n"]);
  }

  /** Writes what is queued, and waits while the client is behind. */
  flush(): Promise<void> {
    return this.#inTurn((rest) => this.#write(rest));
  }

  /** `body` is for a client that wanted no stream. */
  end(body?: object): Promise<void> {
    if (body && !this.isStream) this.#queue.push(jsonPieces("", body, ""));
    return this.#inTurn((rest) => {
      this.#declareJson();
      this.response.end(rest);
    });
  }

  /** Ends a failed answer whose status has gone out. Only a broken connection tells a plain client of that. */
  async abandon(): Promise<void> {
    if (this.isStream) await this.end();
    else this.response.destroy();
  }

  /** After earlier flushes, writes the queue but for a last short text, which goes to `finish`. */
  #inTurn(finish: (rest: string) => Promise<void> | void): Promise<void> {
    this.#flushes++;
    this.#flushing = this.#flushing.then(async (): Promise<void> => {
      let text = "";
      for (const pieces of this.#queue.splice(0)) {
        for (const piece of pieces) {
          if (this.response.destroyed) break;
          text += piece;
          if (text.length < WRITE_CHARACTERS) continue;
          await this.#write(text);
          await setImmediate();
          text = "";
        }
      }
      await finish(text);
      this.#flushes--;
    });
    return this.#flushing;
  }

  /** A stream has sent its headers by now. */
  #declareJson(): void {
    if (!this.response.headersSent) this.response.setHeader("Content-Type", "application/json");
  }

  async #write(text: string): Promise<void> {
    const { response } = this;
    if (text === "" || response.destroyed) return;
    this.#declareJson();
    if (!response.write(text)) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(() => response.destroy(), STALL_MS);
        const proceed = (): void => {
          clearTimeout(timer);
          response.off("drain", proceed).off("close", proceed);
          resolve();
        };
        response.on("drain", proceed).on("close", proceed);
      });
    }
    this.#lastWrite = performance.now();
  }
}
