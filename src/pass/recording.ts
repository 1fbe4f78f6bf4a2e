import type { CardCall, CardKernels } from "../backends/gpu/device.js";
import { cardKernelsCalling } from "../backends/gpu/device.js";
import type { CardLink } from "../backends/gpu/link.js";
import type { KernelCall, Kernels, PassKernels } from "../backends/kernels.js";
import { kernelsCalling } from "../backends/kernels.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { PassInput, RouterScores } from "../layers/layer.js";
import type { BankUse, RamTier } from "../store/experts/ram.js";
import type { VramTier } from "../store/experts/vram.js";
import type { TableReader } from "../store/tables.js";
import type { HeadGroup } from "./head.js";

/** What a recorded pass runs with. */
export interface PassContext {
  /** The CPU's, for what JavaScript does between recorded calls, such as packing an expert that has arrived. */
  readonly kernels: Kernels;
  readonly cards: readonly CardLink[];
  readonly ram: RamTier;
  readonly vram?: VramTier;
  readonly tables: TableReader;
  /** Takes the time of the recorded calls, by `KERNEL_PHASES`. */
  readonly phaseMs?: Float64Array;
  /** Before a step of an eager pass, it is told the share of the steps that have run. */
  cancelled(shareDone?: number): boolean;
  deliver(group: HeadGroup): void;
}

/** Something that JavaScript does before the CPU's call number `before`. It gives false to cancel the pass. */
export interface Action {
  readonly before: number;
  run(context: PassContext): unknown;
  /** Set where it is a kernel on a card. */
  readonly onCard?: { readonly card: number; readonly call: CardCall };
}

/** A call that can miss. `findExperts` names its bank among `Recording.banks`; `experts` has no number. */
export type Trap = { readonly kernel: "findExperts"; readonly use: number } | { readonly kernel: "experts" };

/** How the first `rows` of a run's drafts enter one tensor of its state. */
export interface Commit {
  readonly run: number;
  readonly place: number;
  record(ops: Ops, rows: number): void;
}

export type NormCall = Extract<KernelCall, { kernel: "norm" }>;

/** One recorded router, with the norm that made its input, if one did. */
export interface RecordedRouter {
  readonly scores: RouterScores;
  readonly norm?: NormCall;
}

/** A pass, written down by walking the layers once. Nothing has been computed yet. */
export class Recording {
  /** The CPU's kernel calls. */
  readonly calls: KernelCall[] = [];
  readonly actions: Action[] = [];
  /** By the number of the call. */
  readonly traps = new Map<number, Trap>();
  readonly banks: BankUse[] = [];
  /** By the number of the bank, for those whose choices may be guessed. */
  readonly routers: RecordedRouter[] = [];
  /** The input block: each tensor is filled before the first call. */
  readonly inputs = new Map<PassInput, Tensor>();
  /** The wanted rows that are left to be delivered once the pass has ended. */
  lastGroup?: HeadGroup;
  /** On the host, where the pass's shape asks for it. It lasts until the drafts are committed. */
  hidden?: Tensor;
  readonly commits: Commit[] = [];
  /** Kernels that only add to `calls`. */
  readonly kernels: PassKernels = kernelsCalling((call: KernelCall): number => this.calls.push(call));

  act(run: Action["run"], onCard?: Action["onCard"]): void {
    this.actions.push({ before: this.calls.length, run, onCard });
  }

  /** Kernels that add actions for one card. */
  kernelsOn(card: number): CardKernels {
    return cardKernelsCalling((call: CardCall): void =>
      this.act(({ cards }: PassContext): void => cards[card].call(call), { card, call }),
    );
  }

  /** Says what to do when the latest call misses. */
  trap(trap: Trap): void {
    this.traps.set(this.calls.length - 1, trap);
  }
}
