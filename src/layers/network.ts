import type { Matrix } from "../backends/matrix.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Table } from "../store/tables.js";
import type { Pass } from "./layer.js";

/** Updates the residual stream in place. */
export interface Step {
  advance(stream: Tensor /* [tokens, width] */, pass: Pass): Promise<void>;
}

export interface NetworkParts {
  readonly embeddings: Table;
  /** From embeddings to the residual stream, where they differ. */
  readonly enter?: (embedded: Tensor, ops: Ops) => Tensor;
  /** The last one must keep no state, because it runs only on the rows whose logits are wanted. */
  readonly steps: readonly Step[];
  /** From the residual stream to the head's input. */
  readonly leave: (stream: Tensor, ops: Ops) => Tensor;
  readonly head: Matrix;
}

export interface Outputs {
  /** The rows of the pass whose logits are wanted, in rising order. */
  readonly rows: readonly number[];
  /** Called for each of them in turn, with its index in `rows`. */
  receive(logits: Float32Array, index: number): void;
}

/** Logits are large, so the head takes only this many rows at a time. */
export const HEAD_ROWS = 8;

/** A whole model: tokens in, logits out. */
export class Network {
  constructor(readonly parts: NetworkParts) {}

  /** Returns false if `cancelled` said yes, which is asked before each step. */
  async forward(pass: Pass, outputs: Outputs, cancelled: () => boolean): Promise<boolean> {
    const { embeddings, enter, steps } = this.parts;
    const { ops, store, tokens } = pass;
    const embedded = ops.tensor(tokens.length, embeddings.cols);
    await store.readRows(embeddings, tokens, embedded, ops.kernels);
    let stream = enter?.(embedded, ops) ?? embedded;
    for (const step of steps) {
      if (cancelled()) return false;
      if (step === steps[steps.length - 1]) {
        if (outputs.rows.length === 0) return true;
        stream = keepRows(stream, outputs.rows, ops);
      }
      const mark = ops.mark();
      await step.advance(stream, pass);
      ops.rewind(mark);
    }
    await this.emit(stream, outputs, ops);
    return true;
  }

  private async emit(stream: Tensor, outputs: Outputs, ops: Ops): Promise<void> {
    const { leave, head } = this.parts;
    for (let first = 0; first < stream.rows; first += HEAD_ROWS) {
      const mark = ops.mark();
      const count = Math.min(HEAD_ROWS, stream.rows - first);
      const logits = await ops.kernels.read(ops.linear(leave(stream.sliceRows(first, count), ops), head));
      for (let i = 0; i < count; i++) outputs.receive(logits.subarray(i * head.rows, (i + 1) * head.rows), first + i);
      ops.rewind(mark);
    }
  }
}

/** Moves these rows to the front, in place. */
function keepRows(stream: Tensor, rows: readonly number[], ops: Ops): Tensor {
  rows.forEach((row: number, to: number): void => {
    if (row !== to) ops.copy(stream.sliceRows(row, 1), stream.sliceRows(to, 1));
  });
  return stream.sliceRows(0, rows.length);
}
