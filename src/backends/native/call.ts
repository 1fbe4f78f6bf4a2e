import { isVq, type VqCodec } from "../../quant/vq.js";
import type { Arguments } from "../arguments.js";
import { slotsOf } from "../codebooks.js";
import type { Matrix, MatrixShape } from "../matrix.js";
import { takesPlanes } from "../matrix.js";
import type { Span } from "../memory.js";
import type { Gate, KvCache, Operand } from "../operands.js";
import { gateNumbers } from "../operands.js";
import type { Tensor } from "../tensor.js";
import type { Addon, Export } from "./addon.js";

/** Writes arguments one after another as numbers, in the forms that native/arguments.h and native/jobs read. */
export abstract class ArgumentWriter implements Arguments {
  /** `encodings` are the names that the instruction set has kernels for. */
  constructor(private readonly encodings: readonly string[] = []) {}

  abstract real(value: number): this;

  count(value: number): this {
    return this.real(value);
  }

  /** The addon makes its own checks, since it must not trust JavaScript. */
  require(): this {
    return this;
  }

  span({ region, offset }: Span): this {
    return this.real(region.base + offset);
  }

  tensor(x: Tensor): this {
    return x.rows === 0 ? this.count(0) : this.count(x.rows).count(x.cols).count(x.stride).span(x);
  }

  optionalTensor(x: Tensor | undefined): this {
    return x ? this.tensor(x) : this.count(0);
  }

  gate(gate: Gate): this {
    const [kind, first, second] = gateNumbers(gate);
    return this.count(kind).real(first).real(second);
  }

  cache(cache: KvCache, position: number): this {
    this.count(cache.heads).count(cache.capacity).count(cache.keySize).count(cache.valueAt).count(cache.valueSize);
    return this.count(cache.valueBytes).span(cache).count(position).optionalTensor(cache.origin);
  }

  shape(shape: MatrixShape): this {
    this.count(Number(isVq(shape)));
    if (isVq(shape)) this.codec(shape.encoding.codec);
    else this.count(this.encodings.indexOf(shape.encoding.name));
    return this.count(shape.rows).count(shape.cols);
  }

  matrix(matrix: Matrix): this {
    return this.shape(matrix).span(matrix);
  }

  operand(input: Operand, shape: MatrixShape): this {
    if (isVq(shape)) return this.tables(input);
    const planes = takesPlanes(shape) ? input.planes : 0;
    return this.count(planes).optionalTensor(planes ? input.quantized : input.values);
  }

  tables({ values, planes, codebooks, tables }: Operand): this {
    if (!codebooks) throw new RangeError("A vector-quantised matrix needs an operand with its codebooks.");
    return this.codec(codebooks.codec).tensor(codebooks.entries).count(planes).tensor(values).optionalTensor(tables);
  }

  private codec(codec: VqCodec): this {
    return this.count(codec.stages).count(slotsOf(codec));
  }
}

/** The arguments of one call, written straight into the addon's list. */
export class Call extends ArgumentWriter {
  readonly list: Float64Array;
  private length = 0;

  constructor(addon: Addon, encodings?: readonly string[]) {
    super(encodings);
    this.list = new Float64Array(addon.argument_list);
  }

  /** Starts a new list. */
  with(first: number): this {
    this.length = 0;
    return this.real(first);
  }

  override real(value: number): this {
    this.list[this.length++] = value;
    return this;
  }

  run<Result>(target: Export<Result>): Result {
    return target(this.length);
  }
}
