import { type MessagePort, type ResourceLimits, type TransferListItem, Worker } from "node:worker_threads";
import { TierwiseError } from "../../errors.js";
import { errorCode, TOO_MANY_FILES } from "../../platform/file-errors.js";
import { heartbeat } from "../../platform/heartbeat.js";
import type { Caller } from "../scheduler/caller.js";

type Method = (input: never, caller: Caller<unknown>) => unknown;
export type Methods<Service> = { [Name in keyof Service]: Method };
export type InputOf<M extends Method> = Parameters<M>[0];
type EventOf<M extends Method> = Parameters<M>[1] extends Caller<infer Event> ? Event : never;

interface Request {
  id: number;
  method: string;
  input: unknown;
  cancelFlag: Int32Array;
}

type Reply =
  | { id: number; kind: "event" | "result"; value: unknown }
  // Cloning an error loses its class and its own fields. A TierwiseError gets them back.
  | { id: number; kind: "failure"; error: unknown; fields?: object }
  | { kind: "notice"; message: string };

export function startWorker(url: URL, workerData: unknown, limits: ResourceLimits = {}): Worker {
  return new Worker(url, {
    workerData,
    // The parent's flags, such as --input-type, can stop a worker from starting.
    execArgv: [],
    // V8 would let short-lived garbage take 48 MB of the budget.
    resourceLimits: { maxYoungGenerationSizeMb: 6, ...limits },
  });
}

/** Starts each call as it arrives. The service orders those that cannot overlap. */
export function serve<Service extends Methods<Service>>(
  port: MessagePort,
  createService: (notice: (message: string) => void) => Service,
): void {
  const send = (reply: Reply): void => port.postMessage(reply);
  const service = createService((message) => send({ kind: "notice", message }));
  const answer = async ({ id, method, input, cancelFlag }: Request): Promise<void> => {
    const caller: Caller<unknown> = {
      cancelled(): boolean {
        heartbeat();
        return Atomics.load(cancelFlag, 0) !== 0;
      },
      emit: (value) => send({ id, kind: "event", value }),
    };
    try {
      send({ id, kind: "result", value: await service[method as keyof Service](input as never, caller) });
    } catch (error) {
      send({ id, kind: "failure", error, fields: error instanceof TierwiseError ? { ...error } : undefined });
    }
  };
  port.on("message", answer);
}

interface CallOptions<Event> {
  /** Aborting rejects the call at once, and tells the method to stop. */
  signal?: AbortSignal;
  /** If it throws, the call is aborted with that error. */
  onEvent?(event: Event): void;
  /** Buffers of the input that move to the worker, in place of being copied. */
  transfer?: TransferListItem[];
}

interface Listeners {
  onNotice?(message: string): void;
  /** Hears whether the worker has a call to answer. */
  onBusy?(isBusy: boolean): void;
  /** Hears of each error that a method throws. */
  onFailure?(error: unknown): void;
  /** Why no call should be made now, if so. */
  refusal?(): Error | undefined;
}

interface PendingCall {
  onEvent?(event: unknown): void;
  resolve(value: unknown): void;
  abort(reason: unknown): void;
}

/** Calls a worker's methods. The worker keeps the process alive only while it has a call to answer. */
export class RpcClient<Service extends Methods<Service>> {
  readonly #worker: Worker;
  readonly #listeners: Listeners;
  /** Aborted calls stay here until the worker has stopped them. */
  readonly #pending = new Map<number, PendingCall>();
  #nextId = 0;
  #ended?: Error;
  #failure?: Error;

