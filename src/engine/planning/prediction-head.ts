// Whether a model's prediction head is loaded, and what it takes.
import type { BuiltHead } from "../../models/prediction-head.js";
import type { BuiltModel } from "../../models/registry.js";
import { sum } from "../../numbers.js";
import { KEPT_PROGRAMS } from "../../pass/compiler.js";
import { predictionNetwork } from "../../pass/prediction-head.js";
import { SequenceState } from "../../pass/state.js";
import { type CachePlan, type MemoryPlan, type Needs, OverBudget, type PlanOptions } from "../../policy/plan.js";
import { type ExpertBank, slotBytes } from "../../store/experts/bank.js";
import type { RuntimeOptions } from "./options.js";
import { type Arithmetic, CALL_BYTES, EXPERT_ENTRY_BYTES, measurePass } from "./sizing.js";

/** The most rows of one of the head's passes. */
export const HEAD_CHUNK = 64;
/** A cache that misses anyway gives up no more than this to the head, since drafts may turn out to gain nothing. */
const MOST_CACHE_SHARE = 1 / 32;

export interface SizedHead extends BuiltHead {
  /** With a slot for every expert. */
  readonly cache: CachePlan;
  readonly arenaBytes: number;
  readonly inputBytes: number;
  /** All that it takes beside its state, and its state for one sequence. */
  readonly bytes: number;
  sequenceBytes(context: number): number;
}

export interface Plans {
  readonly memory: MemoryPlan;
  readonly cache: CachePlan;
}

export function sizeHead(head: BuiltHead, model: BuiltModel, arithmetic: Arithmetic): SizedHead {
  const { builder, parts } = head;
  const network = predictionNetwork(parts, model.network.parts);
  const pass = measurePass({ network, parts: builder }, arithmetic);
  const [arenaBytes, inputBytes] = [pass.arenaBytes(HEAD_CHUNK), pass.inputBytes(HEAD_CHUNK)];
  const pools = builder.banks.map((bank: ExpertBank) => ({ slotBytes: slotBytes(bank), slots: bank.experts }));
  const expertBytes = sum(pools.map((pool): number => (pool.slots + 1) * (pool.slotBytes + EXPERT_ENTRY_BYTES)));
  const scratchBytes = Math.max(arenaBytes + inputBytes, builder.trunk.stagingBytes);
  return {
    ...head,
    cache: { pools, transitSlots: pools[0]?.slots ?? 0, keeps: true, holdsOptional: false, holdsScreen: false },
    arenaBytes,
    inputBytes,
    bytes: builder.trunk.bytes + expertBytes + scratchBytes + (KEPT_PROGRAMS + 1) * pass.calls * CALL_BYTES,
    sequenceBytes(context: number): number {
      const { bytes } = new SequenceState(builder.state, { context, valueBytes: arithmetic.valueBytes });
      // Its history has two numbers for each row, and the hidden states of a chunk.
      return bytes + 4 * (2 * context + HEAD_CHUNK * parts.width);
    },
  };
}

function isAffordable(without: Plans, withHead: Plans): boolean {
  const [before, after] = [without.memory, withHead.memory];
  if (without.cache.holdsScreen && !withHead.cache.holdsScreen) return false;
  if (before.residentShare === 1) return after.residentShare === 1;
  return after.expertCacheBytes >= before.expertCacheBytes * (1 - MOST_CACHE_SHARE);
}

/** Plans with the head where the user asked for it, or where nothing that matters more has to give way. */
export function planWithHead(
  needs: Needs,
  head: SizedHead | undefined,
  options: RuntimeOptions,
  plan: (needs: Needs, options: PlanOptions) => Plans,
): Plans & { holdsHead: boolean } {
  if (!head) return { ...plan(needs, options), holdsHead: false };
  const planBoth = (chosen: PlanOptions): Plans => {
    const sequenceBytes = (context: number): number => needs.sequenceBytes(context) + head.sequenceBytes(context);
    const { memory, cache } = plan({ ...needs, trunkBytes: needs.trunkBytes + head.bytes, sequenceBytes }, chosen);
    const predictionHeadBytes = head.bytes + memory.sequences * head.sequenceBytes(memory.context);
    return { memory: { ...memory, predictionHeadBytes }, cache };
  };
  if (typeof options.draft === "number" || options.draftModel) return { ...planBoth(options), holdsHead: true };

  const without = plan(needs, options);
  const { context, chunk, sequences, minimumBytes, minimumContext } = without.memory;
  try {
    const { memory, cache } = planBoth({ ...options, context, chunk, sequences });
    if (isAffordable(without, { memory, cache })) {
      return { memory: { ...memory, minimumBytes, minimumContext }, cache, holdsHead: true };
    }
  } catch (error) {
    if (!(error instanceof OverBudget)) throw error;
  }
  return { ...without, holdsHead: false };
}
