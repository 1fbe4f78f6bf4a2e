import { DeviceFailure } from "../../backends/gpu/device.js";
import type { LiveSequence } from "./sequence.js";
import type { Segment } from "./types.js";
import { rowsWithPictures } from "./vision.js";

/** The most tokens that a card's failure can cost, beside those of one pass. */
const MAX_LEAD_TOKENS = 4096;

/** What recovery needs of a model. */
export interface Recoverable {
  readonly sequences: ReadonlySet<LiveSequence>;
  /** The most tokens of pictures in one pass. */
  readonly pictureTokens: number;
  /** One pass, which throws a `DeviceFailure` if a card fails. */
  pass(segments: readonly Segment[], cancelled: () => boolean): Promise<boolean>;
  /** Closes the cards and loads the weights again for the CPU alone. Gives the new chunk. */
  reloadOnCpu(failure: DeviceFailure): Promise<number>;
}

/**
 * Stands around the passes of a model that uses cards. When a card fails, the model moves to the CPU, each sequence is
 * fed again from where the host last had its state, and the pass runs once more. A model without cards has none of this.
 */
export class CardRecovery {
  /** Why the model can no longer run. */
  private fatal?: Error;

  constructor(private readonly model: Recoverable) {}

  async forward(segments: readonly Segment[], cancelled: () => boolean): Promise<boolean> {
    const watched = segments.map(withoutRepeats);
    let finished = false;
    const survived = await this.guard(async (): Promise<void> => {
      for (const { state } of segments) {
        const { onCards } = state as LiveSequence;
        if (onCards && onCards.lead >= MAX_LEAD_TOKENS) await onCards.pull();
        await onCards?.beforePass();
      }
      finished = await this.model.pass(watched, cancelled);
    });
    return survived ? finished : this.model.pass(watched, cancelled);
  }

  /** Returns false if a card failed in the work. The model is then on the CPU, with every sequence where it was. */
  async guard(work: () => Promise<void>): Promise<boolean> {
    if (this.fatal) throw this.fatal;
    try {
      await work();
      return true;
    } catch (error) {
      if (!(error instanceof DeviceFailure)) throw error;
      await this.moveToCpu(error).catch((fatal: Error): never => {
        this.fatal = fatal;
        throw fatal;
      });
      return false;
    }
  }

  private async moveToCpu(failure: DeviceFailure): Promise<void> {
    const chunk = await this.model.reloadOnCpu(failure);
    for (const state of this.model.sequences) {
      const tokens = state.leaveCards();
      const { pictures } = state;
      while (tokens.length > 0) {
        const rows = rowsWithPictures(pictures ?? [], state.position, chunk, this.model.pictureTokens);
        const segment = {
          kind: "prefill",
          state,
          pictures,
          tokens: tokens.splice(0, rows),
          logitsWanted: "none",
        } as const;
        await this.model.pass([segment], (): boolean => false);
      }
    }
  }
}

/** A second attempt at a pass leaves out the logits that the first one gave. */
function withoutRepeats(segment: Segment): Segment {
  let next = 0;
  return {
    ...segment,
    onLogits(logits: Float32Array, index: number, candidates?: Int32Array): void {
      if (index < next) return;
      next = index + 1;
      segment.onLogits?.(logits, index, candidates);
    },
  };
}
