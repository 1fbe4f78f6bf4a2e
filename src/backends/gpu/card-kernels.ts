// The kernels that only a card has. They act on choices that the host has not seen, so that it need not wait for them.
import type { Arguments } from "../arguments.js";
import type { MatrixShape } from "../matrix.js";
import { packedBytes } from "../matrix.js";
import type { Region, Span } from "../memory.js";
import type { Operand } from "../operands.js";
import type { Tensor } from "../tensor.js";

/** The most choices of experts in one call of `multiplyChosen`. */
export const MAX_CHOICES = 256;
/** An entry of a card's directory: the low and high word of a region's `base`, the offset, and 1 if the expert is there. */
export const ENTRY_WORDS = 4;

export function writeEntry(entries: Uint32Array, expert: number, address: Span | undefined): void {
  const { region, offset } = address ?? { region: { base: 0 }, offset: 0 };
  entries.set([region.base % 2 ** 32, region.base / 2 ** 32, offset, Number(Boolean(address))], ENTRY_WORDS * expert);
}

/** Where one layer's experts lie on a card. */
export interface CardDirectory {
  /** [experts, ENTRY_WORDS] */
  readonly entries: Tensor;
  /** The regions that an entry may name, and the room that it has there. */
  readonly slabs: readonly Region[];
  readonly slotBytes: number;
}

/** A product with one matrix of each chosen expert. Consecutive choices share the rows of `input` equally. */
export interface ChosenProduct {
  readonly shape: MatrixShape;
  /** Of the matrix, within an expert. */
  readonly offset: number;
  readonly input: Operand;
  /** A row for each choice. It is left as it was where the card does not have the expert. */
  readonly out: Tensor;
}

/** A shortlist has the `depth` largest logits of each class of tokens. Token t is in class t modulo `classes`. */
export const SHORTLIST = { classes: 512, depth: 4 } as const;
export const SHORTLIST_TOKENS = SHORTLIST.classes * SHORTLIST.depth;

/** Declared as in `KERNELS`. */
export const CARD_KERNELS = {
  /** `experts` is one row of indices. A call has at most two products. */
  multiplyChosen(a: Arguments, directory: CardDirectory, experts: Tensor, products: readonly ChosenProduct[]): void {
    const { entries, slotBytes } = directory;
    a.tensor(entries, entries.rows, ENTRY_WORDS).tensor(experts, 1);
    a.require(experts.cols <= MAX_CHOICES && products.length <= 2, "a number is out of range");
    for (const { shape, offset, input, out } of products) {
      a.shape(shape).count(offset).operand(input, shape).tensor(out, experts.cols, shape.rows);
      a.require(experts.cols % input.values.rows === 0);
      a.require(offset % 64 === 0 && offset + packedBytes(shape) <= slotBytes, "a matrix lies outside its expert");
    }
  },

  /** A row of `out` has the logits, class by class from the largest, and then their tokens. NaN counts as the largest. */
  shortlist(a: Arguments, logits: Tensor, out: Tensor): void {
    a.tensor(logits)
      .tensor(out, logits.rows, 2 * SHORTLIST_TOKENS)
      .require(logits.cols >= SHORTLIST_TOKENS);
  },
};
