import { CELL_COLS, isVq } from "../../quant/vq.js";
import type { Arguments } from "../arguments.js";
import { codebooksShape, tableWords } from "../codebooks.js";
import { listArguments } from "../kernels.js";
import type { Matrix, MatrixShape } from "../matrix.js";
import { packedBytes, takesPlanes } from "../matrix.js";
import type { Region, Span } from "../memory.js";
import type { Gate, KvCache, Operand } from "../operands.js";
import { cacheRowValues, gateNumbers, MAX_HEAD_SIZE, quantizedWords, rowsToStore } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { CARD_KERNELS } from "./card-kernels.js";
import type { CardCall, CardKernels } from "./device.js";
import { callOnCard, cardKernelsCalling } from "./device.js";

const MATRIX_ALIGNMENT = 64;
const OUT_OF_RANGE = "a number is out of range";

/** A whole number from 0 that a kernel's 32-bit integers hold. */
const isCount = (value: number): boolean => (value | 0) === value && value >= 0;

/** Checks that each argument is sound and lies in one card's memory, as native/jobs do for the CPU. */
export class CardArguments implements Arguments {
  constructor(private readonly owns: (region: Region) => boolean) {}

  /** A call that fails a check throws a `RangeError`. Indices are on the card, where the kernels clamp them. */
  check(call: CardCall): void {
    if (call.kernel === "shortlist") CARD_KERNELS.shortlist(this, ...call.args);
    else if (call.kernel !== "multiplyChosen") listArguments(call, this);
    else {
      CARD_KERNELS.multiplyChosen(this, ...call.args);
      this.require(call.args[0].slabs.every(this.owns), "the card has no such region");
    }
  }

  require(holds: boolean, otherwise = "shapes differ"): this {
    if (!holds) throw new RangeError(`A kernel call for a card was refused: ${otherwise}.`);
    return this;
  }

  count(value: number): this {
    return this.require(isCount(value), OUT_OF_RANGE);
  }

  real(): this {
    return this;
  }

  tensor(x: Tensor, rows: number = x.rows, cols: number = x.cols): this {
    const { stride } = x;
    this.require(isCount(x.rows) && isCount(x.cols) && isCount(stride), OUT_OF_RANGE);
    this.require(x.rows === rows && x.cols === cols && rows > 0);
    this.require(cols > 0 && cols <= stride, "a tensor's rows are empty or overlap");
    return this.span(x, 4 * ((rows - 1) * stride + cols), 4);
  }

  optionalTensor(x: Tensor | undefined, rows?: number, cols?: number): this {
    return x ? this.tensor(x, rows, cols) : this;
  }

  gate(gate: Gate): this {
    const [, first, second] = gateNumbers(gate);
    return this.require(first > 0 && second > 0, "a gate's parameters are not above 0");
  }

  shape({ encoding, rows, cols }: MatrixShape): this {
    const whole = cols % encoding.blockValues === 0 || encoding.scaleBytes !== undefined;
    return this.count(rows)
      .count(cols)
      .require(rows > 0 && cols > 0 && whole, "a matrix is not made of whole blocks");
  }

  matrix(matrix: Matrix): this {
    return this.shape(matrix).span(matrix, packedBytes(matrix), MATRIX_ALIGNMENT);
  }

  operand(input: Operand, shape: MatrixShape): this {
    const { values, planes, quantized, codebooks } = input;
    this.tables(input).require(values.cols === shape.cols);
    return isVq(shape)
      ? this.require(codebooks?.codec.name === shape.encoding.name, "a matrix needs an operand with its codebooks")
      : this.require(planes === 0 || quantized !== undefined || !takesPlanes(shape), "an operand was not quantised");
  }

  tables({ values, planes, quantized, codebooks, tables }: Operand): this {
    this.require(planes === 0 || planes === 1 || planes === 2, OUT_OF_RANGE).tensor(values);
    this.optionalTensor(quantized, values.rows, quantizedWords(values.cols, planes));
    if (!codebooks) return this.require(!tables, "tables need codebooks");
    const { codec, entries } = codebooks;
    const [rows, cols] = codebooksShape(codec);
    this.require(entries.rows === rows && entries.stride === cols, "codebooks differ from a codec");
    this.tensor(entries, rows, cols).require(values.cols % CELL_COLS === 0);
    return this.optionalTensor(tables, values.rows, tableWords(codec, values.cols));
  }

  cache(cache: KvCache, position: number, tokens: number): this {
    const { heads, capacity, keySize, valueAt, valueSize, valueBytes } = cache;
    this.count(heads).count(capacity).count(keySize).count(valueAt).count(valueSize);
    this.count(position).count(position + tokens);
    this.require(keySize <= MAX_HEAD_SIZE && valueSize <= MAX_HEAD_SIZE && valueAt <= keySize, OUT_OF_RANGE);
    this.require(heads * capacity * keySize * valueSize > 0 && (valueBytes === 2 || valueBytes === 4), "not a cache");
    this.require(!cache.origin, "a card takes positions as numbers");
    return this.span(cache, heads * capacity * cacheRowValues(cache) * valueBytes, 4);
  }

  private span({ region, offset }: Span, bytes: number, alignment: number): this {
    this.require(this.owns(region), "the card has no such region");
    this.require(offset >= 0 && offset + bytes <= region.bytes, "a span lies outside its region");
    return this.require(offset % alignment === 0, "an address is not aligned");
  }
}

/** Hands a call that has been checked to a card's own kernels. */
export function issue(kernels: Partial<CardKernels>, call: CardCall): void {
  if (call.kernel === "storeKeys" && call.args[1].groupSize) storeGroupEnds(kernels, ...call.args);
  else if (call.kernel !== "multiply" || call.args[0].length > 0) callOnCard(kernels, call);
}

/** A card's kernels behind the checks that their declarations imply. The card sees nothing of a call that fails one. */
export function checkedKernels(kernels: Partial<CardKernels>, owns: (region: Region) => boolean): CardKernels {
  const checks = new CardArguments(owns);
  return cardKernelsCalling((call: CardCall): void => {
    checks.check(call);
    issue(kernels, call);
  });
}

/** A card's own kernel stores every row that it is given. */
function storeGroupEnds(kernels: Partial<CardKernels>, x: Tensor, cache: KvCache, position: number, at: number): void {
  const { rows, first } = rowsToStore(x, cache, position);
  if (rows) kernels.storeKeys?.(rows, { ...cache, groupSize: undefined }, first, at);
}
