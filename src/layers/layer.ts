import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Places } from "../pass/places.js";
import type { WeightStore } from "../store/store.js";
import type { LayerState } from "./state.js";

/** Consecutive rows of a pass that belong to one sequence. */
export interface Run {
  readonly firstRow: number;
  readonly rows: number;
  /** Of the first row, in its sequence. */
  readonly position: number;
  readonly state: LayerState;
}

/**
 * One trip through the model, as one place sees it. Products and experts see all its rows together; layers with state
 * see each run.
 */
export interface Pass {
  readonly ops: Ops;
  readonly store: WeightStore;
  /** One for each row. */
  readonly tokens: Int32Array;
  readonly runs: readonly Run[];
  readonly place: number;
  readonly places: Places;
  /** What a step leaves for later ones, beside the residual stream. */
  carried?: Tensor;
}

/** A layer says what is computed. It does not know which backend runs it, or where its weights are. */
export interface Layer {
  forward(x: Tensor /* [tokens, hidden] */, pass: Pass): Tensor | Promise<Tensor>;
}

export const rowsOf = (x: Tensor, run: Run): Tensor => x.sliceRows(run.firstRow, run.rows);
