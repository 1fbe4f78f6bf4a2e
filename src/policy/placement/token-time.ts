import { sum } from "../../numbers.js";
import { expectedHitRate } from "../heat.js";
import {
  type Bank,
  type CardPool,
  type Component,
  expertsAt,
  type Hardware,
  HOST,
  type Layout,
  poolIndex,
  type Workload,
} from "./layout.js";
import { slowestSeconds, type Worker } from "./slowest-worker.js";

/** The kernel calls of one group of experts: its uploads, two rounds of products with their roundings, and the gate. */
const GROUP_CALLS = 6;
/** What the host spends on issuing each of them, before it can begin on its own experts. */
const ISSUE_SECONDS = 1.5e-6;
/** On the traces, up to this share of the misses earn a slot, and fewer where few experts have one. */
const SWAPS_PER_MISS = 0.1;
/** One thread copies each promoted expert to where the card can fetch it. */
const COPY_BYTES_PER_SECOND = 10e9;

/** The share of a pool's uses that its residents serve. */
export const poolHitRate = ({ slots, experts, chosenShare }: CardPool): number =>
  expectedHitRate(slots / experts, chosenShare);

/** The share of all uses that go to the disk. */
function diskRate(workload: Workload, { host, cards }: Hardware, layout: Layout): number {
  const { components, banks, expertsPerLayer, expertsPerToken } = workload;
  const expertBytes = sum(banks.map(({ slotBytes }: Bank): number => slotBytes * expertsPerLayer));
  if (expertBytes === 0) return 0;
  const movedBytes = sum(components.map((part, i): number => (layout.places[i] === HOST ? 0 : part.weightBytes)));
  const sharedBytes = sum(layout.usedBytes.filter((_: number, card: number): boolean => cards[card].unified));
  const slotBytes = sum(layout.pools.map((pool: CardPool): number => pool.slots * pool.slotBytes));
  const residentShare = (host.spareBytes + movedBytes - sharedBytes + slotBytes) / expertBytes;
  return 1 - expectedHitRate(residentShare, expertsPerToken / expertsPerLayer);
}

function componentSeconds({ bytesPerToken, kernelCalls }: Component, place: number, { host, cards }: Hardware): number {
  if (place === HOST) return bytesPerToken / host.bytesPerSecond;
  return bytesPerToken / cards[place].bytesPerSecond + kernelCalls * cards[place].callSeconds;
}

/** A shared expert in its router's place runs while the other places compute routed ones. */
const overlaps = ({ name, parent }: Component, place: number, places: readonly number[]): boolean =>
  name === "shexp" && parent !== undefined && places[parent] === place;

/** Whether a router's card has all of its experts, so that the host need not wait to hear its choices. */
function routesAlone({ banks }: Workload, { places, homes, pools }: Layout, router: number): boolean {
  const bank = banks.findIndex((each: Bank): boolean => each.router === router);
  if (bank < 0 || homes[bank].length !== 1) return false;
  const pool = pools[poolIndex(pools, places[router], banks[bank].slotBytes)];
  return homes[bank][0] === places[router] && pool !== undefined && pool.slots === pool.experts;
}

/** Components run one after another, and the host waits whenever their results have to leave a card. */
function trunkSeconds(workload: Workload, hardware: Hardware, layout: Layout): number {
  const [{ components }, { places }] = [workload, layout];
  const leave = (from: number, to: number): number =>
    from === to || from === HOST ? 0 : hardware.cards[from].waitSeconds;
  let [seconds, stream] = [0, HOST];
  components.forEach((component: Component, index: number): void => {
    const { name, parent } = component;
    const place = places[index];
    if (!overlaps(component, place, places)) seconds += componentSeconds(component, place, hardware);
    seconds += leave(stream, place);
    if (parent === undefined) stream = place;
    else seconds += leave(place, stream);
    if (name === "lmhead" || (name === "router" && !routesAlone(workload, layout, index)))
      seconds += leave(place, HOST);
  });
  return seconds;
}

/** The host comes last. `sharedSeconds` is the work that the router's place has besides. */
function workersOf(
  workload: Workload,
  { host, cards }: Hardware,
  layout: Layout,
  bank: number,
  sharedSeconds: number,
): Worker[] {
  const { slotBytes, router } = workload.banks[bank];
  const [homes, routerPlace] = [layout.homes[bank], layout.places[router]];
  const busySeconds = (place: number): number => (place === routerPlace ? sharedSeconds : 0);
  const involved = routerPlace === HOST || homes.includes(routerPlace) ? homes : [...homes, routerPlace];
  let hostSeconds = busySeconds(HOST);
  const workers = involved.map((place: number): Worker => {
    const { bytesPerSecond, callSeconds, waitSeconds } = cards[place];
    const pool = layout.pools[poolIndex(layout.pools, place, slotBytes)];
    const share = expertsAt(homes, place, workload.expertsPerLayer) / workload.expertsPerLayer;
    const chance = pool ? poolHitRate(pool) * share : 0;
    // Half of a wait is taken to be the host's own work, which it has even when the card was done long before.
    const ownSeconds = GROUP_CALLS * ISSUE_SECONDS + (place === routerPlace ? 0 : waitSeconds / 2);
    hostSeconds += (1 - (1 - chance) ** workload.expertsPerToken) * ownSeconds;
    return {
      chance,
      busySeconds: busySeconds(place),
      startSeconds: GROUP_CALLS * callSeconds + (place === routerPlace ? 0 : waitSeconds),
      expertSeconds: slotBytes / bytesPerSecond,
    };
  });
  const chance = Math.max(0, 1 - sum(workers.map((worker: Worker): number => worker.chance)));
  return [
    ...workers,
    { chance, busySeconds: hostSeconds, startSeconds: 0, expertSeconds: slotBytes / host.bytesPerSecond },
  ];
}

/** The time to decode one token. Each layer's experts are computed side by side, wherever they are. */
export function tokenSeconds(workload: Workload, hardware: Hardware, layout: Layout): number {
  const { components, banks, expertsPerToken } = workload;
  const { places } = layout;
  const fromDisk = diskRate(workload, hardware, layout);
  const sharedSeconds = new Map<number | undefined, number>();
  for (const [i, part] of components.entries()) {
    if (!overlaps(part, places[i], places)) continue;
    sharedSeconds.set(part.parent, (sharedSeconds.get(part.parent) ?? 0) + componentSeconds(part, places[i], hardware));
  }
  const known = new Map<string, number>();
  const bankSeconds = ({ slotBytes, router }: Bank, index: number): number => {
    const workers = workersOf(workload, hardware, layout, index, sharedSeconds.get(router) ?? 0);
    const key = JSON.stringify(workers);
    known.set(key, known.get(key) ?? slowestSeconds(workers, expertsPerToken));
    const missed = workers[workers.length - 1].chance;
    const swapped = SWAPS_PER_MISS * missed * (1 - missed);
    const movingSeconds = fromDisk / hardware.host.diskBytesPerSecond + swapped / COPY_BYTES_PER_SECOND;
    return (known.get(key) as number) + expertsPerToken * slotBytes * movingSeconds;
  };
  return trunkSeconds(workload, hardware, layout) + sum(banks.map(bankSeconds));
}
