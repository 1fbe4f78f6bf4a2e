import type { Offer } from "../../policy/draft-length.js";

/**
 * Guesses the next tokens of one answer. It reads the answer's own list of tokens, which drafts never enter, and learns
 * from that list how good its guesses were, whether or not they were verified.
 */
export interface Drafter {
  /** Whether it learns only from what it has drafted. */
  readonly needsTrials?: boolean;
  /** What it could propose after the tokens so far. It is called before each `draft`, and costs next to nothing. */
  offer(most: number): Offer;
  /** At most `count` tokens. */
  draft(count: number): Promise<number[]>;
}
