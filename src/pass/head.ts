import type { Backend } from "../backends/backend.js";
import type { Kernels } from "../backends/kernels.js";
import type { Matrix } from "../backends/matrix.js";
import { PANEL_ROWS, storedBytes, storedRowBytes } from "../backends/matrix.js";
import type { Product } from "../backends/operands.js";
import { operandRows, quantizedWords } from "../backends/operands.js";
import { readyOperand } from "../backends/ops.js";
import type { ScreenKernels } from "../backends/screen.js";
import { CANDIDATES_HEADER, canScreen, MAX_SCREENED_TOP_K, Screen, screenRowBytes } from "../backends/screen.js";
import { Tensor } from "../backends/tensor.js";

/** Logits are large, so the head takes only this many rows at a time. */
export const HEAD_ROWS = 8;

/** A smaller vocabulary is multiplied whole in less time than it is sifted. */
const LEAST_SCREENED_ROWS = 4096;
/** A screen is built in the pauses between passes, about this much at a time. */
const BUILD_SLICE_MS = 4;
/** The inputs after which the reference first becomes their mean, and how many times more it then takes. */
const REFERENCE_INPUTS = { first: 8, growth: 4 };

/** Says that a sampler looks only at the `k` largest logits, once it has adjusted them. */
export interface TopK {
  readonly k: number;
  /**
   * Marks the tokens whose logits will be adjusted, in an array of zeros: below 0 if the logit can only fall, above 0 if
   * it may rise, and -Infinity if the token is banned.
   */
  hint?(hints: Float32Array): void;
  /** Given beside `hint` where a few logits fall, and nothing else changes: whether this token's does. */
  lowers?(token: number): boolean;
}

/** What takes the logits of one row. */
export interface LogitsReceiver {
  /** Without it, every logit is computed. */
  readonly topK?: TopK;
  /** Asked just before the row's turn. A row that follows a rejected draft is not wanted after all. */
  isWanted?(): boolean;
  /** With `candidates`, which are in rising order and include the top k, only those tokens have logits. */
  receive(logits: Float32Array, candidates?: Int32Array): void;
}

/** Running totals of the tokens that asked for a screen. */
export interface ScreenCounts {
  screenedTokens: number;
  /** Those whose estimates were distrusted, so that the full head ran after all. */
  fallbackTokens: number;
  /** Of the output matrix, over the screened tokens: rows that took the second stage, and rows computed exactly. */
  secondStageRows: number;
  exactRows: number;
  /** What the full head would have read beyond what was read. */
  savedBytes: number;
}

export const noScreenCounts = (): ScreenCounts => ({
  screenedTokens: 0,
  fallbackTokens: 0,
  secondStageRows: 0,
  exactRows: 0,
  savedBytes: 0,
});

/** The screen for an output matrix on the host, where it is large and fine enough to gain from one. */
export function screenFor([matrix, ...others]: readonly Matrix[]): Screen | undefined {
  if (!matrix) return undefined;
  const pays = matrix.rows >= LEAST_SCREENED_ROWS && 2 * screenRowBytes(matrix.cols) <= storedRowBytes(matrix);
  return pays && others.length === 0 && canScreen(matrix) ? new Screen(matrix, HEAD_ROWS) : undefined;
}

/** Finds the top k logits without reading the whole output matrix. Until it is built, it declines. */
export class ScreenedHead {
  private readonly kernels: ScreenKernels;
  private readonly panels: number;
  private readonly timer: NodeJS.Timeout;
  private builtPanels = 0;
  private slicePanels = 8;
  private inputs = 0;
  private nextReferenceAt = REFERENCE_INPUTS.first;

  constructor(
    private readonly screen: Screen,
    private readonly cpu: Backend,
    private readonly counts: ScreenCounts,
  ) {
    this.kernels = cpu.screening as ScreenKernels;
    this.panels = Math.ceil(screen.matrix.rows / PANEL_ROWS);
    screen.memory.allocate(cpu);
    this.timer = setInterval((): void => this.buildSlice(), 1).unref();
  }

  finishBuilding(): void {
    while (this.builtPanels < this.panels) this.buildSlice();
  }

  /** Estimates the logits of a product's rows, unless one of their receivers needs them all. */
  estimate(product: Product, receivers: readonly LogitsReceiver[]): boolean {
    const suits = ({ topK }: LogitsReceiver): boolean => topK !== undefined && topK.k <= MAX_SCREENED_TOP_K;
    if (this.builtPanels < this.panels || !receivers.every(suits)) return false;
    if (this.inputs >= this.nextReferenceAt) this.renewReference();
    this.inputs += receivers.length;
    this.kernels.estimate(this.screen, product);
    const { matrix } = this.screen;
    this.counts.savedBytes += storedBytes(matrix) - matrix.rows * screenRowBytes(matrix.cols);
    return true;
  }

