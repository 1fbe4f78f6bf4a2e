import { stat } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import type { Loaded, Planned } from "../engine/worker/service.js";
import type { Status } from "../engine/worker/status.js";
import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { stampOf } from "../formats/identity.js";
import { type AnswerPart, answer } from "../library/answer.js";
import type { ChatOptions } from "../library/answer-options.js";
import { embedderOf } from "../library/embed.js";
import { cardNames, type HostOptions, ModelHost } from "../library/host.js";
import type { Prepared } from "../library/text-thread/preparer.js";
import { sum } from "../numbers.js";
import type { EmbeddingsJob } from "./embed.js";
import { describeFault } from "./errors.js";
import type { PreparedRequest } from "./request.js";
import type { BodyJob, RequestService } from "./text-thread/service.js";

// A worker needs JavaScript. This path finds it from src/ as well as from dist/.
const TEXT_ENTRY = new URL("../../dist/server/text-thread/entry.js", import.meta.url);

const CHECK_MS = 500;
/** Files that would not load are tried again when they change, and otherwise after this long. */
const RELOAD_AGAIN_MS = 30_000;

export interface ModelFacts {
  name: string;
  backend: string;
  cards: string[];
  context: number;
  parallel: number;
  /** What the plan takes, on the host and on all cards. */
  ramBytes: number;
  vramBytes: number;
  readsPictures?: true;
}

export function factsOf(name: string, planned: Planned): ModelFacts {
  const { backend, plan, gpu } = planned;
  const memory = { ramBytes: plan.totalBytes, vramBytes: sum(gpu.cards.map(({ usedBytes }) => usedBytes)) };
  return {
    name,
    backend,
    cards: cardNames(planned),
    context: plan.context,
    parallel: plan.sequences,
    ...memory,
    ...(plan.visionBytes !== undefined && { readsPictures: true }),
  };
}

/** Why a loaded model cannot answer. docs/faults.md explains each. */
export type Trouble = "failed" | "stalled" | "changed" | "failing";

export type Body = Pick<BodyJob, "path" | "think"> & { body: Uint8Array<ArrayBuffer> };

/** A prepared request, with the way to answer its prompts on the load whose tokenizer made them. */
export interface Job {
  request: PreparedRequest;
  answer(prepared: Prepared, options: ChatOptions): AsyncIterable<AnswerPart>;
}

/** What the server needs of a model. */
export interface ServedModel {
  readonly facts: ModelFacts;
  readonly trouble: Trouble | undefined;
  /** These take the body's buffer away. */
  prepare(body: Body, signal: AbortSignal): Promise<Job>;
  prepareEmbeddings(body: Body, signal: AbortSignal): Promise<EmbeddingsJob>;
  /** Gives the JSON of the reply to one of the `QUERIES`. */
  query(body: Body, signal: AbortSignal): Promise<string>;
  /** Answered between passes, so it can take as long as a chunk of a prompt does. */
  status(): Promise<Status>;
  close(): Promise<void>;
}

const stampAt = (path: string): Promise<string> => stat(path, { bigint: true }).then(stampOf, () => "none");

/** A model that is checked twice a second, and loaded again once its files have changed and come to rest. */
export class SupervisedModel implements ServedModel {
  readonly #host: ModelHost<RequestService>;
  readonly #log: (line: string) => void;
  readonly #closing = new AbortController();
  /** A failure of the engine that no later check has shown to be over. */
  #fault?: unknown;

  private constructor(host: ModelHost<RequestService>, log: (line: string) => void) {
    this.#host = host;
    this.#log = log;
    // It ends only by the abort.
    this.#supervise().catch(() => {});
  }

  static async load(
    checkpoint: Checkpoint,
    options: Omit<HostOptions, "textEntry">,
    log: (line: string) => void,
  ): Promise<SupervisedModel> {
    return new SupervisedModel(await ModelHost.load(checkpoint, { ...options, textEntry: TEXT_ENTRY }), log);
  }

  get loaded(): Loaded {
    return this.#host.current.loaded;
  }

  get facts(): ModelFacts {
    return factsOf(this.#host.name, this.loaded);
  }

  get trouble(): Trouble | undefined {
    const { engine } = this.#host.current;
    if (engine.failure) return "failed";
    if (engine.seemsStalled) return "stalled";
    if (engine.change) return "changed";
    return this.#fault === undefined ? undefined : "failing";
  }

  async prepare(body: Body, signal: AbortSignal): Promise<Job> {
    const instance = this.#host.current;
    const request = await instance.text.call("prepare", ...this.#jobOf(body, signal));
    return { request, answer: (prepared, options) => this.#watch(answer(instance, prepared, options)) };
  }

  query(body: Body, signal: AbortSignal): Promise<string> {
    return this.#host.current.text.call("query", ...this.#jobOf(body, signal));
  }

  async prepareEmbeddings(body: Body, signal: AbortSignal): Promise<EmbeddingsJob> {
    const instance = this.#host.current;
    const { finalToken, lengthFor, embed } = embedderOf(instance);
    const [job, options] = this.#jobOf(body, signal);
    const request = await instance.text.call("prepareEmbeddings", { ...job, finalToken }, options);
    return { request, lengthFor, embed: (...input) => embed(...input).catch((error) => this.#fail(error)) };
  }

  status(): Promise<Status> {
    return this.#host.current.engine.call("status", undefined);
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#host.close();
  }

  #jobOf(
    given: Body,
    signal: AbortSignal,
  ): [BodyJob, { inputBytes: number; signal: AbortSignal; transfer: ArrayBuffer[] }] {
    const inputBytes = given.body.length;
    const bounds = { model: this.#host.current.loaded, inputBytes };
    return [
      { ...given, modelName: this.#host.name, bounds },
      { inputBytes, signal, transfer: [given.body.buffer] },
    ];
  }

  async *#watch(parts: AsyncIterable<AnswerPart>): AsyncGenerator<AnswerPart> {
    try {
      yield* parts;
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): never {
    if (error instanceof TierwiseError && (error.code === "file_error" || error.code === "engine_failed"))
      this.#fault = error;
    throw error;
  }

  async #supervise(): Promise<never> {
    for (;;) {
      await this.#pause();
      await (this.#host.current.engine.change ? this.#reload() : this.#check());
    }
  }

  #pause(): Promise<void> {
    return setTimeout(CHECK_MS, undefined, { signal: this.#closing.signal, ref: false });
  }

  async #check(): Promise<void> {
    const fault = this.#fault;
    try {
      await this.#host.current.engine.call("probe", undefined);
      if (this.#fault !== fault) return;
      if (fault !== undefined) this.#log("The engine works again.");
      this.#fault = undefined;
    } catch (error) {
      if (this.#fault === undefined && !this.#closing.signal.aborted) this.#log(describeFault(error));
      this.#fault = error;
    }
  }

  async #reload(): Promise<void> {
    const { files } = this.#host.current;
    let [last, tried, triedMs] = ["", "", 0];
    for (;;) {
      const stamps = (await Promise.all(files.map(stampAt))).join();
      if (stamps === last && (stamps !== tried || performance.now() - triedMs > RELOAD_AGAIN_MS)) {
        try {
          await this.#host.ready();
          this.#fault = undefined;
          return;
        } catch (error) {
          if (stamps !== tried && !this.#closing.signal.aborted)
            this.#log(`The changed model cannot be loaded. ${describeFault(error)}`);
          [tried, triedMs] = [stamps, performance.now()];
        }
      }
      last = stamps;
      await this.#pause();
    }
  }
}
