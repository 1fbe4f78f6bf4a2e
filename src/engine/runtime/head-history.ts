import type { Allocator } from "../../backends/memory.js";
import type { SequenceState } from "../../pass/state.js";
import { HEAD_CHUNK } from "../planning/prediction-head.js";

/** Rows that wait to be fed to the head. */
export interface HeadRows {
  readonly tokens: Int32Array;
  readonly hidden: Float32Array /* [tokens, width] */;
  /** Of the first, in the head's own KV cache. */
  readonly position: number;
}

/**
 * What a prediction head has of one sequence. Each row pairs the model's hidden state with the token that followed it.
 * Rows are fed only when a draft needs them or a chunk is full. Parts of the text may be missing, such as a prefix that
 * came from the disk. That can only make drafts worse, so this is in no saved state.
 */
export class HeadHistory {
  /** By row: its token, and that token's position in the sequence. */
  readonly #tokens: Int32Array;
  readonly #positions: Int32Array;
  /** Of the rows that wait, and after them of the one whose token is not yet known. */
  readonly #hidden: Float32Array;
  #rows = 0;
  #fedRows = 0;
  #awaitedPosition?: number;

  /** `loads` is the sequence's count of them, which this is good for. */
  constructor(
    readonly state: SequenceState,
    readonly loads: number,
    private readonly width: number,
    context: number,
    allocator: Allocator,
  ) {
    state.allocate(allocator);
    this.#tokens = new Int32Array(context);
    this.#positions = new Int32Array(context);
    this.#hidden = new Float32Array(HEAD_CHUNK * width);
  }

  get waitingRows(): number {
    return this.#rows - this.#fedRows;
  }

  /** Hears that the text has this token at this position, and forgets whatever it had from there on that differs. */
  addToken(position: number, token: number): void {
    const isStale = (row: number): boolean =>
      this.#positions[row] > position || (this.#positions[row] === position && this.#tokens[row] !== token);
    while (this.#rows > 0 && isStale(this.#rows - 1)) this.#rows--;
    this.#fedRows = Math.min(this.#fedRows, this.#rows);
    if (this.#awaitedPosition === position) {
      this.#tokens[this.#rows] = token;
      this.#positions[this.#rows++] = position;
    }
    this.#awaitedPosition = undefined;
  }

  /** The model's state after the token at `position`. Fewer than a chunk of rows may be waiting. */
  addHidden(position: number, hidden: Float32Array): void {
    this.#hidden.set(hidden, this.waitingRows * this.width);
    this.#awaitedPosition = position + 1;
  }

  /** Gives the rows that wait, which are then taken to be fed. It comes between `addToken` and `addHidden`. */
  take(): HeadRows {
    const position = this.#fedRows;
    const hidden = this.#hidden.subarray(0, this.waitingRows * this.width);
    this.#fedRows = this.#rows;
    return { tokens: this.#tokens.subarray(position, this.#rows), hidden, position };
  }
}

/** The rows before the last, and the last. */
export function splitOffLast({ tokens, hidden, position }: HeadRows): [HeadRows, HeadRows] {
  const last = tokens.length - 1;
  const at = (last * hidden.length) / tokens.length;
  return [
    { tokens: tokens.subarray(0, last), hidden: hidden.subarray(0, at), position },
    { tokens: tokens.subarray(last), hidden: hidden.subarray(at), position: position + last },
  ];
}
