const TICK_MS = 1000;

/** In ticks without progress. Ticks are counted, not timed, so a laptop's sleep or a suspended process adds none. */
export const STALL_SECONDS = { suspected: 10, certain: 30, whileComputing: 600 };

/**
 * One layer of a long prompt can take minutes. Threads that use this share of a core are taken to be computing one. It
 * is small because a crowded machine may give them little more, while threads that hang use next to none.
 */
const COMPUTING_SHARE = 0.005;

/** The processor time of every thread but this one, or a little less. */
function othersMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000 - performance.eventLoopUtilization().active;
}

/** Tells a worker that is stuck, as in a read that never returns, from one that is slow. */
export class Watchdog {
  /** The worker adds to it with `heartbeat`. */
  readonly beats = new Int32Array(new SharedArrayBuffer(4));
  #timer?: NodeJS.Timeout;
  #seenBeats = 0;
  #seenMs = 0;
  #silentTicks = 0;
  #idleTicks = 0;

  /** `onStall` is called at each tick while the stall is certain. */
  constructor(private readonly onStall: () => void) {}

  get state(): "fine" | "suspected" | "stalled" {
    if (this.#idleTicks >= STALL_SECONDS.certain || this.#silentTicks >= STALL_SECONDS.whileComputing) return "stalled";
    return this.#idleTicks >= STALL_SECONDS.suspected ? "suspected" : "fine";
  }

  /** Watches only while the worker has work, so an idle model wakes no thread. */
  watch(hasWork: boolean): void {
    if (hasWork === (this.#timer !== undefined)) return;
    clearInterval(this.#timer);
    this.#timer = hasWork ? setInterval(() => this.#tick(), TICK_MS).unref() : undefined;
    this.#silentTicks = this.#idleTicks = 0;
  }

  #tick(): void {
    const [beats, ms] = [Atomics.load(this.beats, 0), othersMs()];
    const isSilent = beats === this.#seenBeats;
    // Until its first beat, the worker is loading its own code.
    const isIdle = isSilent && beats !== 0 && ms - this.#seenMs < TICK_MS * COMPUTING_SHARE;
    this.#silentTicks = isSilent ? this.#silentTicks + 1 : 0;
    // Other threads work now and then, so a busy second only pauses the count.
    this.#idleTicks = isSilent ? this.#idleTicks + Number(isIdle) : 0;
    [this.#seenBeats, this.#seenMs] = [beats, ms];
    if (this.state === "stalled") this.onStall();
  }
}
