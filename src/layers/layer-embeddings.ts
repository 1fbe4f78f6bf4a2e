// Each token has a small embedding for every layer. They travel at the end of the residual stream.
import type { Matrix } from "../backends/matrix.js";
import type { Gate } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import type { Table, TableReader } from "../store/tables.js";
import type { Pass, PassInput, PassTokens, Step } from "./layer.js";
import type { Norm } from "./norm.js";

/** Fills the stream's end, from a table and from a projection of the token's main embedding. */
export class LayerEmbeddings implements Step, PassInput {
  constructor(
    private readonly table: Table /* [vocabulary, layers x size] */,
    private readonly projection: Matrix,
    private readonly norm: Norm,
    private readonly size: number,
  ) {}

  get cols(): number {
    return this.table.cols;
  }

  advance(stream: Tensor, pass: Pass): void {
    const { ops } = pass;
    const [main, all] = stream.split(this.projection.cols, this.cols);
    const projected = ops.linear(main, this.projection);
    ops.kernels.mix(projected, main.cols ** -0.5, projected, 0, projected);
    this.norm.apply(projected, ops, projected);
    ops.kernels.mix(projected, Math.SQRT1_2, pass.input(this), Math.sqrt(this.size / 2), all);
  }

  fill({ tokens }: PassTokens, out: Tensor, tables: TableReader): Promise<void> | undefined {
    return tables.readRows(this.table, tokens, out);
  }
}

export interface LayerEmbeddingParts {
  /** The stream's column at which this layer's embedding starts. */
  readonly at: number;
  readonly gate: Matrix;
  readonly activation: Gate;
  readonly up: Matrix;
  readonly norm: Norm;
}

/** Adds one layer's embedding to the stream, as far as a gate lets it. */
export class LayerEmbedding implements Step {
  constructor(private readonly parts: LayerEmbeddingParts) {}

  advance(stream: Tensor, { ops }: Pass): void {
    const { at, gate, activation, up, norm } = this.parts;
    const main = stream.sliceColumns(0, gate.cols);
    const gates = ops.linear(main, gate);
    ops.kernels.gate(activation, gates, stream.sliceColumns(at, gate.rows), gates);
    const y = ops.linear(gates, up);
    ops.add(main, norm.apply(y, ops, y));
  }
}
