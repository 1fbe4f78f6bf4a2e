import type { Offer } from "../../policy/draft-length.js";

/**
 * Guesses the next tokens of one answer. It reads the answer's own list of tokens, which drafts never enter, and learns
 * from that list how good its guesses were, whether or not they were verified.
 */
export interface Drafter {
  /** For one that learns only from what it drafts: when it should draft although it is not in use. */
  readonly trials?: "now" | "sometimes";
  /** What it could propose after the tokens so far. It is called before each `draft`, and costs next to nothing. */
  offer(most: number): Offer;
  /** At most `count` tokens. */
  draft(count: number): Promise<number[]>;
}
