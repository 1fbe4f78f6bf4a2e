import type { BackendChoice } from "../../backends/select.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import type { BuiltModel } from "../../models/registry.js";
import { screenFor } from "../../pass/head.js";
import { cpuCores } from "../../platform/cores.js";
import { memoryLimits } from "../../platform/memory.js";
import { HOST } from "../../policy/placement/layout.js";
import { type CachePlan, type MemoryPlan, planMemory } from "../../policy/plan.js";
import type { ModelFacts } from "./facts.js";
import { factsOf } from "./facts.js";
import type { Precision, RuntimeOptions } from "./options.js";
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
}

export interface HostBlueprint extends Sized {
  readonly memory: MemoryPlan;
  readonly cache: CachePlan;
}

export async function sizeModel(
  checkpoint: Checkpoint,
  model: BuiltModel,
  choice: BackendChoice,
  options: RuntimeOptions,
): Promise<Sized> {
  const cores = cpuCores();
  const threads = Math.min(options.threads ?? cores.threads, choice.maxThreads);
  // Where all cores are alike, so are any further threads that the user asks for.
  const fastThreads = cores.fastThreads < cores.threads ? Math.min(cores.fastThreads, threads) : threads;
  const precision = options.precision ?? "high";
  const arithmetic = ARITHMETIC[precision];
  const needs = measureNeeds(model, arithmetic, threads, options.reservedBytes ?? 0);
  return { model, facts: factsOf(checkpoint, model), choice, threads, fastThreads, precision, arithmetic, needs };
}

function screenBytesOf({ model, choice, precision }: Sized, { head = "auto" }: RuntimeOptions): number {
  const { site, matrices } = model.network.parts.head;
  const mayScreen = head === "auto" && precision !== "exact" && choice.name !== "baseline" && site.place === HOST;
  return (mayScreen && screenFor(matrices)?.memory.bytes) || 0;
}

export function planHost(sized: Sized, options: RuntimeOptions): HostBlueprint {
  const needs = { ...sized.needs, screenBytes: screenBytesOf(sized, options) };
  const machine = options.machine ?? memoryLimits();
  const plans = planMemory(needs, options, machine);
  const context = Math.min(options.leastContext ?? 0, needs.maxContext);
  const isShort = options.context === undefined && plans.memory.context < context;
  return { ...sized, ...(isShort ? planMemory(needs, { ...options, context }, machine) : plans) };
}
