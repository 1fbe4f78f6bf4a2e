/** A state of a loop. `shortest` and `longest` count the steps from here to a final state. */
export interface LoopState {
  final: boolean;
  edges: (readonly [rule: number, target: number])[];
  shortest: number;
  longest: number;
}

/** A walk from state 0 to a final state, of `least` to `most` steps. Counting as it goes makes a large limit free. */
export interface Loop {
  kind: "loop";
  states: LoopState[];
  least: number;
  most: number;
}

/** Rules name each other by index. None may reach itself without reading something, and each can be completed. */
export type Rule =
  /** One character stands for each byte. */
  | { kind: "bytes"; bytes: string }
  | { kind: "range"; low: number; high: number }
  | { kind: "token"; id: number }
  | { kind: "sequence" | "choice"; items: number[] }
  | Loop;

/** What each token spells, in memory that threads share. A token that spells nothing is never text. */
export interface Spellings {
  bytes: Uint8Array;
  /** [tokens + 1] */
  starts: Uint32Array;
  longestBytes: number;
}

/** The answers that are allowed. An end token may follow wherever `root` is complete. */
export interface Grammar {
  rules: Rule[];
  root: number;
  spellings: Spellings;
  /** Tokens that only a `token` rule allows, although they spell something. */
  tags: number[];
}