  /** `name` starts the sentence that reports the worker's death. */
  constructor(
    private readonly name: string,
    worker: Worker,
    listeners: Listeners = {},
  ) {
    this.#worker = worker;
    this.#listeners = listeners;
    worker.on("message", (reply: Reply) => this.#receive(reply));
    worker.on("error", (cause) => this.#died(cause.message, cause));
    worker.on("exit", (code) => this.#died(`it exited with code ${code}`));
    worker.unref();
  }

  /** Set once the worker has stopped without being told to. */
  get failure(): Error | undefined {
    return this.#failure;
  }

  get isIdle(): boolean {
    return this.#pending.size === 0;
  }

  call<Name extends keyof Service & string>(
    method: Name,
    input: InputOf<Service[Name]>,
    { signal, onEvent, transfer }: CallOptions<EventOf<Service[Name]>> = {},
  ): Promise<Awaited<ReturnType<Service[Name]>>> {
    const cancelFlag = new Int32Array(new SharedArrayBuffer(4));
    let onAbort = (): void => {};
    return new Promise<Awaited<ReturnType<Service[Name]>>>((resolve, reject) => {
      const refusal = this.#ended ?? this.#listeners.refusal?.();
      if (refusal) throw refusal;
      signal?.throwIfAborted();
      const id = this.#nextId++;
      this.#worker.postMessage({ id, method, input, cancelFlag } satisfies Request, transfer);
      const call: PendingCall = {
        onEvent,
        resolve,
        abort(reason: unknown): void {
          Atomics.store(cancelFlag, 0, 1);
          call.onEvent = undefined;
          reject(reason);
        },
      };
      onAbort = (): void => call.abort(signal?.reason);
      signal?.addEventListener("abort", onAbort);
      this.#pending.set(id, call);
      this.#setBusy(true);
    }).finally(() => signal?.removeEventListener("abort", onAbort));
  }

  /** Aborts every call with `reason`, runs `lastCall`, refuses any later one, and ends the worker. */
  async end(reason: Error, lastCall?: () => Promise<unknown>): Promise<void> {
    if (this.#ended) return;
    for (const call of this.#pending.values()) call.abort(reason);
    const finished = lastCall?.();
    this.#ended = reason;
    try {
      await finished;
    } catch (error) {
      // A worker that is stuck in a system call cannot be ended, so this does not wait for it.
      void this.#worker.terminate();
      throw error;
    }
    await this.#worker.terminate();
  }

  /** Fails the calls of a worker that is stuck. It may still recover. */
  protected abandonCalls(reason: Error): void {
    for (const call of this.#pending.values()) call.abort(reason);
    this.#worker.unref();
  }

  #setBusy(isBusy: boolean): void {
    if (isBusy) this.#worker.ref();
    else this.#worker.unref();
    this.#listeners.onBusy?.(isBusy);
  }

  #receive(reply: Reply): void {
    if (reply.kind === "notice") {
      this.#listeners.onNotice?.(reply.message);
      return;
    }
    const call = this.#pending.get(reply.id);
    if (!call) return;
    if (reply.kind === "event") {
      try {
        call.onEvent?.(reply.value);
      } catch (error) {
        call.abort(error);
      }
      return;
    }
    this.#pending.delete(reply.id);
    if (this.#pending.size === 0) this.#setBusy(false);
    if (reply.kind !== "failure") {
      call.resolve(reply.value);
      return;
    }
    const error = reply.fields ? rebuild(reply.error as Error, reply.fields) : reply.error;
    this.#listeners.onFailure?.(error);
    call.abort(error);
  }

  #died(why: string, cause?: Error): void {
    if (!this.#ended) {
      const reason = errorCode(cause) === "EMFILE" ? TOO_MANY_FILES : `${why}. Load the model again.`;
      this.#failure = new TierwiseError(`${this.name} has stopped: ${reason}`, { cause, code: "engine_failed" });
      this.#ended = this.#failure;
    }
    for (const call of this.#pending.values()) call.abort(this.#ended);
    this.#pending.clear();
    this.#setBusy(false);
  }
}

const rebuild = ({ message, cause }: Error, fields: object): TierwiseError =>
  Object.assign(new TierwiseError(message, cause === undefined ? undefined : { cause }), fields);