  /** Computes the logits that one row's top k needs, and gives their tokens. Without any, it has computed all. */
  refine(product: Product, row: number, k: number, hints: Tensor | undefined): Int32Array | undefined {
    const { screen, counts } = this;
    const { matrix } = screen;
    if (!this.kernels.refine(screen, product, row, k, hints)) {
      this.cpu.kernels.multiply([
        { matrix, input: operandRows(product.input, row, 1), out: product.out.sliceRows(row, 1) },
      ]);
      counts.fallbackTokens++;
      counts.savedBytes -= storedBytes(matrix);
      return undefined;
    }
    const list = screen.candidates.indices();
    counts.screenedTokens++;
    counts.exactRows += list[1];
    counts.secondStageRows += list[2];
    counts.savedBytes -= list[1] * storedRowBytes(matrix) + list[2] * screenRowBytes(matrix.cols);
    return list.subarray(CANDIDATES_HEADER, CANDIDATES_HEADER + list[0]);
  }

  hintsOf(topK: TopK): Tensor | undefined {
    topK.hint?.(this.screen.hints.floats(0).fill(0));
    return topK.hint && this.screen.hints;
  }

  free(): void {
    clearInterval(this.timer);
    this.screen.memory.free();
  }

  private buildSlice(): void {
    const count = Math.min(this.slicePanels, this.panels - this.builtPanels);
    const startMs = performance.now();
    this.kernels.build(this.screen, this.builtPanels, count);
    this.builtPanels += count;
    this.slicePanels = Math.ceil(count * Math.min(BUILD_SLICE_MS / (performance.now() - startMs), 2));
    if (this.builtPanels === this.panels) clearInterval(this.timer);
  }

  /** A real model's inputs share a long common part. The mean of those so far stands for it. */
  private renewReference(): void {
    const { matrix, reference, referenceLogits, inputSum } = this.screen;
    const { kernels } = this.cpu;
    kernels.mix(inputSum, 1 / this.inputs, inputSum, 0, reference);
    // The queries are not yet in use, and lend their room to the rounded copy.
    const quantized = Tensor.at(this.screen.queries, 1, quantizedWords(matrix.cols, 2));
    kernels.multiply([
      { matrix, input: readyOperand(kernels, { values: reference, planes: 2, quantized }), out: referenceLogits },
    ]);
    this.nextReferenceAt = this.inputs * REFERENCE_INPUTS.growth;
  }
}

/** Some wanted rows, from the `first` on. `products` are still to be run, unless a card has filled `logits` already. */
export interface HeadGroup {
  readonly first: number;
  readonly logits: Tensor;
  readonly products: readonly Product[];
  /** Bounds the logits softly. That keeps their order, so it can follow the screen. */
  readonly cap?: number;
  /** Set where a card has sent only a shortlist, from which `logits` is still to be filled. */
  readonly shortlist?: { readonly list: Tensor; readonly card: number; readonly allLogits: Tensor };
  /** By row, where only these tokens have logits. */
  readonly candidates?: readonly Int32Array[];
}

/** Times some work as a phase of a profile. */
export type Timer = <T>(phase: "trunk" | "sampling", work: () => T) => T;

/** Runs the output matrix for a group of rows, through the screen if it can, and hands each row to its receiver. */
export function deliverLogits(
  { logits, products, cap, candidates: listed }: HeadGroup,
  receivers: readonly LogitsReceiver[],
  kernels: Kernels,
  screened: ScreenedHead | undefined,
  time: Timer,
): void {
  if (receivers.every((receiver: LogitsReceiver): boolean => receiver.isWanted?.() === false)) return;
  const screen = time("trunk", (): ScreenedHead | undefined => {
    if (screened?.estimate(products[0], receivers)) return screened;
    if (products.length > 0) kernels.multiply(products);
    return undefined;
  });
  for (let row = 0; row < receivers.length; row++) {
    const receiver = receivers[row];
    if (receiver.isWanted?.() === false) continue;
    const topK = receiver.topK as TopK;
    const hints = screen && time("sampling", () => screen.hintsOf(topK));
    const candidates = screen ? time("trunk", () => screen.refine(products[0], row, topK.k, hints)) : listed?.[row];
    if (cap) time("trunk", () => kernels.softCap(logits.sliceRows(row, 1), cap, logits.sliceRows(row, 1)));
    time("sampling", (): void => receiver.receive(logits.floats(row), candidates));
  }
}
