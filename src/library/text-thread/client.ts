import type { TransferListItem } from "node:worker_threads";
import { type InputOf, type Methods, RpcClient, startWorker } from "../../engine/worker/rpc.js";
import { formatBytes, TierwiseError } from "../../errors.js";
import { errorCode } from "../../platform/file-errors.js";
import { type TextData, templateFailed } from "./preparer.js";

/** A request up to this size cannot fill the heap by itself, so the model's template did. */
const SMALL_INPUT_BYTES = 2 ** 14;

interface Job {
  inputBytes: number;
  signal?: AbortSignal;
  transfer?: TransferListItem[];
}

/**
 * The thread that runs a model's template, tokenizer and schemas, one request at a time. Its heap has a limit, which is
 * in the memory plan. A request that reaches it ends the thread, and the next request starts another.
 */
export class TextThread<Service extends Methods<Service>> {
  #worker: RpcClient<Service>;
  #lastJob: Promise<unknown> = Promise.resolve();
  #ended?: Error;

  constructor(
    private readonly entry: URL,
    private readonly data: TextData,
    private readonly heapBytes: number,
  ) {
    this.#worker = this.#start();
  }

  /** Aborting rejects at once. A job that has begun still runs to its end or its time limit. */
  call<Name extends keyof Service & string>(
    method: Name,
    input: InputOf<Service[Name]>,
    { inputBytes, signal, transfer }: Job,
  ): Promise<Awaited<ReturnType<Service[Name]>>> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      let waiting: typeof input | undefined = input;
      const onAbort = (): void => {
        // Its memory counts only until now.
        waiting = transfer = undefined;
        reject(signal?.reason);
      };
      signal?.addEventListener("abort", onAbort);
      const run = async (): Promise<void> => {
        if (this.#ended) throw this.#ended;
        if (waiting === undefined) return;
        if (this.#worker.failure) this.#worker = this.#start();
        resolve(await this.#worker.call(method, waiting, { transfer }));
      };
      this.#lastJob = this.#lastJob
        .then(run)
        .catch((error: unknown) => reject(this.#explain(error, inputBytes)))
        .finally(() => signal?.removeEventListener("abort", onAbort));
    });
  }

  close(reason: Error): Promise<void> {
    this.#ended ??= reason;
    return this.#worker.end(reason);
  }

  #start(): RpcClient<Service> {
    const worker = startWorker(this.entry, this.data, { maxOldGenerationSizeMb: Math.ceil(this.heapBytes / 2 ** 20) });
    return new RpcClient("The thread that prepares prompts", worker);
  }

  #explain(error: unknown, inputBytes: number): unknown {
    if (errorCode((error as Error).cause) !== "ERR_WORKER_OUT_OF_MEMORY") return error;
    const need = `more than ${formatBytes(this.heapBytes)} of memory`;
    if (inputBytes <= SMALL_INPUT_BYTES) return templateFailed(need);
    return new TierwiseError(`Preparing this prompt needs ${need}. Send fewer or shorter messages, tools or schemas.`, {
      code: "too_large",
    });
  }
}
