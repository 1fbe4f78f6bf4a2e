import type { MessagePort, Worker } from "node:worker_threads";
import { TierwiseError } from "../../errors.js";
import type { Caller } from "../scheduler/caller.js";

type Method = (input: never, caller: Caller<unknown>) => unknown;
type Methods<Service> = { [Name in keyof Service]: Method };
type InputOf<M extends Method> = Parameters<M>[0];
type EventOf<M extends Method> = Parameters<M>[1] extends Caller<infer Event> ? Event : never;

interface Request {
  id: number;
  method: string;
  input: unknown;
  cancelFlag: Int32Array;
}

type Reply =
  | { id: number; kind: "event" | "result"; value: unknown }
  // Cloning an error loses its class.
  | { id: number; kind: "failure"; error: unknown; expected: boolean }
  | { kind: "notice"; message: string };

/** Starts each call as it arrives. The service orders those that cannot overlap. */
export function serve<Service extends Methods<Service>>(
  port: MessagePort,
  createService: (notice: (message: string) => void) => Service,
): void {
  const send = (reply: Reply): void => port.postMessage(reply);
  const service = createService((message) => send({ kind: "notice", message }));
  const answer = async ({ id, method, input, cancelFlag }: Request): Promise<void> => {
    const caller: Caller<unknown> = {
      cancelled: () => Atomics.load(cancelFlag, 0) !== 0,
      emit: (value) => send({ id, kind: "event", value }),
    };
    try {
      send({ id, kind: "result", value: await service[method as keyof Service](input as never, caller) });
    } catch (error) {
      send({ id, kind: "failure", error, expected: error instanceof TierwiseError });
    }
  };
  port.on("message", answer);
}

interface CallOptions<Event> {
  /** Aborting rejects the call at once, and tells the method to stop. */
  signal?: AbortSignal;
  /** If it throws, the call is aborted with that error. */
  onEvent?(event: Event): void;
}

interface PendingCall {
  onEvent?(event: unknown): void;
  resolve(value: unknown): void;
  abort(reason: unknown): void;
}

/** Calls a worker's methods. The worker keeps the process alive only while it has a call to answer. */
export class RpcClient<Service extends Methods<Service>> {
  readonly #worker: Worker;
  readonly #onNotice?: (message: string) => void;
  /** Aborted calls stay here until the worker has stopped them. */
  readonly #pending = new Map<number, PendingCall>();
  #nextId = 0;
  #ended?: Error;
  #failure?: Error;

  constructor(worker: Worker, onNotice?: (message: string) => void) {
    this.#worker = worker;
    this.#onNotice = onNotice;
    worker.on("message", (reply: Reply) => this.#receive(reply));
    worker.on("error", (cause) => this.#died(cause.message, cause));
    worker.on("exit", (code) => this.#died(`it exited with code ${code}`));
    worker.unref();
  }

  /** Set once the worker has stopped without being told to. */
  get failure(): Error | undefined {
    return this.#failure;
  }

  call<Name extends keyof Service & string>(
    method: Name,
    input: InputOf<Service[Name]>,
    { signal, onEvent }: CallOptions<EventOf<Service[Name]>> = {},
  ): Promise<Awaited<ReturnType<Service[Name]>>> {
    const cancelFlag = new Int32Array(new SharedArrayBuffer(4));
    let onAbort = (): void => {};
    return new Promise<Awaited<ReturnType<Service[Name]>>>((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      signal?.throwIfAborted();
      const id = this.#nextId++;
      this.#worker.postMessage({ id, method, input, cancelFlag } satisfies Request);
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
      this.#worker.ref();
    }).finally(() => signal?.removeEventListener("abort", onAbort));
  }

  /** Aborts every call with `reason`, runs `lastCall`, refuses any later one, and ends the worker. */
  async end(reason: Error, lastCall: () => Promise<unknown>): Promise<void> {
    if (this.#ended) return;
    for (const call of this.#pending.values()) call.abort(reason);
    const finished = lastCall();
    this.#ended = reason;
    try {
      await finished;
    } finally {
      await this.#worker.terminate();
    }
  }

  #receive(reply: Reply): void {
    if (reply.kind === "notice") {
      this.#onNotice?.(reply.message);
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
    if (this.#pending.size === 0) this.#worker.unref();
    if (reply.kind !== "failure") call.resolve(reply.value);
    else call.abort(reply.expected ? new TierwiseError((reply.error as Error).message) : reply.error);
  }

  #died(why: string, cause?: Error): void {
    if (!this.#ended) {
      this.#failure = new TierwiseError(`The engine's thread has stopped: ${why}. Load the model again.`, { cause });
      this.#ended = this.#failure;
    }
    for (const call of this.#pending.values()) call.abort(this.#ended);
    this.#pending.clear();
  }
}
