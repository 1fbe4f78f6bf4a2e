import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Pass, TensorId } from "./layer.js";

/** Feeds rows to a state in order, and writes a row of `out` for each. It must give the same bits however they are cut. */
export type Advance = (ops: Ops, state: Tensor, inputs: readonly Tensor[], out: Tensor) => void;

const sliceAll = (tensors: readonly Tensor[], first: number, rows: number): Tensor[] =>
  tensors.map((x: Tensor): Tensor => x.sliceRows(first, rows));

/**
 * Feeds each sequence's rows to a tensor of its state. Layers change such tensors only through this, which lets any of
 * them verify drafts: those rows go to a copy of the state, and their inputs are kept until the accepted ones are known.
 */
export function recur(pass: Pass, id: TensorId, inputs: readonly Tensor[], out: Tensor, advance: Advance): void {
  const { ops } = pass;
  for (const run of pass.runs) {
    const { firstRow, drafts = 0 } = run;
    const state = run.state.tensor(id);
    const sureRows = run.rows - drafts;
    advance(ops, state, sliceAll(inputs, firstRow, sureRows), out.sliceRows(firstRow, sureRows));
    if (drafts === 0) continue;

    const keep = (x: Tensor): Tensor => ops.copy(x, ops.lastingTensor(drafts, x.cols));
    const kept = sliceAll(inputs, firstRow + sureRows, drafts).map(keep);
    const mark = ops.mark();
    advance(ops, ops.copy(state), kept, out.sliceRows(firstRow + sureRows, drafts));
    ops.rewind(mark);
    pass.onCommit(run, (later: Ops, rows: number): void =>
      advance(later, state, sliceAll(kept, 0, rows), later.tensor(rows, out.cols)),
    );
  }
}
