import { TierwiseError } from "../../errors.js";
import { installExitGate } from "../../platform/exit-gate.js";
import { RpcClient, startWorker } from "./rpc.js";
import type { EngineService } from "./service.js";
import { STALL_SECONDS, Watchdog } from "./watchdog.js";

// A worker needs JavaScript. This path finds it from src/ as well as from dist/.
const WORKER_URL = new URL("../../../dist/engine/worker/entry.js", import.meta.url);

const stalled = (): TierwiseError =>
  new TierwiseError(
    `The engine has made no progress for ${STALL_SECONDS.certain} seconds or more. A read of the model's files may be hanging: check their disk or network share.`,
    { code: "engine_stalled" },
  );

export const modelClosed = (): TierwiseError =>
  new TierwiseError("The model has been closed. Load it again to use it.", { code: "closed" });

/** The calling thread's handle on the worker that holds a model. */
export class Engine extends RpcClient<EngineService> {
  /** Set once a call has found that the model's files are no longer those that were loaded. */
  change?: TierwiseError;
  readonly #watchdog: Watchdog;
  #closed?: Promise<void>;

  constructor(onNotice?: (message: string) => void, url: URL = WORKER_URL) {
    installExitGate();
    const watchdog = new Watchdog(() => this.abandonCalls(stalled()));
    super("The engine's thread", startWorker(url, { tierwiseHeartbeat: watchdog.beats }), {
      onNotice,
      onBusy: (isBusy) => watchdog.watch(isBusy),
      onFailure: (error) => {
        if (error instanceof TierwiseError && error.code === "model_changed") this.change = error;
      },
      refusal: () => (watchdog.state === "stalled" ? stalled() : undefined),
    });
    this.#watchdog = watchdog;
  }

  /** Whether the worker has work and seems not to get anywhere. Its calls fail only after a longer time. */
  get seemsStalled(): boolean {
    return this.#watchdog.state !== "fine";
  }

  /** Stops any work, with `reason` as its error, saves heat and frees the model. */
  close(reason: Error = modelClosed()): Promise<void> {
    this.#closed ??= this.end(reason, () => this.call("close", undefined));
    return this.#closed;
  }
}
