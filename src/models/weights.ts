import type { Matrix } from "../backends/matrix.js";
import type { Tensor } from "../backends/tensor.js";
import type { Checkpoint, TensorLocation } from "../formats/checkpoint.js";
import type { ExpertRecords } from "../formats/expert-records.js";
import { withoutExpertNumber } from "../formats/tensor-table.js";
import type { Linear } from "../layers/linear.js";
import { sum } from "../numbers.js";
import { readValues } from "../store/sources/host-values.js";
import { type StoredRows, tensorRows } from "../store/sources/source.js";
import { type Table, tableOf } from "../store/tables.js";
import type { Trunk } from "../store/trunk.js";
import type { Name, Settings } from "./settings.js";

/** Changes the numbers of a small tensor as they are loaded. */
export type Adjust = (values: Float32Array) => Float32Array;

/** One of several matrices that a file may stack. */
type Part = readonly [name: Name, rows: number];

/** Encodings that are not weights on their own: they are integers, or lack the tensor with their scales. */
const INCOMPLETE_ENCODINGS = ["F8_E4M3", "F8_E8M0", "U8", "I8", "I32", "I64"];

/** Not 1, for which a layer may leave out a step. */
const UNREAD_SCALAR = 0.5;

const biasName = (name: Name): Name => [`${name[0]}.bias`, `${name[1]}.bias`];

const withoutOnes = (shape: readonly number[]): string =>
  shape.filter((size: number): boolean => size !== 1).join(" x ") || "1";

/** The tensors under one prefix. Asking for one checks its shape and lists it for loading; nothing is read yet. */
export class Weights {
  constructor(
    private readonly checkpoint: Checkpoint,
    readonly settings: Settings,
    readonly trunk: Trunk,
    private readonly prefix = "",
    /** The routed experts of the layer that this is, where they are stored as records. */
    readonly records?: ExpertRecords,
  ) {}

  within(prefix: Name, records: ExpertRecords | undefined = this.records): Weights {
    return new Weights(this.checkpoint, this.settings, this.trunk, this.prefix + this.settings.pick(prefix), records);
  }

  /** The `.weight` at the end of a name may be left out, here and below. */
  has(name: Name): boolean {
    return this.find(name) !== undefined;
  }

  /** Declares tensors, if the file has them, that this architecture knows to be unused. */
  ignore(...names: Name[]): void {
    for (const name of names) if (this.has(name)) this.require(name);
  }

  shapeOf(name: Name): readonly number[] {
    return this.require(name).shape;
  }

  locate(name: Name, ...shape: number[]): TensorLocation {
    const tensor = this.require(name);
    if (withoutOnes(tensor.shape) !== withoutOnes(shape)) {
      this.settings.refuse(
        `its tensor ${tensor.name} is ${tensor.shape.join(" x ")}, but its settings make it ${shape.join(" x ")}`,
      );
    }
    if (INCOMPLETE_ENCODINGS.includes(tensor.encoding.name)) {
      this.settings.refuse(`its tensor ${tensor.name} is stored as ${tensor.encoding.name}, which is unsupported`);
    }
    return tensor;
  }

  /** A matrix in its file. With more than two sizes it is a stack of matrices, whose rows are counted through. */
  source(name: Name, ...shape: number[]): StoredRows {
    return tensorRows(this.locate(name, ...shape), shape[shape.length - 1]);
  }

  matrix(name: Name, rows: number, cols: number): Matrix {
    return this.trunk.addMatrix(this.source(name, rows, cols));
  }

  /** Matrices with one input, which a file holds either apart or stacked under the name `joint`. */
  matrices(joint: Name, cols: number, ...parts: Part[]): Matrix[] {
    if (!this.has(joint)) return parts.map(([name, rows]): Matrix => this.matrix(name, rows, cols));
    const source = this.source(joint, sum(parts.map(([, rows]: Part): number => rows)), cols);
    let end = 0;
    return parts.map(([, rows]): Matrix => {
      end += rows;
      return this.trunk.addMatrix(source.sliceRows(end - rows, rows));
    });
  }

  /** A matrix, with its bias if the file has one. */
  linear(name: Name, rows: number, cols: number): Linear {
    return { matrix: this.matrix(name, rows, cols), bias: this.biasOf(name, rows) };
  }

  /** The same for matrices that may be stacked, whose biases may be too. */
  linears(joint: Name, cols: number, ...parts: Part[]): Linear[] {
    const rowsOf = (some: readonly Part[]): number => sum(some.map(([, rows]: Part): number => rows));
    const biases = this.has(biasName(joint)) ? this.vector(biasName(joint), rowsOf(parts)) : undefined;
    return this.matrices(joint, cols, ...parts).map((matrix: Matrix, i: number): Linear => {
      const [name, rows] = parts[i];
      return { matrix, bias: biases?.sliceColumns(rowsOf(parts.slice(0, i)), rows) ?? this.biasOf(name, rows) };
    });
  }

  /** As `linear`, but never quantised, since a small error in a router's scores changes the choice. */
  scorer(name: Name, rows: number, cols: number): Linear {
    return { matrix: this.trunk.addAsStored(this.source(name, rows, cols)), bias: this.biasOf(name, rows) };
  }

  table(name: Name, rows: number, cols: number): Table {
    return tableOf(this.source(name, rows, cols));
  }

  vector(name: Name, length: number, adjust?: Adjust): Tensor {
    const values = this.values(name, length);
    return this.trunk.addTensor(1, length, adjust ? (): Float32Array => adjust(values()) : values);
  }

  /** A small tensor as the host's numbers, read when the result is called. */
  values(name: Name, ...shape: number[]): () => Float32Array {
    const source = tensorRows(this.locate(name, ...shape));
    return (): Float32Array => readValues(source);
  }

  /** A tensor of one number, which is read at once. A plan from headers alone needs only that there is one. */
  scalar(name: Name): number {
    const read = this.values(name, 1);
    return this.checkpoint.fingerprint === "" ? UNREAD_SCALAR : read()[0];
  }

  /** Numbers that come from the settings and not from the file. */
  constant(values: Float32Array | Int32Array): Tensor {
    return this.trunk.addTensor(1, values.length, () => values);
  }

  private biasOf(name: Name, rows: number): Tensor | undefined {
    return this.has(biasName(name)) ? this.vector(biasName(name), rows) : undefined;
  }

  private find(name: Name): TensorLocation | undefined {
    const full = this.prefix + this.settings.pick(name);
    return this.checkpoint.tensors.get(`${full}.weight`) ?? this.checkpoint.tensors.get(full);
  }

  /** A tensor of any shape and encoding, which the caller has to check. */
  require(name: Name): TensorLocation {
    const tensor =
      this.find(name) ??
      this.settings.refuse(`it has no tensor ${this.prefix}${this.settings.pick(name)}, which its settings call for`);
    this.settings.asked.tensors.add(withoutExpertNumber(tensor.name));
    return tensor;
  }
}
