// The memory and the kernels of the screened head. docs/architecture.md describes the method.
import type { Matrix, MatrixShape } from "./matrix.js";
import { Region, roundUp, type Span } from "./memory.js";
import type { Product } from "./operands.js";
import { Tensor } from "./tensor.js";

// These mirror native/kernels/screen.h and native/jobs/screen.c.
const LINE_COLUMNS = 256;
const MAX_COLUMNS = 8192;
const QUERY_WORDS = (2 * MAX_COLUMNS) / 4 + 7;
export const MAX_SCREENED_TOP_K = 256;
/** A list of candidates starts with their count, the count of exact rows, and that of rows that took the second stage. */
export const CANDIDATES_HEADER = 3;
const MAX_CANDIDATES = 4096;

/** Of a row's codes in one stage. */
export const screenRowBytes = (cols: number): number => roundUp(cols, LINE_COLUMNS) / 4;

/** Rows that are mostly padding would rotate into repeated values, whose errors are not independent. */
export const canScreen = ({ rows, cols }: MatrixShape): boolean =>
  rows <= 2 ** 21 && cols >= LINE_COLUMNS && cols <= MAX_COLUMNS && cols % 32 === 0;

/** A screen's memory, for passes that want the logits of up to `tokens` rows at a time. */
export class Screen {
  readonly memory = new Region();
  /** Each stage's codes, scales and deviations, and then the mean row. */
  readonly spans: readonly Span[];
  /** An input whose exact logits are known. Only an input's difference from it has to be estimated. */
  readonly reference: Tensor;
  readonly referenceLogits: Tensor;
  /** Of all inputs so far. */
  readonly inputSum: Tensor;
  /** Both have a row for each token, which `estimate` leaves for `refine`. */
  readonly estimates: Tensor;
  readonly queries: Tensor;
  readonly hints: Tensor;
  readonly candidates: Tensor;

  constructor(
    readonly matrix: Matrix,
    tokens: number,
  ) {
    const { rows, cols } = matrix;
    const { memory } = this;
    const tensor = (height: number, width: number): Tensor =>
      Tensor.at(memory.reserve(4 * height * width), height, width);
    const stage = (): Span[] => [memory.reserve(rows * screenRowBytes(cols)), tensor(1, rows), tensor(1, rows)];
    this.spans = [...stage(), ...stage(), tensor(1, cols)];
    this.reference = tensor(1, cols);
    this.referenceLogits = tensor(1, rows);
    this.inputSum = tensor(1, cols);
    this.estimates = tensor(tokens, rows);
    this.queries = tensor(tokens, QUERY_WORDS);
    this.hints = tensor(1, rows);
    this.candidates = tensor(1, CANDIDATES_HEADER + MAX_CANDIDATES);
  }
}

/** Only native backends have these. What they must give is defined by the full product. */
export interface ScreenKernels {
  /** Builds these many panels. The first call must start at 0. */
  build(screen: Screen, firstPanel: number, panels: number): void;
  /** Estimates every logit of the head's product. */
  estimate(screen: Screen, product: Product): void;
  /**
   * For one token of that product, lists in `screen.candidates` every row that could be among the top k, in rising order,
   * and writes their exact logits. It gives false where only the full product will do.
   */
  refine(screen: Screen, product: Product, token: number, k: number, hints?: Tensor): boolean;
}
