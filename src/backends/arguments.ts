import type { Matrix, MatrixShape } from "./matrix.js";
import type { Gate, KvCache, Operand } from "./operands.js";
import type { Tensor } from "./tensor.js";

/**
 * Hears a kernel's arguments one by one, with the shapes that they must have. The native backend writes them down as
 * numbers, which its jobs read and check in the same order. A card's link checks them before the card sees them.
 */
export interface Arguments {
  tensor(x: Tensor, rows?: number, cols?: number): this;
  optionalTensor(x: Tensor | undefined, rows?: number, cols?: number): this;
  /** A whole number from 0, below 2^31. */
  count(value: number): this;
  real(value: number): this;
  gate(gate: Gate): this;
  /** A cache, and the position of the first of these many tokens. */
  cache(cache: KvCache, position: number, tokens: number): this;
  /** A matrix without its address. */
  shape(shape: MatrixShape): this;
  matrix(matrix: Matrix): this;
  /** The input of a product with a matrix of this shape. */
  operand(input: Operand, shape: MatrixShape): this;
  /** An operand with codebooks, whose lookup tables are to be filled. */
  tables(input: Operand): this;
  require(holds: boolean, otherwise?: string): this;
}
