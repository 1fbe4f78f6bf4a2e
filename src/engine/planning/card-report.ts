import { cardName } from "../../backends/gpu/device.js";
import type { CardLink } from "../../backends/gpu/link.js";
import { formatBytes } from "../../errors.js";
import { sum } from "../../numbers.js";
import { cardBytes, priceOf } from "../../policy/placement/fill-cards.js";
import { type CardPool, type Component, HOST } from "../../policy/placement/layout.js";
import { poolHitRate } from "../../policy/placement/token-time.js";
import type { CardPlan } from "./card-plan.js";
import type { RuntimeOptions } from "./options.js";

/** The parts add up to `usedBytes`. */
export interface CardUse {
  name: string;
  api: string;
  unified: boolean;
  budgetBytes: number;
  usedBytes: number;
  trunkBytes: number;
  stateBytes: number;
  scratchBytes: number;
  expertBytes: number;
  experts: number;
  /** Of weights in a one-token product, where that was measured. */
  bytesPerSecond?: number;
}

/** Where some layers of a component go, and why. Without a card, they stay on the CPU. */
export interface Decision {
  component: string;
  layers: number;
  bytes: number;
  card?: number;
  reason: string;
}

export interface GpuReport {
  cards: CardUse[];
  decisions: Decision[];
  /** Those that were compared, quickest first. They have speeds if the cards were probed. */
  layouts: { name: string; tokensPerSecond?: number }[];
  hostBytesPerSecond?: number;
  /** The share of expert uses that the cards are expected to serve. */
  hitRate: number;
  /** Why other cards, or all, are not used. */
  declined: string[];
}

const speed = (bytesPerSecond: number): string => `${formatBytes(bytesPerSecond)}/s`;

function whyOnHost(
  { hardware, probed, candidates, workload }: CardPlan,
  part: Component,
  place: RuntimeOptions["place"],
): string {
  const fastest = Math.max(...hardware.cards.map(({ bytesPerSecond }): number => bytesPerSecond));
  if (part.lacks.every(Boolean)) return `the card lacks ${part.lacks[0]}`;
  if (place === "off" || typeof place === "object") return "as --place says";
  const parent = part.parent === undefined ? undefined : workload.components[part.parent];
  if (parent?.lacks.every(Boolean)) return `it stays with its layer, for which the card lacks ${parent.lacks[0]}`;
  if (probed && fastest <= hardware.host.bytesPerSecond)
    return `the card reads ${speed(fastest)}, and the CPU ${speed(hardware.host.bytesPerSecond)}`;
  const isHostBound = ({ layout }: CardPlan["candidates"][number]): boolean =>
    layout.places.every((own) => own === HOST);
  if (isHostBound(candidates[0]) && !candidates.every(isHostBound))
    return "a token is estimated to be quicker this way";
  return place === "all" ? "no room for its layer" : "no room for its layer beside what is worth more";
}

function trunkDecisions(plan: CardPlan, place: RuntimeOptions["place"]): Decision[] {
  const decisions = new Map<string, Decision>();
  plan.workload.components.forEach((part: Component, index: number): void => {
    const own = plan.candidates[0].layout.places[index];
    const worth =
      typeof place === "object" ? "as --place says" : `a token reads ${priceOf([part]).toFixed(1)} of its size`;
    const reason = own === HOST ? whyOnHost(plan, part, place) : worth;
    const key = `${part.name} ${own} ${reason}`;
    const decision = decisions.get(key) ?? {
      component: part.name,
      layers: 0,
      bytes: 0,
      card: own === HOST ? undefined : own,
      reason,
    };
    decision.layers++;
    decision.bytes += cardBytes(part);
    decisions.set(key, decision);
  });
  return [...decisions.values()];
}

function expertDecisions({ workload, vram }: CardPlan): Decision[] {
  const { banks, expertsPerLayer } = workload;
  const unable = banks.filter(({ lacks }): boolean => lacks.every(Boolean));
  const placed = [...new Set(vram.pools.map(({ card }: CardPool): number => card))].map((card: number): Decision => {
    const pools = vram.pools.filter((pool: CardPool): boolean => pool.card === card);
    const [slots, experts] = [sum(pools.map((pool) => pool.slots)), sum(pools.map((pool) => pool.experts))];
    return {
      component: "experts",
      layers: vram.homes.filter((homes): boolean => homes.includes(card)).length,
      bytes: sum(pools.map((pool: CardPool): number => pool.slots * pool.slotBytes)),
      card,
      reason: slots === experts ? `all ${experts} fit` : `the hottest ${slots} of ${experts} fill the rest`,
    };
  });
  if (unable.length === 0) return placed;
  const bytes = sum(unable.map(({ slotBytes }): number => slotBytes * expertsPerLayer));
  return [
    ...placed,
    { component: "experts", layers: unable.length, bytes, reason: `the card lacks ${unable[0].lacks[0]}` },
  ];
}

function cardUse({ workload, hardware, candidates, probed }: CardPlan, { device }: CardLink, card: number): CardUse {
  const { places, pools, usedBytes } = candidates[0].layout;
  const { budgetBytes, unified, bytesPerSecond } = hardware.cards[card];
  const parts = workload.components.filter((_: Component, index: number): boolean => places[index] === card);
  const scratchBytes = usedBytes[card] > 0 ? hardware.cards[card].scratchBytes : 0;
  return {
    name: cardName(device.card),
    api: device.card.api,
    unified,
    budgetBytes,
    usedBytes: usedBytes[card],
    trunkBytes: sum(parts.map(({ weightBytes }: Component): number => weightBytes)),
    stateBytes: sum(parts.map(({ stateBytes }: Component): number => stateBytes)),
    scratchBytes,
    expertBytes: usedBytes[card] - scratchBytes - sum(parts.map(cardBytes)),
    experts: sum(pools.map((pool: CardPool): number => (pool.card === card ? pool.slots : 0))),
    bytesPerSecond: probed ? bytesPerSecond : undefined,
  };
}

export const noGpu = (declined: string[]): GpuReport => ({
  cards: [],
  decisions: [],
  layouts: [],
  hitRate: 0,
  declined,
});

export function reportCards(
  plan: CardPlan,
  links: readonly CardLink[],
  declined: string[],
  place: RuntimeOptions["place"],
): GpuReport {
  const { workload, probed, candidates, vram, hardware } = plan;
  const allExperts = workload.banks.length * workload.expertsPerLayer;
  return {
    cards: links.map((link: CardLink, card: number): CardUse => cardUse(plan, link, card)),
    decisions: [...trunkDecisions(plan, place), ...expertDecisions(plan)],
    layouts: candidates.map(({ name, seconds }) => ({ name, tokensPerSecond: probed ? 1 / seconds : undefined })),
    hostBytesPerSecond: probed ? hardware.host.bytesPerSecond : undefined,
    hitRate: sum(vram.pools.map((pool: CardPool): number => (poolHitRate(pool) * pool.experts) / allExperts)),
    declined,
  };
}
