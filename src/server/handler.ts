import type { HttpBindings } from "@hono/node-server";
import type { Progress } from "../library/load-options.js";
import { tidyHeap } from "../platform/garbage.js";
import { Admission, type QueueEntry } from "./admission.js";
import { readBody } from "./body.js";
import { DIALECTS } from "./dialects/index.js";
import { describeFault, faultError, HttpError, toHttpError } from "./errors.js";
import type { ServerMemory } from "./memory.js";
import type { Body, ServedModel, Trouble } from "./model.js";
import { Monitor } from "./monitor.js";
import { answerAll } from "./pieces.js";
import { ReplyMemory } from "./reply-memory.js";
import { RequestLog } from "./request-log.js";
import { respond } from "./respond.js";

export interface HandlerSettings {
  /** Requests that may wait, beyond those that are being answered. */
  queue: number;
  maxBodyBytes: number;
  memory: ServerMemory;
  keepAliveMs: number;
  /** For requests that do not say. */
  think?: boolean;
  log(line: string): void;
}

type Health = "ok" | "loading" | "draining" | Trouble;

/** What nginx logs for a client that left. */
const CLIENT_LEFT = 499;

/** A model that is `failing` is still asked, since an answer may not need what cannot be read. */
const REFUSALS: Record<Exclude<Health, "ok" | "failing">, () => HttpError> = {
  loading: () => new HttpError(503, "The model is still loading. Try again shortly."),
  draining: () => new HttpError(503, "The server is shutting down."),
  failed: () =>
    new HttpError(503, "The engine has stopped after a fatal error, which the log has. Restart the server."),
  stalled: () => faultError("engine_stalled"),
  changed: () => faultError("model_changed"),
};

/** What the work on one request has at hand. */
interface RequestContext {
  model: ServedModel;
  body: Body;
  entry: QueueEntry;
  log: RequestLog;
  /** Aborted when the client leaves. */
  signal: AbortSignal;
  explain(error: unknown): HttpError;
}

/** Lets requests through to the model, and accounts for each. */
export class RequestHandler {
  readonly monitor = new Monitor();
  readonly admission: Admission;
  readonly #replyMemory: ReplyMemory;
  model?: ServedModel;
  isDraining = false;
  #requests = 0;

  constructor(private readonly settings: HandlerSettings) {
    this.admission = new Admission(settings.memory.requestBytes);
    this.#replyMemory = new ReplyMemory(settings.memory.replyBytes);
  }

  get health(): Health {
    const trouble = this.model?.trouble;
    if (this.isDraining && trouble !== "failed") return "draining";
    return this.model ? (trouble ?? "ok") : "loading";
  }

  /** Throws unless the model can be asked. */
  get readyModel(): ServedModel {
    const { health } = this;
    if (health === "ok" || health === "failing") return this.model as ServedModel;
    throw REFUSALS[health]();
  }

  /** A failure that is not the client's goes to the log in full, and to the client without its details. */
  explain(error: unknown): HttpError {
    if (error instanceof HttpError) return error;
    const explained = toHttpError(error);
    const { fault } = explained.details;
    if (fault === undefined) return explained;
    this.settings.log(describeFault(error));
    this.monitor.noteFault(fault);
    return this.health === "failed" ? REFUSALS.failed() : explained;
  }

  async answer(path: string, http: HttpBindings): Promise<void> {
    await this.#handle(path, http, async ({ model, body, entry, log, signal, explain }) => {
      const { facts } = model;
      entry.queue(facts.parallel + this.settings.queue);
      const { request, answer } = await model.prepare(body, signal);
      const { maxTokens, bytes } = this.#replyMemory.plan(request, facts);
      entry.hold(request.heldBytes);
      const room = this.#replyMemory.reserve(bytes, facts, signal);
      const tracked = this.monitor.activity.track(http.incoming.headers["x-request-id"]?.toString());
      const onProgress = (step: Progress): void => {
        log.progress(step);
        tracked.progress(step);
      };
      const options = { ...request.options, maxTokens, signal, onProgress };
      try {
        await respond(request, answerAll({ request, answer }, options, room.granted), {
          dialect: DIALECTS[path],
          response: http.outgoing,
          keepAliveMs: this.settings.keepAliveMs,
          signal,
          explain,
          onAnswer: (usage) => {
            log.answered(usage);
            this.monitor.countAnswer(usage);
          },
        });
      } finally {
        tracked.end();
        room.release();
      }
    });
  }

  /** Counting does not wait in the queue. */
  count(path: string, http: HttpBindings): Promise<number | undefined> {
    return this.#handle(path, http, ({ model, body, signal }) => model.count(body, signal));
  }

  /** Gives undefined if the client has left. */
  async #handle<Result>(
    path: string,
    { incoming, outgoing }: HttpBindings,
    work: (context: RequestContext) => Promise<Result>,
  ): Promise<Result | undefined> {
    const { maxBodyBytes, think } = this.settings;
    const log = new RequestLog(`#${++this.#requests} ${path}`, this.settings.log);
    const entry = this.admission.enter();
    const stopper = new AbortController();
    const { signal } = stopper;
    outgoing.once("close", () => stopper.abort());
    let failure: HttpError | undefined;
    const explain = (error: unknown): HttpError => (failure = this.explain(error));
    try {
      const model = this.readyModel;
      const body = { path, think, body: await readBody(incoming, maxBodyBytes, entry) };
      return await work({ model, body, entry, log, signal, explain });
    } catch (error) {
      if (outgoing.socket?.destroyed) stopper.abort();
      if (!signal.aborted) throw explain(error);
      return undefined;
    } finally {
      const status = failure?.status ?? (signal.aborted && !outgoing.writableEnded ? CLIENT_LEFT : 200);
      const { overflow, param, fault } = failure?.details ?? {};
      entry.leave();
      this.monitor.countRequest(path, status);
      log.end(status, overflow ? "too long for the context" : (param ?? fault));
      setImmediate(tidyHeap);
    }
  }
}
