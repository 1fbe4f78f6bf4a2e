/** The thread that asked for some work, as that work sees it. */
export interface Caller<Event> {
  /**
   * Reads shared memory, so it is true as soon as the caller aborts, even in the middle of a pass. Asking is
   * also a sign of progress, without which the caller takes the work to be stuck.
   */
  cancelled(): boolean;
  emit(event: Event): void;
}

/** How far a long step has come, in bytes or tokens. */
export interface Progress {
  done: number;
  total: number;
}

/** Unwinds work whose caller has gone. Nobody is left to see it. */
export class Cancelled extends Error {}
