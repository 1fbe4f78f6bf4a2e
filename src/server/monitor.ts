import type { Status } from "../engine/worker/status.js";
import type { Usage } from "../library/answer.js";
import { ActivityBoard } from "./activity.js";
import { settledOrLate } from "./waiting.js";

/** The engine answers only between passes, and a pass over a long prompt can take minutes. */
const STATUS_WAIT_MS = 500;

export const FIRST_TOKEN_BUCKETS_SECONDS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600];

export interface StatusSample {
  status: Status;
  /** When the engine gave it, since the process began. */
  seconds: number;
}

/** What the server has done, and the engine's latest status. */
export class Monitor {
  /** By path, and then by status. */
  readonly requests = new Map<string, Map<number, number>>();
  /** Each bucket counts the answers up to its bound. */
  readonly firstToken = { buckets: FIRST_TOKEN_BUCKETS_SECONDS.map(() => 0), count: 0, seconds: 0 };
  readonly activity = new ActivityBoard();
  lastUsage?: Usage;
  #lastFault?: { code: string; atMs: number };
  #sample?: StatusSample;
  #asking?: Promise<void>;

  /** The latest fault of the server's own that failed a request. */
  get lastFault(): { code: string; secondsAgo: number } | undefined {
    const fault = this.#lastFault;
    return fault && { code: fault.code, secondsAgo: Math.round((performance.now() - fault.atMs) / 1000) };
  }

  noteFault(code: string): void {
    this.#lastFault = { code, atMs: performance.now() };
  }

  countRequest(path: string, status: number): void {
    const counts = this.requests.get(path) ?? new Map<number, number>();
    this.requests.set(path, counts.set(status, (counts.get(status) ?? 0) + 1));
  }

  countAnswer(usage: Usage): void {
    const { firstToken } = this;
    this.lastUsage = usage;
    firstToken.count++;
    firstToken.seconds += usage.promptSeconds;
    for (const [index, bound] of FIRST_TOKEN_BUCKETS_SECONDS.entries()) {
      if (usage.promptSeconds <= bound) firstToken.buckets[index]++;
    }
  }

  /** A fresh sample if the engine gives one soon, and otherwise its last. */
  async read(ask: () => Promise<Status>): Promise<StatusSample | undefined> {
    this.#asking ??= ask()
      .then((status) => {
        this.#sample = { status, seconds: performance.now() / 1000 };
      })
      // A dead engine shows in the health, and its last figures stay readable.
      .catch(() => {})
      .finally(() => (this.#asking = undefined));
    await settledOrLate(this.#asking, STATUS_WAIT_MS);
    return this.#sample;
  }
}
