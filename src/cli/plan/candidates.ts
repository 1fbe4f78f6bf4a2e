// Several models side by side: a repository's quantisations, or suggestions.
import { formatBytes, TierwiseError } from "../../errors.js";
import { HubError } from "../../platform/hub/refusals.js";
import { OverBudget } from "../../policy/plan.js";
import { formatPercent, formatRate, printTable } from "../output.js";
import { freeDownloadBytes, type Planned, type Planner } from "./planner.js";

export interface Offer {
  readonly name: string;
  readonly bytes: number;
  readonly downloaded: boolean;
}

/** A model's plan, or its refusal. */
export type Outcome = (Pick<Planned, "plan" | "threads"> & Partial<Planned>) | TierwiseError;

export interface Candidate extends Offer {
  readonly fits: boolean;
  readonly minimumBytes?: number;
  readonly residentShare?: number;
  readonly trunk?: string;
  readonly decodeTokensPerSecond?: number;
  /** Why it cannot run. */
  readonly problem?: string;
}

/** A fault of one model is its row's outcome. One of the hub ends the comparison. */
export function asOutcome(error: unknown): Outcome {
  if (error instanceof TierwiseError && !(error instanceof HubError)) return error;
  throw error;
}

async function judge(planner: Planner, offer: Offer, outcome: Outcome): Promise<Candidate> {
  if (outcome instanceof TierwiseError) {
    const minimumBytes = outcome instanceof OverBudget ? outcome.minimumBytes : undefined;
    return { ...offer, fits: false, minimumBytes, problem: outcome.message };
  }
  const { minimumBytes, residentShare } = outcome.plan;
  const { decodeTokensPerSecond } = await planner.estimate(outcome);
  return { ...offer, fits: true, minimumBytes, residentShare, trunk: outcome.trunk, decodeTokensPerSecond };
}

/** From the smallest. The plans are all made first, so that nothing else runs while a bandwidth is measured. */
export async function compare(planner: Planner, plans: readonly [Offer, Outcome][]): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  for (const [offer, outcome] of plans) candidates.push(await judge(planner, offer, outcome));
  return candidates.sort((a: Candidate, b: Candidate): number => a.bytes - b.bytes);
}

function fitOf({ fits, minimumBytes, residentShare = 0, trunk = "keep" }: Candidate): string {
  if (!fits) return minimumBytes === undefined ? "unsupported" : `no: needs ${formatBytes(minimumBytes)}`;
  const share = residentShare === 1 ? "wholly" : `with ${formatPercent(residentShare)} of the experts`;
  return trunk === "keep" ? share : `${share}, trunk as ${trunk}`;
}

export function printCandidates(candidates: readonly Candidate[], speedTitle: string): void {
  const freeBytes = freeDownloadBytes();
  const rowOf = (candidate: Candidate): string[] => {
    const { name, bytes, downloaded, decodeTokensPerSecond: speed } = candidate;
    const place = downloaded ? ", already here" : bytes > freeBytes ? ", over the free disk" : "";
    return [name, formatBytes(bytes) + place, fitOf(candidate), speed ? `up to ${formatRate(speed)}` : ""];
  };
  printTable(["Name", "Size", "Fits in memory", speedTitle], candidates.map(rowOf));
}
