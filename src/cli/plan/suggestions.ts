// A few well-known models, planned from their shapes alone, so that asking needs no network.
import { cpuCores } from "../../platform/cores.js";
import { findModel } from "../../platform/stores/catalogue.js";
import { type Needs, planMemory } from "../../policy/plan.js";
import { asOutcome, type Candidate, compare, type Offer, type Outcome } from "./candidates.js";
import type { Planner } from "./planner.js";

const [KIB, MIB] = [2 ** 10, 2 ** 20];

interface Shape {
  readonly name: string;
  readonly bytes: number;
  readonly trunkBytes: number;
  readonly layers: number;
  readonly expertsPerLayer: number;
  readonly expertsPerToken: number;
  /** Of one expert. */
  readonly expertBytes: number;
  readonly maxContext: number;
  readonly kvBytesPerToken: number;
}

/** Worked out from each model's published settings and the encodings of its file. */
const WELL_KNOWN: readonly Shape[] = [
  {
    name: "hf:ibm-granite/granite-3.1-1b-a400m-instruct",
    bytes: 2.67e9,
    trunkBytes: 0.25e9,
    layers: 24,
    expertsPerLayer: 32,
    expertsPerToken: 8,
    expertBytes: 3 * MIB,
    maxContext: 131072,
    kvBytesPerToken: 48 * KIB,
  },
  {
    name: "hf:ggml-org/gpt-oss-20b-GGUF:MXFP4",
    bytes: 12.1e9,
    trunkBytes: 1.33e9,
    layers: 24,
    expertsPerLayer: 32,
    expertsPerToken: 4,
    expertBytes: 12.6 * MIB,
    maxContext: 131072,
    kvBytesPerToken: 24 * KIB,
  },
  {
    name: "hf:unsloth/Qwen3.6-35B-A3B-GGUF:UD-Q4_K_M",
    bytes: 22.1e9,
    trunkBytes: 2e9,
    layers: 40,
    expertsPerLayer: 256,
    expertsPerToken: 8,
    expertBytes: 1.82 * MIB,
    maxContext: 262144,
    kvBytesPerToken: 20 * KIB,
  },
  {
    name: "hf:ggml-org/gpt-oss-120b-GGUF:MXFP4",
    bytes: 63.4e9,
    trunkBytes: 1.84e9,
    layers: 36,
    expertsPerLayer: 128,
    expertsPerToken: 4,
    expertBytes: 12.6 * MIB,
    maxContext: 131072,
    kvBytesPerToken: 36 * KIB,
  },
];

/** What a shape leaves out is small beside its weights, and is given one round figure for all. */
function needsOf(shape: Shape): Needs {
  const { trunkBytes, layers, expertBytes, expertsPerLayer, expertsPerToken, maxContext, kvBytesPerToken } = shape;
  return {
    runtimeBytes: 280 * MIB,
    trunkBytes,
    trunkBytesPerToken: trunkBytes,
    expertLayers: Array(layers).fill({ slotBytes: expertBytes, storedBytes: expertBytes }),
    expertsPerLayer,
    expertsPerToken,
    maxContext,
    snapshotBytes: 0,
    sequenceBytes: (context: number): number => context * kvBytesPerToken,
    scratchBytes: (chunk: number): number => 16 * MIB + chunk * 128 * KIB,
  };
}

export function suggestModels(planner: Planner): Promise<Candidate[]> {
  const { runtime } = planner;
  const threads = runtime.threads ?? cpuCores().threads;
  const planOne = (shape: Shape): [Offer, Outcome] => {
    const { name, bytes } = shape;
    const offer = { name, bytes, downloaded: findModel(name) !== undefined };
    try {
      return [offer, { plan: planMemory(needsOf(shape), runtime, runtime.machine).memory, threads }];
    } catch (error) {
      return [offer, asOutcome(error)];
    }
  };
  return compare(planner, WELL_KNOWN.map(planOne));
}
