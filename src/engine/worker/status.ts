import type { MemoryPlan } from "../../policy/plan.js";
import type { PrefixStatus } from "../prefix/cache.js";
import type { Counters, TierReport } from "../runtime/types.js";
import type { SchedulerStatus } from "../scheduler/scheduler.js";

/** What the engine is doing, and has done. */
export interface Status extends SchedulerStatus {
  prefixes: PrefixStatus;
  backend: string;
  plan: MemoryPlan;
  counters: Counters;
  tiers: TierReport;
}
