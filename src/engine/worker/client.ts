import { Worker } from "node:worker_threads";
import { TierwiseError } from "../../errors.js";
import { installExitGate } from "../../platform/exit-gate.js";
import { RpcClient } from "./rpc.js";
import type { EngineService } from "./service.js";

// A worker needs JavaScript. This path finds it from src/ as well as from dist/.
const WORKER_URL = new URL("../../../dist/engine/worker/entry.js", import.meta.url);

/** The calling thread's handle on the worker that holds a model. */
export class Engine extends RpcClient<EngineService> {
  #closed?: Promise<void>;

  constructor(onNotice?: (message: string) => void) {
    installExitGate();
    const worker = new Worker(WORKER_URL, {
      // The parent's flags, such as --input-type, can stop a worker from starting.
      execArgv: [],
      // V8 would let short-lived garbage take 48 MB of the budget.
      resourceLimits: { maxYoungGenerationSizeMb: 6 },
    });
    super(worker, onNotice);
  }

  /** Stops any work, saves heat and frees the model. */
  close(): Promise<void> {
    const reason = new TierwiseError("The model has been closed. Load it again to use it.");
    this.#closed ??= this.end(reason, () => this.call("close", undefined));
    return this.#closed;
  }
}
