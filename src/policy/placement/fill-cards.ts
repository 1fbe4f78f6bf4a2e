import { sum } from "../../numbers.js";
import {
  type Bank,
  type CardPool,
  type CardSpec,
  type Component,
  expertsAt,
  type Hardware,
  HOST,
  type Layout,
  type Workload,
} from "./layout.js";

/** Components that are placed together: a whole layer, or the head. */
interface Unit {
  readonly layer: number;
  readonly members: readonly number[];
}

export const cardBytes = ({ weightBytes, stateBytes }: Component): number => weightBytes + stateBytes;

/** Memory traffic saved per token, per byte of VRAM. */
export const priceOf = (components: readonly Component[]): number =>
  sum(components.map(({ bytesPerToken }: Component): number => bytesPerToken)) / sum(components.map(cardBytes));

/** Gives the price of the hottest expert that would not fit in so many bytes: the chance that a token uses it. */
export function expertPrices({ banks, expertsPerLayer, expertsPerToken, heat }: Workload): (bytes: number) => number {
  const prices = heat?.slice().sort().reverse();
  const meanBytes = sum(banks.map(({ slotBytes }: Bank): number => slotBytes)) / banks.length;
  return (bytes: number): number => {
    const rank = Math.floor(bytes / meanBytes);
    return rank < banks.length * expertsPerLayer ? (prices?.[rank] ?? expertsPerToken / expertsPerLayer) : 0;
  };
}

function unitsOf({ components }: Workload): Unit[] {
  const members = new Map<number, number[]>();
  components.forEach(({ layer }, index) => void members.set(layer, [...(members.get(layer) ?? []), index]));
  const price = (unit: Unit): number => priceOf(unit.members.map((index: number): Component => components[index]));
  // Prices that are nearly equal count as equal, which keeps neighbouring layers together.
  const grade = (unit: Unit): number => Math.round(price(unit) * 10);
  return Array.from(members, ([layer, members]): Unit => ({ layer, members })).sort((a, b) => grade(b) - grade(a));
}

/**
 * Gives each layer to the first of `cardsFor(layer)` that has room, dearest first. A layer stays on the host if the
 * experts that it would push out are worth more, by `expertPrice` of the room that is left.
 */
export function placeTrunk(
  workload: Workload,
  { host, cards }: Hardware,
  cardsFor: (layer: number) => readonly number[],
  expertPrice: (bytes: number) => number,
): number[] {
  const { components } = workload;
  const places = components.map((): number => HOST);
  const room = cards.map(({ budgetBytes, scratchBytes }: CardSpec): number => budgetBytes - scratchBytes);
  // Weights only move within unified memory, but state there is a second copy.
  let sharedRoom = host.spareBytes - sum(cards.map((card: CardSpec): number => (card.unified ? card.scratchBytes : 0)));
  for (const { layer, members } of unitsOf(workload)) {
    for (const card of cardsFor(layer)) {
      const runs = (index: number): boolean => !components[index].lacks[card];
      const able = members.filter((index) => runs(index) && runs(components[index].parent ?? index));
      const parts = able.map((index: number): Component => components[index]);
      const bytes = sum(parts.map(cardBytes));
      const sharedBytes = cards[card].unified ? sum(parts.map(({ stateBytes }): number => stateBytes)) : 0;
      if (able.length === 0 || bytes > room[card] || (cards[card].unified && sharedBytes > sharedRoom)) continue;
      if (priceOf(parts) < expertPrice(room[card] - bytes)) continue;
      for (const index of able) places[index] = card;
      room[card] -= bytes;
      sharedRoom -= sharedBytes;
      break;
    }
  }
  return places;
}

/** Pools for this card's experts, in which every size has the same share. */
function fitPools(
  { banks, expertsPerLayer, expertsPerToken }: Workload,
  homes: Layout["homes"],
  card: number,
  bytes: number,
): CardPool[] {
  const counts = new Map<number, number>();
  banks.forEach(({ slotBytes }: Bank, index: number): void => {
    const own = expertsAt(homes[index], card, expertsPerLayer);
    if (own > 0) counts.set(slotBytes, (counts.get(slotBytes) ?? 0) + own);
  });
  const allBytes = sum(Array.from(counts, ([slotBytes, experts]): number => slotBytes * experts));
  // A card without room for all needs one more slot, through which a long prompt's other experts pass.
  const share = allBytes <= bytes ? 1 : (bytes - Math.max(...counts.keys())) / allBytes;
  return Array.from(counts, ([slotBytes, experts]) => ({
    card,
    slotBytes,
    experts,
    chosenShare: expertsPerToken / expertsPerLayer,
    slots: Math.floor(experts * share),
  }));
}

export const stagingBytes = (pools: readonly CardPool[]): number =>
  Math.max(0, ...pools.map(({ slots, experts, slotBytes }: CardPool): number => (slots < experts ? slotBytes : 0)));

/** Completes a layout: what the trunk leaves of each card goes to the experts whose home it is. */
export function fillWithExperts(
  workload: Workload,
  { host, cards }: Hardware,
  places: readonly number[],
  wantedHomes: Layout["homes"],
): Layout {
  const { components, banks, expertsPerLayer } = workload;
  const able = wantedHomes.map((homes, bank) => homes.filter((card: number): boolean => !banks[bank].lacks[card]));
  const trunkOn = (card: number): Component[] => components.filter((_, index): boolean => places[index] === card);
  const expertBytes = sum(banks.map(({ slotBytes }: Bank): number => slotBytes * expertsPerLayer));
  const sharedState = sum(components.map((part, i): number => (cards[places[i]]?.unified ? part.stateBytes : 0)));
  let sharedRoom = host.spareBytes - sharedState - sum(cards.map((card) => (card.unified ? card.scratchBytes : 0)));
  // The cache in RAM follows the routing faster than a card does, so where both draw on one memory it keeps half.
  if (sharedRoom < expertBytes) sharedRoom /= 2;

  const pools: CardPool[] = [];
  const usedBytes = cards.map(({ budgetBytes, scratchBytes, unified }: CardSpec, card: number): number => {
    const trunkBytes = sum(trunkOn(card).map(cardBytes));
    const commonBytes = sum(banks.map((bank, index): number => (able[index].includes(card) ? bank.commonBytes : 0)));
    const room = Math.min(budgetBytes - scratchBytes - trunkBytes, unified ? sharedRoom : Infinity) - commonBytes;
    const own = fitPools(workload, able, card, room).filter(({ slots }: CardPool): boolean => slots > 0);
    if (own.length === 0) return trunkOn(card).length > 0 ? scratchBytes + trunkBytes : 0;
    pools.push(...own);
    const bytes = commonBytes + stagingBytes(own) + sum(own.map(({ slots, slotBytes }) => slots * slotBytes));
    if (unified) sharedRoom -= bytes;
    return scratchBytes + trunkBytes + bytes;
  });
  // A card without slots for a bank keeps its turn, so that the other cards' shares stay as they were counted.
  return { places, homes: able, pools, usedBytes };
}
