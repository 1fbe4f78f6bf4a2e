import type { CardLink } from "../../backends/gpu/link.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import { buildModel } from "../../models/registry.js";
import { sum } from "../../numbers.js";
import type { CardPool } from "../../policy/placement/layout.js";
import type { MemoryPlan } from "../../policy/plan.js";
import { type Needs, OverBudget } from "../../policy/plan.js";
import type { Blueprint } from "./blueprint.js";
import { budgetOf, type CardPlan, planCards, usesCards } from "./card-plan.js";
import { noGpu, reportCards } from "./card-report.js";
import { type HostBlueprint, planHost, type Sized } from "./host-plan.js";
import type { OpenCards } from "./open-cards.js";
import { plannedDrafts, type RuntimeOptions } from "./options.js";
import { measureNeeds } from "./sizing.js";

/** Of the cards' memory, for the sequences that `--parallel auto` adds. */
const STATE_SHARE = 1 / 3;

/** With cards, a sequence keeps a copy of its fixed state from which to replay, and the drivers take RAM too. */
const besideCards = <T extends Needs>(needs: T, links: readonly CardLink[]): T => ({
  ...needs,
  runtimeBytes: needs.runtimeBytes + sum(links.map(({ device }: CardLink): number => device.hostBytes)),
  sequenceBytes: (context: number): number => needs.sequenceBytes(context) + needs.snapshotBytes,
});

/** The plan that the CPU could take over, if one fits. Otherwise one that counts on the cards to take the trunk. */
function startingPlan(
  sized: Sized,
  options: RuntimeOptions,
  links: readonly CardLink[],
): { host: HostBlueprint; cardOnlyBytes: number } {
  const needs = besideCards(sized.needs, links);
  const plan = (trunkBytes: number): HostBlueprint => {
    const host = planHost({ ...sized, needs: { ...needs, trunkBytes } }, options);
    const { context, sequences } = host.memory;
    const vramBytes = sum(links.map((link: CardLink): number => budgetOf(link, links, options.vramBytes)));
    const most = Math.max(1, Math.floor((vramBytes * STATE_SHARE) / sized.needs.sequenceBytes(context)));
    return options.sequences === "auto" && sequences > most
      ? planHost(host, { ...options, context, sequences: most })
      : host;
  };
  try {
    return { host: plan(needs.trunkBytes), cardOnlyBytes: 0 };
  } catch (error) {
    if (!(error instanceof OverBudget)) throw error;
    return { host: plan(0), cardOnlyBytes: needs.trunkBytes };
  }
}

/** Builds the model again with its sites in their places, and divides the RAM that the cards have withCards. */
async function planRemainingRam(
  checkpoint: Checkpoint,
  host: HostBlueprint,
  plan: CardPlan,
  options: RuntimeOptions,
  links: readonly CardLink[],
): Promise<HostBlueprint> {
  const { places, pools, usedBytes } = plan.candidates[0].layout;
  const maxRegionBytes = links.map(({ device }: CardLink): number => device.maxRegionBytes);
  const model = buildModel(checkpoint, host.model.parts.trunk.form, { places, maxRegionBytes });
  const unifiedBytes = sum(usedBytes.filter((_: number, card: number): boolean => plan.hardware.cards[card].unified));
  const needs = {
    ...besideCards(
      measureNeeds(model, host.arithmetic, host.threads, options.reservedBytes ?? 0, plannedDrafts(host.draft)),
      links,
    ),
    onCards: pools.map(({ slotBytes, slots }: CardPool) => ({ slotBytes, slots })),
    unifiedBytes,
  };
  const { context, sequences } = host.memory;
  return planHost({ ...host, model, needs }, { ...options, context, sequences, chunk: plan.chunk });
}

/** Snapshots outlast a card's failure, so a sequence keeps no more than the CPU's own plan has room for. */
function withSnapshotsOf(fallback: HostBlueprint, { memory, needs }: HostBlueprint): MemoryPlan {
  const snapshots = Math.min(memory.snapshots, fallback.memory.snapshots);
  const savedBytes = (memory.snapshots - snapshots) * memory.sequences * needs.snapshotBytes;
  return {
    ...memory,
    snapshots,
    stateBytes: memory.stateBytes - savedBytes,
    totalBytes: memory.totalBytes - savedBytes,
  };
}

/** `heat` is the saved share of each expert. */
export async function planWithCards(
  checkpoint: Checkpoint,
  sized: Sized,
  options: RuntimeOptions,
  cards: OpenCards,
  heat: Float32Array | undefined,
): Promise<Blueprint> {
  const { links, insisted, declined } = cards;
  const alone = (gpu: Blueprint["gpu"]): Blueprint => ({ ...planHost(sized, options), gpu });
  try {
    const { host, cardOnlyBytes } = startingPlan(sized, options, links);
    const { budgetBytes, totalBytes, expertCacheBytes, trunkBytes } = host.memory;
    const optionalBytes = trunkBytes - host.needs.trunkBytes;
    const spareBytes = budgetBytes - totalBytes + expertCacheBytes + optionalBytes - cardOnlyBytes;
    const plan = await planCards(host, spareBytes, cards, options, heat);
    const gpu = reportCards(plan, links, declined, options.place);
    // Closing a card does not give its driver's RAM back.
    if (!usesCards(plan) && !insisted) return cardOnlyBytes === 0 ? { ...host, gpu } : alone(gpu);
    const fallback = cardOnlyBytes === 0 ? host : undefined;
    const withCards = await planRemainingRam(checkpoint, host, plan, options, links);
    // The second plan had its context and its cards' share chosen for it, so its minimum is not the user's.
    const { minimumBytes, minimumContext } = (fallback ?? withCards).memory;
    return {
      ...withCards,
      memory: { ...withSnapshotsOf(fallback ?? withCards, withCards), minimumBytes, minimumContext },
      gpu,
      cards: { plan, fallback },
    };
  } catch (error) {
    if (error instanceof OverBudget && !insisted)
      return alone(noGpu([...declined, "No GPU is used, because --ram has no room for its driver"]));
    if (error instanceof OverBudget) throw error;
    await cards.giveUp(error);
    return alone(noGpu(declined));
  }
}
