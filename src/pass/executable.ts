import type { Program } from "../backends/program.js";
import type { Tensor } from "../backends/tensor.js";
import type { PassInput, PassTokens } from "../layers/layer.js";
import type { PassRows } from "../policy/heat.js";
import type { ExpertFetch } from "../store/experts/fetch.js";
import type { BankUse } from "../store/experts/ram.js";
import type { Action, PassContext, Recording, Trap } from "./recording.js";

/** A recording with a program for its calls. It runs any batch that has the shape that it was recorded for. */
export class Executable {
  readonly lastGroup: Recording["lastGroup"];
  readonly hidden: Recording["hidden"];
  private readonly inputs: readonly (readonly [PassInput, Tensor])[];
  private readonly traps: ReadonlyMap<number, Trap>;
  private readonly banks: readonly BankUse[];
  private readonly callCount: number;

  /**
   * It does not keep the recording's calls, which a native program has no more need of.
   * `commitOf` gives the calls that commit this many of a run's drafts.
   */
  constructor(
    recording: Recording,
    private readonly program: Program,
    private readonly actions: readonly Action[],
    private readonly commitOf?: (run: number, rows: number) => Executable,
  ) {
    this.lastGroup = recording.lastGroup;
    this.hidden = recording.hidden;
    this.inputs = [...recording.inputs];
    this.traps = recording.traps;
    this.banks = recording.banks;
    this.callCount = recording.calls.length;
  }

  /** Returns false if the pass was cancelled. */
  async run(batch: PassTokens, rows: PassRows, context: PassContext): Promise<boolean> {
    const { ram, vram } = context;
    let finished = false;
    ram.beginPass(this.banks, rows);
    try {
      vram?.beginPass();
      for (const [source, tensor] of this.inputs) await source.fill(batch, tensor, context.tables);
      finished = await this.runCalls(context);
      return finished;
    } finally {
      ram.endPass(finished);
      vram?.endPass();
      if (!finished) await ram.settle();
      if (vram) await vram.settle();
    }
  }

  /** Follows `run`, and makes the state as if each run had ended with the last of its `accepted` drafts. */
  async commit({ tokens, runs }: PassTokens, accepted: readonly number[], context: PassContext): Promise<void> {
    for (const [run, { state, firstRow, rows, drafts = 0 }] of runs.entries()) {
      if (accepted[run] === 0) continue;
      const firstDraft = firstRow + rows - drafts;
      for (const [source] of this.inputs)
        source.commit?.(state, tokens.subarray(firstDraft, firstDraft + accepted[run]));
      await this.commitOf?.(run, accepted[run]).runCalls({ ...context, cancelled: (): boolean => false });
    }
  }

  private async runCalls(context: PassContext): Promise<boolean> {
    const { actions, program, traps } = this;
    let fetch: ExpertFetch | undefined;
    for (let call = 0, action = 0; call < this.callCount || action < actions.length; ) {
      const end = action < actions.length ? actions[action].before : this.callCount;
      if (call === end) {
        const result = actions[action++].run(context);
        if (result === false) return false;
        if (result instanceof Promise) await result;
        continue;
      }
      const { next, missed } = program.run(call, end, context.phaseMs);
      call = next;
      if (call < end && context.cancelled()) return false;
      if (!missed) continue;
      // A miss is a trap. The first one starts the reads, and the program goes on with whatever needs none of them.
      // Later ones wait for more experts, and the call that missed runs again.
      const trap = traps.get(call);
      if (trap?.kernel === "experts") await (fetch as ExpertFetch).next(context.kernels);
      else {
        if (trap) fetch = context.ram.fetchExperts(trap.use);
        call++;
      }
    }
    return true;
  }
}
