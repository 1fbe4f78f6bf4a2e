import type { BackendChoice } from "../../backends/select.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import type { BuiltHead } from "../../models/prediction-head.js";
import type { BuiltModel } from "../../models/registry.js";
import { screenFor } from "../../pass/head.js";
import { cpuCores } from "../../platform/cores.js";
import { memoryLimits } from "../../platform/memory.js";
import { HOST } from "../../policy/placement/layout.js";
import { type CachePlan, type MemoryPlan, type Needs, type PlanOptions, planMemory } from "../../policy/plan.js";
import type { ModelFacts } from "./facts.js";
import { factsOf } from "./facts.js";
import { type Draft, type Precision, plannedDrafts, type RuntimeOptions } from "./options.js";
import { type Plans, planWithHead, type SizedHead, sizeHead } from "./prediction-head.js";
import { type Arithmetic, measureNeeds, type Sizes } from "./sizing.js";

export const ARITHMETIC: Record<Precision, Arithmetic> = {
  exact: { planes: 0, valueBytes: 4 },
  high: { planes: 2, valueBytes: 2 },
  fast: { planes: 1, valueBytes: 2 },
};

/** A model, what will run it on the host, and what that needs. */
export interface Sized {
  readonly model: BuiltModel;
  readonly facts: ModelFacts;
  readonly choice: BackendChoice;
  readonly threads: number;
  readonly fastThreads: number;
  readonly precision: Precision;
  readonly arithmetic: Arithmetic;
  readonly needs: Sizes;
  readonly draft: Draft;
  readonly predictionHead?: SizedHead;
}

export interface HostBlueprint extends Sized {
  readonly memory: MemoryPlan;
  readonly cache: CachePlan;
  /** Whether the prediction head is loaded. */
  readonly holdsHead: boolean;
}

export async function sizeModel(
  checkpoint: Checkpoint,
  model: BuiltModel,
  choice: BackendChoice,
  options: RuntimeOptions,
  head?: BuiltHead,
): Promise<Sized> {
  const cores = cpuCores();
  const threads = Math.min(options.threads ?? cores.threads, choice.maxThreads);
  // Where all cores are alike, so are any further threads that the user asks for.
  const fastThreads = cores.fastThreads < cores.threads ? Math.min(cores.fastThreads, threads) : threads;
  const precision = options.precision ?? "high";
  const arithmetic = ARITHMETIC[precision];
  const { draft = "auto", reservedBytes = 0 } = options;
  const needs = measureNeeds(model, arithmetic, threads, reservedBytes, plannedDrafts(draft));
  const predictionHead = head && sizeHead(head, model, arithmetic);
  const facts = factsOf(checkpoint, model);
  return { model, facts, choice, threads, fastThreads, precision, arithmetic, needs, draft, predictionHead };
}

function screenBytesOf({ model, choice, precision }: Sized, { head = "auto" }: RuntimeOptions): number {
  const { site, matrices } = model.network.parts.head;
  const mayScreen = head === "auto" && precision !== "exact" && choice.name !== "baseline" && site.place === HOST;
  return (mayScreen && screenFor(matrices)?.memory.bytes) || 0;
}

export function planHost(sized: Sized, options: RuntimeOptions): HostBlueprint {
  const needs = { ...sized.needs, screenBytes: screenBytesOf(sized, options) };
  const machine = options.machine ?? memoryLimits();
  const plan = (own: Needs, chosen: PlanOptions): Plans => {
    const plans = planMemory(own, chosen, machine);
    const context = Math.min(options.leastContext ?? 0, needs.maxContext);
    const isShort = chosen.context === undefined && plans.memory.context < context;
    return isShort ? planMemory(own, { ...chosen, context }, machine) : plans;
  };
  return { ...sized, ...planWithHead(needs, sized.predictionHead, options, plan) };
}
