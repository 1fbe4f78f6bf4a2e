import type { Kernels } from "../backends/kernels.js";
import type { Matrix } from "../backends/matrix.js";
import type { Tensor } from "../backends/tensor.js";
import type { ExpertBank } from "./expert-bank.js";
import type { Table } from "./tables.js";

/** The experts that a layer's router chose. */
export interface ExpertDemand {
  readonly experts: readonly number[];
  /** By expert: how many tokens chose it. */
  readonly rows: Int32Array;
  /** The tokens that the router saw. */
  readonly tokens: number;
}

export interface ReadyExpert {
  readonly expert: number;
  /** In the order of the bank's `shapes`. */
  readonly matrices: readonly Matrix[];
}

/** A layer's experts, in whatever order they become ready. */
export interface ExpertStream {
  /** The next few, or none at the end. They stay in memory until the next call. */
  next(kernels: Kernels): Promise<readonly ReadyExpert[]>;
}

/** What layers see of the weights that are not always in memory. */
export interface WeightStore {
  /** Starts the reads that the demand needs, and returns at once. */
  fetchExperts(bank: ExpertBank, demand: ExpertDemand): ExpertStream;
  readRows(table: Table, rows: ArrayLike<number>, out: Tensor, kernels: Kernels): Promise<void>;
}
