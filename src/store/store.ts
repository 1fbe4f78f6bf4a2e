import type { Kernels } from "../backends/kernels.js";
import type { Matrix } from "../backends/matrix.js";
import type { Tensor } from "../backends/tensor.js";
import type { Demand } from "../policy/residency.js";
import type { BankView, ExpertBank } from "./experts/bank.js";
import type { Table } from "./tables.js";

/** A bank as one card has it. */
export interface CardBank extends BankView {
  readonly place: number;
}

export interface ReadyExpert {
  readonly expert: number;
  /** In the order of the bank's `shapes`. */
  readonly matrices: readonly Matrix[];
  /** Absent for an expert in RAM. */
  readonly card?: CardBank;
}

/** A layer's experts, in whatever order they become ready. */
export interface ExpertStream {
  /** Those that are ready at once and need nothing of the host, card by card. */
  readonly onCards?: readonly ReadyExpert[];
  /** The next few of the others, or none at the end. They stay in memory until the next call. */
  next(kernels: Kernels): Promise<readonly ReadyExpert[]>;
}

/** What layers see of the weights that are not always in memory. */
export interface WeightStore {
  /** Starts the reads that the demand needs, and returns at once. */
  fetchExperts(bank: ExpertBank, demand: Demand): ExpertStream;
  /** Whether this card has all of a bank's experts, for good. */
  holdsAll?(bank: ExpertBank, card: number): boolean;
  /** `out` has no gaps. */
  readRows(table: Table, rows: ArrayLike<number>, out: Tensor, kernels: Pick<Kernels, "write">): Promise<void>;
}
