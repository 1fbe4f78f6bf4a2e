import { type Codebooks, tableWords } from "./codebooks.js";
import type { DeviceKernels } from "./gpu/device.js";
import type { Kernels, PassKernels } from "./kernels.js";
import { type Matrix, type MatrixShape, takesPlanes } from "./matrix.js";
import { type Region, roundUp } from "./memory.js";
import { type Gate, type Operand, type Planes, type Product, quantizedWords } from "./operands.js";
import { Tensor } from "./tensor.js";

/**
 * Tables take most of a megabyte for each token. Those of more tokens than this would leave the processor's cache, and
 * are then made anew faster than they are fetched.
 */
export const MAX_TABULATED_ROWS = 4;

/** Kernels that run at once, and so can also be given numbers from JavaScript. */
export type WritingKernels = DeviceKernels & Pick<Kernels, "write">;

/** Fills an operand's rounded copy or its lookup tables, where it has room for them. */
export function readyOperand(kernels: Pick<PassKernels, "quantize" | "tabulate">, input: Operand): Operand {
  if (input.quantized) kernels.quantize(input.values, input.planes, input.quantized);
  if (input.tables) kernels.tabulate(input);
  return input;
}

/** What layers compute with: the kernels, and a scratch arena that their results come from. */
export class Ops<Table extends DeviceKernels = DeviceKernels> {
  /** The most of the arena that was ever in use. */
  peakBytes = 0;
  private usedBytes = 0;
  /** Taken from the arena's end. */
  private lastingBytes = 0;

  constructor(
    readonly kernels: Table,
    private readonly arena: Region,
    readonly planes: Planes,
  ) {}

  /** An uninitialised tensor, which lasts until the arena is rewound past it. */
  tensor(rows: number, cols: number): Tensor {
    const tensor = new Tensor(this.arena, this.usedBytes, rows, cols);
    this.usedBytes += roundUp(rows * cols * 4, 64);
    this.peakBytes = Math.max(this.peakBytes, this.usedBytes);
    this.checkRoom();
    return tensor;
  }

  /** An uninitialised tensor that no earlier or later step of the pass shares memory with. */
  lastingTensor(rows: number, cols: number): Tensor {
    this.lastingBytes += roundUp(rows * cols * 4, 64);
    this.checkRoom();
    return new Tensor(this.arena, this.endBytes, rows, cols);
  }

  /** Where the lasting tensors begin, and so where the arena ends for all others. */
  get endBytes(): number {
    return Math.floor(this.arena.bytes / 64) * 64 - this.lastingBytes;
  }

  mark(): number {
    return this.usedBytes;
  }

  rewind(mark: number): void {
    this.usedBytes = mark;
  }

  upload(this: Ops<WritingKernels>, values: Float32Array | Int32Array, cols: number = values.length): Tensor {
    const out = this.tensor(values.length / cols, cols);
    this.kernels.write(values, out);
    return out;
  }

  /** Room for x as the input of products with matrices like these. `ready` fills it. */
  operandRoom(x: Tensor, users: readonly MatrixShape[]): Operand {
    const { planes } = this;
    if (planes === 0 || !users.some(takesPlanes)) return { values: x, planes: 0 };
    return { values: x, planes, quantized: this.tensor(x.rows, quantizedWords(x.cols, planes)) };
  }

  /** The same for vector-quantised matrices, with an operand for each set of codebooks. Few rows get room for tables. */
  lookupRoom(x: Tensor, sets: readonly Codebooks[]): Operand[] {
    const words = tableWords(sets[0].codec, x.cols);
    const room = x.rows <= MAX_TABULATED_ROWS ? this.tableRoom(x.rows, sets.length * words) : undefined;
    return sets.map((codebooks: Codebooks, i: number): Operand => {
      return { values: x, planes: this.planes, codebooks, tables: room?.sliceColumns(i * words, words) };
    });
  }

  /** Readies x for products with matrices like these, rounding it once for all of them. */
  operand(x: Tensor, users: readonly MatrixShape[]): Operand {
    return readyOperand(this.kernels, this.operandRoom(x, users));
  }

  /** Sizing overrides this, because tables exist for only a few rows and must not be counted for a whole chunk. */
  protected tableRoom(rows: number, cols: number): Tensor {
    return this.tensor(rows, cols);
  }

  /** x times each matrix, as one job. */
  project(x: Tensor, ...matrices: Matrix[]): Tensor[] {
    const input = this.operand(x, matrices);
    const outs: Tensor[] = [];
    const products: Product[] = [];
    for (let i = 0; i < matrices.length; i++) {
      outs.push(this.tensor(x.rows, matrices[i].rows));
      products.push({ matrix: matrices[i], input, out: outs[i] });
    }
    this.kernels.multiply(products);
    return outs;
  }

  linear(x: Tensor, matrix: Matrix): Tensor {
    return this.project(x, matrix)[0];
  }

  copy(x: Tensor, out: Tensor = this.tensor(x.rows, x.cols)): Tensor {
    this.kernels.mix(x, 1, x, 0, out);
    return out;
  }

  /** Adds to x in place. A `y` of one row is added to every row, and none changes nothing. */
  add(x: Tensor, y: Tensor | undefined, scale = 1): Tensor {
    if (y) this.kernels.mix(x, 1, y, scale, x);
    return x;
  }

  /** The mean of some tensors of one shape. */
  mean([first, ...others]: readonly Tensor[], out: Tensor = this.tensor(first.rows, first.cols)): Tensor {
    const share = 1 / (others.length + 1);
    this.kernels.mix(first, share, first, 0, out);
    for (const x of others) this.add(out, x, share);
    return out;
  }

  /** Multiplies x in place by a function of `gate`. */
  gate(kind: Gate, gate: Tensor, x: Tensor): Tensor {
    this.kernels.gate(kind, gate, x, x);
    return x;
  }

  private checkRoom(): void {
    if (this.peakBytes + this.lastingBytes > this.arena.bytes) {
      throw new RangeError("A pass needs more scratch memory than was planned.");
    }
  }
}
