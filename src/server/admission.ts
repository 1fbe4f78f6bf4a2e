import { formatBytes } from "../errors.js";
import { HttpError } from "./errors.js";

/** An upload that has taken longer than this gives way to any request that needs its room. */
const SLOW_UPLOAD_MS = 1000;

/** A body that is still arriving. */
export interface Upload {
  /** Its declared size, or 0. */
  readonly expectedBytes: number;
  /** Ends it with this refusal. */
  drop(refusal: HttpError): void;
}

/** One request's share of the server, until `leave`. */
export interface QueueEntry {
  /** Sets the memory that it holds. While that is for an `upload`, other requests may take it away. */
  hold(bytes: number, upload?: Upload): void;
  /** Counts it among the requests that are running or waiting, of which there may be `most`. */
  queue(most: number): void;
  leave(): void;
}

interface Holding {
  readonly sinceMs: number;
  bytes: number;
  upload?: Upload;
}

const noRoom = (): HttpError =>
  new HttpError(429, "Other large requests take up the room for bodies. Try again shortly.");

/** Bounds the requests that wait for the model, and the memory that they take. */
export class Admission {
  /** Requests that are running or waiting. */
  answers = 0;
  /** In the order of their arrival. */
  readonly #holdings = new Set<Holding>();
  #heldBytes = 0;
  #onEmpty?: () => void;

  constructor(private readonly maxHeldBytes: number) {}

  enter(): QueueEntry {
    const holding: Holding = { sinceMs: performance.now(), bytes: 0 };
    let isQueued = false;
    this.#holdings.add(holding);
    return {
      hold: (bytes: number, upload?: Upload): void => {
        this.#makeRoom(holding, bytes, Math.max(bytes, upload?.expectedBytes ?? 0));
        this.#set(holding, bytes, upload);
      },
      queue: (most: number): void => {
        if (this.answers >= most) {
          throw new HttpError(429, `The queue is full, with ${this.answers} requests under way. Try again shortly.`);
        }
        this.answers++;
        isQueued = true;
      },
      leave: (): void => {
        this.#set(holding, 0);
        if (isQueued) this.answers--;
        this.#holdings.delete(holding);
        if (this.#holdings.size === 0) this.#onEmpty?.();
      },
    };
  }

  /** Waits until every request has left. */
  async drain(): Promise<void> {
    if (this.#holdings.size > 0) await new Promise<void>((resolve) => (this.#onEmpty = resolve));
  }

  #set(holding: Holding, bytes: number, upload?: Upload): void {
    this.#heldBytes += bytes - holding.bytes;
    Object.assign(holding, { bytes, upload });
  }

  /** Drops uploads that are slow, or much larger than this request, so that stalled ones lock nobody out. */
  #makeRoom(needy: Holding, bytes: number, finalBytes: number): void {
    if (bytes > this.maxHeldBytes) {
      const limit = formatBytes(this.maxHeldBytes);
      throw new HttpError(
        413,
        `The request takes more than ${limit} once it is read. Send less, or start with a larger --max-body.`,
      );
    }
    const fits = (): boolean => this.#heldBytes - needy.bytes + bytes <= this.maxHeldBytes;
    for (const other of this.#holdings) {
      if (fits()) return;
      const { upload } = other;
      const isSlow = performance.now() - other.sinceMs > SLOW_UPLOAD_MS;
      if (!upload || other === needy || !(isSlow || other.bytes > 2 * finalBytes)) continue;
      this.#set(other, 0);
      upload.drop(noRoom());
    }
    if (!fits()) throw noRoom();
  }
}
