// What the kernels of a Mixture-of-Experts layer take.
import { sum } from "../numbers.js";
import type { Codebooks } from "./codebooks.js";
import { type Matrix, type MatrixShape, packedBytes, placeMatrix } from "./matrix.js";
import { advance, roundUp, type Span } from "./memory.js";
import type { Gate, Operand } from "./operands.js";
import type { Tensor } from "./tensor.js";

/** The most experts that a layer may have. */
export const MAX_EXPERTS = 65536;

/** Functions from logits to scores, as native/jobs/route.c numbers them. The last is sqrt(softplus(logit)). */
export const SCORINGS = ["softmax", "sigmoid", "sqrtsoftplus"] as const;
export type Scoring = (typeof SCORINGS)[number];

/** How a router turns its logits into a top-k choice of experts. */
export interface Routing {
  /** From logits to scores. The default is a softmax. */
  readonly scoring?: Scoring;
  /** [1, experts]: added to the scores for choosing, but not for weighing. */
  readonly bias?: Tensor;
  /**
   * The experts form `count` equal groups, and a token chooses within its best `kept`. A group counts as its best
   * expert under a softmax, and as the sum of its two best otherwise.
   */
  readonly groups?: { readonly count: number; readonly kept: number };
  /** Whether the chosen experts' weights are scaled to sum to 1. */
  readonly renormalize: boolean;
  /** Multiplies the weights after that. */
  readonly scale?: number;
  /** [1, experts]: multiplies each expert's weight too. */
  readonly expertScales?: Tensor;
  /** [tokens, top-k]: experts that are already chosen, as floats, and only have to be weighed. */
  readonly given?: Tensor;
}

/** Both are [tokens, top-k], best expert first. An entry is called a choice, and choices are numbered row by row. */
export interface Routes {
  /** Indices. */
  readonly experts: Tensor;
  readonly weights: Tensor;
}

/** What it takes to compute a layer's experts, beside their own matrices. */
export interface ExpertFormat {
  /** Of gate, up and down. */
  readonly shapes: readonly MatrixShape[];
  /** One set for each shape, where they are vector-quantised. */
  readonly codebooks?: readonly Codebooks[];
  /** One for each shape, with a row for each expert. */
  readonly biases?: readonly Tensor[];
}

/** The room for one matrix of a packed expert, after which the next starts on a cache line. */
export const matrixRoom = (shape: MatrixShape): number => roundUp(packedBytes(shape), 64);
export const packedExpertBytes = ({ shapes }: ExpertFormat): number => sum(shapes.map(matrixRoom));

/** An expert's matrices, packed one after another from `start`. */
export function expertMatrices({ shapes }: ExpertFormat, start: Span): Matrix[] {
  let offset = 0;
  return shapes.map((shape: MatrixShape): Matrix => {
    const matrix = placeMatrix(shape, advance(start, offset));
    offset += matrixRoom(shape);
    return matrix;
  });
}

/** One layer's part of the expert directory. Every tensor is one row of indices, with a column for each expert. */
export interface ExpertTable {
  /** Where a packed expert lies in this backend's memory, if it is there. */
  locate(expert: number): Span | undefined;
  /** The same for native code: a float64 address, or 0, in each two columns. */
  readonly addresses: Tensor;
  /** How many experts the pass chose, in a column of its own, and then those experts in rising order. */
  readonly chosen: Tensor;
  /** How many tokens chose each expert. */
  readonly rows: Tensor;
  /** The first of each chosen expert's consecutive rows among the results, or -1 once they are computed. */
  readonly starts: Tensor;
}

/** The choices sorted by expert, so that each expert runs once on all its tokens. Both are [1, choices] of indices. */
export interface SortedChoices {
  /** The token of each row of the results. */
  readonly tokens: Tensor;
  /** The row of the results for each choice. */
  readonly resultRows: Tensor;
}

/** The input of a layer's experts, and room for what they make. All but `inputs` have a row for each choice. */
export interface ExpertWork {
  readonly format: ExpertFormat;
  readonly activation: Gate;
  /** For gate and up. */
  readonly inputs: readonly [Operand, Operand];
  /** As in `SortedChoices`. */
  readonly tokens: Tensor;
  readonly gates: Tensor;
  /** Takes the up projection, which is then gated in place and readied for the down projection. */
  readonly hidden: Operand;
  readonly results: Tensor;
}
