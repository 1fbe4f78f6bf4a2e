import type { HttpBindings } from "@hono/node-server";
import type { CompletionOptions } from "../library/answer-options.js";
import type { Progress } from "../library/load-options.js";
import { tidyHeap } from "../platform/garbage.js";
import type { TrackedRequest } from "./activity.js";
import { Admission, type QueueEntry } from "./admission.js";
import { readBody } from "./body.js";
import { EMBEDDING_DIALECTS } from "./dialects/embeddings.js";
import { DIALECTS } from "./dialects/index.js";
import { sendEmbeddings } from "./embed.js";
import { describeFault, faultError, HttpError, toHttpError } from "./errors.js";
import type { ServerMemory } from "./memory.js";
import type { Body, ServedModel, Trouble } from "./model.js";
import { requestedName } from "./models/requested-name.js";
import type { ListedModel, ModelRouter, Purpose } from "./models/router.js";
import type { Lease } from "./models/swapper.js";
import { Monitor } from "./monitor.js";
import { answerAll } from "./pieces.js";
import { ReplyMemory } from "./reply-memory.js";
import { requestIdOf } from "./request-id.js";
import { RequestLog } from "./request-log.js";
import { respond } from "./respond.js";
import { SkippedLog } from "./skipped-log.js";

export interface HandlerSettings {
  /** Requests that may wait, beyond those that are being answered. */
  queue: number;
  maxBodyBytes: number;
  memory: ServerMemory;
  keepAliveMs: number;
  /** For requests that do not say. */
  think?: boolean;
  defaults?: CompletionOptions;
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

export function checkUsable({ trouble }: ServedModel): void {
  if (trouble !== undefined && trouble !== "failing") throw REFUSALS[trouble]();
}

function withDefaults<Options extends object>(options: Options, defaults: CompletionOptions = {}): Options {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return { ...defaults, ...Object.fromEntries(given) } as Options;
}

/** What the work on one request has at hand. */
interface RequestContext {
  model: ServedModel;
  body: Body;
  entry: QueueEntry;
  log: RequestLog;
  /** Only an answer shows on the page. */
  tracked?: TrackedRequest;
  /** Aborted when the client leaves. */
  signal: AbortSignal;
  explain(error: unknown): HttpError;
}

/** Lets requests through to their models, and accounts for each. */
export class RequestHandler {
  readonly monitor = new Monitor();
  readonly admission: Admission;
  readonly #replyMemory: ReplyMemory;
  readonly #skipped: SkippedLog;
  router?: ModelRouter;
  isDraining = false;
  #requests = 0;

  constructor(private readonly settings: HandlerSettings) {
    this.admission = new Admission(settings.memory.requestBytes);
    this.#replyMemory = new ReplyMemory(settings.memory.replyBytes);
    this.#skipped = new SkippedLog(settings.log);
  }

  get health(): Health {
    const trouble = this.router?.trouble;
    if (this.isDraining && trouble !== "failed") return "draining";
    return this.router ? (trouble ?? "ok") : "loading";
  }

  /** Throws unless the server takes requests. */
  get readyRouter(): ModelRouter {
    if (this.isDraining) throw REFUSALS.draining();
    if (!this.router) throw REFUSALS.loading();
    return this.router;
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
    await this.#handle(path, http, "answer", async ({ model, body, entry, log, tracked, signal, explain }) => {
      const { facts } = model;
      const { request, answer } = await model.prepare(body, signal);
      this.#skipped.note(request.skipped);
      request.options = withDefaults(request.options, this.settings.defaults);
      const { maxTokens, bytes } = this.#replyMemory.plan(request, facts);
      entry.hold(request.heldBytes);
      const room = this.#replyMemory.reserve(bytes, facts, signal);
      const onProgress = (step: Progress): void => {
        log.progress(step);
        tracked?.progress(step);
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
        room.release();
      }
    });
  }

  async embed(path: string, http: HttpBindings): Promise<void> {
    await this.#handle(path, http, "embed", async ({ model, body, ...context }) => {
      const job = await model.prepareEmbeddings(body, context.signal);
      const { keepAliveMs } = this.settings;
      await sendEmbeddings(job, {
        ...context,
        dialect: EMBEDDING_DIALECTS[path],
        response: http.outgoing,
        keepAliveMs,
      });
    });
  }

  /** A query needs no engine, so it does not wait in the queue. */
  query(path: string, http: HttpBindings): Promise<string | undefined> {
    return this.#handle(path, http, "query", ({ model, body, signal }) => model.query(body, signal));
  }

  /** The model that a body names, in Ollama's present field or its old one. Nothing is loaded for it. */
  async describe({ incoming }: HttpBindings): Promise<ListedModel> {
    const router = this.readyRouter;
    const entry = this.admission.enter();
    try {
      const body = await readBody(incoming, this.settings.maxBodyBytes, entry);
      return router.describe(router.find(requestedName(body, ["model", "name"]), "describe"));
    } catch (error) {
      // A client that left is no fault of the server's.
      throw error instanceof HttpError ? error : new HttpError(400, "The body did not arrive whole.");
    } finally {
      entry.leave();
    }
  }

  /** Gives undefined if the client has left. */
  async #handle<Result>(
    path: string,
    { incoming, outgoing }: HttpBindings,
    task: Exclude<Purpose, "describe"> | "query",
    work: (context: RequestContext) => Promise<Result>,
  ): Promise<Result | undefined> {
    const { maxBodyBytes, think } = this.settings;
    const log = new RequestLog(`#${++this.#requests} ${path}`, this.settings.log, requestIdOf(outgoing));
    const entry = this.admission.enter();
    const stopper = new AbortController();
    const { signal } = stopper;
    outgoing.once("close", () => stopper.abort());
    let failure: HttpError | undefined;
    const explain = (error: unknown): HttpError => (failure = this.explain(error));
    let lease: Lease | undefined;
    let tracked: TrackedRequest | undefined;
    try {
      const router = this.readyRouter;
      const body = await readBody(incoming, maxBodyBytes, entry);
      const offer = router.find(router.hasChoice ? requestedName(body) : undefined, task === "query" ? "answer" : task);
      if (router.hasChoice) log.name(offer.facts.name);
      if (task !== "query") entry.queue(router.describe(offer).facts.parallel + this.settings.queue);
      if (task === "answer") tracked = this.monitor.activity.track(incoming.headers["x-request-id"]?.toString());
      lease = await router.acquire(offer, signal);
      checkUsable(lease.model);
      return await work({ model: lease.model, body: { path, think, body }, entry, log, tracked, signal, explain });
    } catch (error) {
      if (outgoing.socket?.destroyed) stopper.abort();
      if (!signal.aborted) throw explain(error);
      return undefined;
    } finally {
      const status = failure?.status ?? (signal.aborted && !outgoing.writableEnded ? CLIENT_LEFT : 200);
      const { overflow, param, fault } = failure?.details ?? {};
      tracked?.end();
      lease?.release();
      entry.leave();
      this.monitor.countRequest(path, status);
      log.end(status, overflow ? "too long for the context" : (param ?? fault));
      setImmediate(tidyHeap);
    }
  }
}
