/**
 * The kinds of rule, each with the integers that follow it in `Grammar.code`. Rules name each other by number, and none
 * may reach itself without reading something.
 */
export enum Kind {
  /** One of several texts: their count, and the count + 1 offsets that bound them in `Grammar.texts`. They ascend. */
  Texts,
  /** One byte: the lowest and the highest. */
  Range,
  /** One token: its id. */
  Token,
  /** A count, and that many rules. */
  Sequence,
  Choice,
  /** A walk through an automaton whose edges are rules. See `Loop`. Counting as it goes makes a large limit free. */
  Loop,
  /** One or more members of an object or a set, each at most once. See `Members`. */
  Members,
  /** A JSON number without an exponent: an index into `Grammar.numbers`. */
  Number,
}

/** The offsets within a loop. The states follow, and then their edges, each as a rule and a target. */
export const Loop = { least: 1, most: 2, stateCount: 3, states: 4 } as const;
/** A walk starts in state 0. `shortest` and `longest` count the steps to a final state; the edges are offsets in `code`. */
export const LoopState = { shortest: 0, longest: 1, firstEdge: 2, endEdge: 3, size: 4 } as const;

/** The offsets within a list of members. `other` is a member that may come many times. */
export const Members = { least: 1, most: 2, separator: 3, other: 4, count: 5, list: 6 } as const;
/** Required members keep their order. The needs are offsets in `code` of the members that must come if this one does. */
export const Member = { rule: 0, isRequired: 1, firstNeed: 2, endNeed: 3, size: 4 } as const;

/** Stands for an infinite count. */
export const UNBOUNDED = 2 ** 30;
/** In `Grammar.rules`, a rule that no text completes. */
export const IMPOSSIBLE = -1;

/** The most bytes that the rules of one answer take. */
export const GRAMMAR_BYTES = 2 * 2 ** 20;
/** The most alternatives of a choice, and members of a list. The matcher follows them all at once. */
export const MOST_ALTERNATIVES = 4096;

/** The multiples of `step` from `low` to `high`. All three count units of 10^-decimals. */
export interface NumberRange {
  low: bigint;
  high: bigint;
  step: bigint;
  decimals: number;
}

/** A few flat arrays, which cost little to keep and to send to another thread. */
export interface Rules {
  /** Where each rule starts in `code`. */
  rules: Int32Array;
  code: Int32Array;
  texts: Uint8Array;
  numbers: NumberRange[];
  root: number;
}

/** What each token spells, in memory that threads share. A token that spells nothing is never text. */
export interface Spellings {
  bytes: Uint8Array;
  /** [tokens + 1] */
  starts: Uint32Array;
  longestBytes: number;
}

/** The answers that are allowed. An end token may follow wherever `root` is complete. */
export interface Grammar extends Rules {
  spellings: Spellings;
  /** Tokens that only a `Token` rule allows, although they spell something. */
  tags: number[];
}
