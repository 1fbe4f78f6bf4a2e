import type { Card } from "../../backends/gpu/device.js";
import type { GpuChoice } from "../../backends/gpu/select.js";
import type { HOMES, Placing } from "../../policy/placement/place-list.js";
import type { Machine, PlanOptions } from "../../policy/plan.js";

export const BACKENDS = ["auto", "baseline", "portable", "avx2", "avx512", "neon"] as const;
export const PRECISIONS = ["exact", "high", "fast"] as const;
export const TRUNKS = ["auto", "keep", "q8", "q4"] as const;
export const HEADS = ["auto", "full"] as const;

export type Precision = (typeof PRECISIONS)[number];

/** As `--draft` has it: a number is the count of drafts in every pass. */
export type Draft = "auto" | "off" | number;

/** The drafts that the plan keeps room for. `auto` takes more where a prompt's scratch memory holds them. */
export const plannedDrafts = (draft: Draft): number => (draft === "auto" ? 3 : draft === "off" ? 0 : draft);

/** Checked options, with sizes in bytes. What is absent is chosen automatically. */
export interface RuntimeOptions {
  ramBytes?: number;
  /** Plans for this much memory, in place of the machine's own. It is for questions, never for loading. */
  machine?: Machine;
  expertCacheBytes?: number;
  backend?: (typeof BACKENDS)[number];
  precision?: Precision;
  trunk?: (typeof TRUNKS)[number];
  head?: (typeof HEADS)[number];
  draft?: Draft;
  /** A GGUF with a prediction head. */
  draftModel?: string;
  /** A GGUF with a vision tower. */
  mmproj?: string;
  imageMaxTokens?: number;
  readAhead?: boolean;
  /** Cards to find, or some that were found. Without it none is used. */
  gpu?: GpuChoice | readonly Card[];
  /** For each card. */
  vramBytes?: number;
  place?: Placing;
  home?: (typeof HOMES)[number];
  /** Whether automatic placement may time the cards first. The default is true. */
  probe?: boolean;
  context?: number;
  /** An automatic context is raised to this many tokens, as far as the model allows. */
  leastContext?: number;
  threads?: number;
  chunk?: number;
  /** Leaves the output matrix out, which embeddings do not need. */
  embedsOnly?: boolean;
  /** `auto`, `off` or a file. */
  heat?: string;
  directIo?: "auto" | "on" | "off";
  /** Memory that other threads hold for this model, such as the tokenizer's. The plan counts it. */
  reservedBytes?: number;
  answerBytes?: PlanOptions["answerBytes"];
  /** How many sequences may exist at once. The default is 1, and `plan.sequences` has the outcome. */
  sequences?: number | "auto";
}
