import { storedBytes } from "../backends/matrix.js";
import { type BackendChoice, chooseBackend } from "../backends/select.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { type BuiltModel, buildModel } from "../models/registry.js";
import { cpuCores } from "../platform/cores.js";
import { memoryLimits } from "../platform/memory.js";
import { type CachePlan, type MemoryPlan, planMemory } from "../policy/plan.js";
import type { TrunkForm } from "../quant/encoders.js";
import type { Extent } from "../store/source.js";
import type { ModelFacts, Runtime, RuntimeOptions } from "./runtime-types.js";
import { type Arithmetic, measureNeeds } from "./sizing.js";
import { firstTrunkThatFits } from "./trunk-choice.js";

export const ARITHMETIC: Record<Runtime["precision"], Arithmetic> = {
  exact: { planes: 0, valueBytes: 4 },
  high: { planes: 2, valueBytes: 2 },
  fast: { planes: 1, valueBytes: 2 },
};

/** Every decision about a model that can be made before a weight is read. */
export interface Blueprint {
  readonly model: BuiltModel;
  readonly facts: ModelFacts;
  readonly choice: BackendChoice;
  readonly threads: number;
  readonly fastThreads: number;
  readonly precision: Runtime["precision"];
  readonly arithmetic: Arithmetic;
  readonly memory: MemoryPlan;
  readonly cache: CachePlan;
  readonly arenaBytes: number;
  /** The embeddings, when there is room to keep them in memory. */
  readonly heldEmbeddings?: Extent;
  /** Set when the trunk is quantised without the user having asked. */
  readonly trunkNotice?: string;
}

export function factsOf(checkpoint: Checkpoint, { architecture, parts }: BuiltModel): ModelFacts {
  const encodings: Record<string, number> = {};
  let parameters = 0;
  for (const { encoding, bytes, shape, scales } of checkpoint.tensors.values()) {
    encodings[encoding.name] = (encodings[encoding.name] ?? 0) + bytes + (scales?.bytes ?? 0);
    parameters += shape.reduce((a: number, b: number): number => a * b, 1);
  }
  for (const { experts, shapes } of checkpoint.expertRecords?.values() ?? []) {
    for (const shape of shapes) {
      encodings[shape.encoding.name] = (encodings[shape.encoding.name] ?? 0) + experts * storedBytes(shape);
      parameters += experts * shape.rows * shape.cols;
    }
  }
  const { layers, hidden, vocabulary, maxContext, expertsPerToken, banks } = parts;
  const expertsPerLayer = banks[0]?.experts ?? 0;
  return {
    architecture,
    layers,
    hidden,
    vocabulary,
    maxContext,
    expertsPerLayer,
    expertsPerToken,
    parameters,
    encodings,
  };
}

export function drawBlueprint(checkpoint: Checkpoint, options: RuntimeOptions): Promise<Blueprint> {
  const { trunk = "auto" } = options;
  const plan = (form: TrunkForm): Promise<Blueprint> => planModel(checkpoint, buildModel(checkpoint, form), options);
  return trunk === "auto" ? firstTrunkThatFits(plan) : plan(trunk);
}

async function planModel(checkpoint: Checkpoint, model: BuiltModel, options: RuntimeOptions): Promise<Blueprint> {
  const choice = chooseBackend(options.backend);
  const cores = cpuCores();
  const threads = Math.min(options.threads ?? cores.threads, choice.maxThreads);
  // Where all cores are alike, so are any further threads that the user asks for.
  const fastThreads = cores.fastThreads < cores.threads ? Math.min(cores.fastThreads, threads) : threads;
  const precision = options.precision ?? "high";
  const arithmetic = ARITHMETIC[precision];
  const needs = await measureNeeds(model, arithmetic, threads, options.reservedBytes ?? 0);
  const { memory, cache } = planMemory(needs, options, memoryLimits());
  const arenaBytes = needs.arenaBytes(memory.chunk);
  return {
    model,
    facts: factsOf(checkpoint, model),
    choice,
    threads,
    fastThreads,
    precision,
    arithmetic,
    memory,
    cache,
    arenaBytes,
    heldEmbeddings: cache.holdsOptional ? needs.embeddings : undefined,
  };
}
