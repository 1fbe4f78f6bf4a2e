import { withCode } from "../../errors.js";
import { collectGarbage } from "../../platform/garbage.js";
import { faultError } from "../errors.js";
import type { ServedModel, Trouble } from "../model.js";
import type { OfferedModel } from "./offer.js";

/** A request's use of a loaded model, which stays loaded until `release`. */
export interface Lease {
  readonly model: ServedModel;
  release(): void;
}

interface Waiter {
  readonly offer: OfferedModel;
  grant(lease: Lease): void;
  refuse(reason: unknown): void;
}

/**
 * Keeps one model loaded at a time. Requests are taken in the order of their arrival, so a busy model cannot keep
 * another out. Once a model is loaded, all who wait for it go together, so that a load serves as many as it can.
 */
export class ModelSwapper {
  /** Runs after each load, before any request gets the model. */
  onLoad?: (model: ServedModel) => Promise<unknown>;
  readonly #waiting = new Set<Waiter>();
  readonly #closing = new AbortController();
  #loaded?: { offer: OfferedModel; model: ServedModel };
  #leases = 0;
  #swapping?: Promise<void>;
  /** A model would not close. It may still hold its memory, so no other can be loaded. */
  #hasFailed = false;

  constructor(offer: OfferedModel, model: ServedModel) {
    this.#loaded = { offer, model };
  }

  /** Nothing is loaded during a swap, or after a load that failed. */
  get loaded(): { readonly offer: OfferedModel; readonly model: ServedModel } | undefined {
    return this.#loaded;
  }

  get trouble(): Trouble | undefined {
    return this.#hasFailed ? "failed" : this.#loaded?.model.trouble;
  }

  /** Waits until the model is loaded. Aborting gives up the wait. */
  acquire(offer: OfferedModel, signal: AbortSignal): Promise<Lease> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const waiter: Waiter = { offer, grant: resolve, refuse: reject };
      signal.addEventListener("abort", (): void => {
        if (!this.#waiting.delete(waiter)) return;
        reject(signal.reason);
        this.#advance();
      });
      this.#waiting.add(waiter);
      this.#advance();
    });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#swapping;
    await this.#loaded?.model.close();
  }

  #advance(): void {
    for (const waiter of this.#waiting) {
      if (this.#swapping) return;
      if (waiter.offer === this.#loaded?.offer) this.#grant(waiter, this.#loaded.model);
      else if (this.#hasFailed) this.#refuse(waiter.offer, faultError("engine_failed"));
      // A thread that hangs in a read cannot be ended.
      else if (this.trouble === "stalled") this.#refuse(waiter.offer, faultError("engine_stalled"));
      else if (this.#leases > 0) return;
      else this.#swapping = this.#swapIn(waiter.offer);
    }
  }

  #grant(waiter: Waiter, model: ServedModel): void {
    this.#waiting.delete(waiter);
    this.#leases++;
    const release = (): void => {
      this.#leases--;
      this.#advance();
    };
    waiter.grant({ model, release });
  }

  #refuse(offer: OfferedModel, reason: unknown): void {
    for (const waiter of this.#waiting) {
      if (waiter.offer === offer && this.#waiting.delete(waiter)) waiter.refuse(reason);
    }
  }

  async #swapIn(offer: OfferedModel): Promise<void> {
    try {
      await this.#unload();
      // The last model's vocabulary is freed only by a collection, and the budget has no room for two.
      await collectGarbage();
      const model = await offer.load(this.#closing.signal);
      offer.facts = model.facts;
      await this.onLoad?.(model);
      this.#loaded = { offer, model };
      for (const waiter of this.#waiting) if (waiter.offer === offer) this.#grant(waiter, model);
    } catch (error) {
      this.#refuse(offer, withCode(error, "load_failed"));
    }
    this.#swapping = undefined;
    this.#advance();
  }

  async #unload(): Promise<void> {
    const model = this.#loaded?.model;
    this.#loaded = undefined;
    try {
      await model?.close();
    } catch (error) {
      this.#hasFailed = true;
      throw error;
    }
  }
}
