// Times a layout by playing a trace through it, with a clock for the host and for each card. It takes the residents
// from the real policy, and nothing from the placer's estimate, which it is there to judge.

import type { Demand, PassRows } from "../../src/policy/heat.js";
import { equalBanks, Heat } from "../../src/policy/heat.js";
import { type Component, type Hardware, HOST, type Layout, type Workload } from "../../src/policy/placement/layout.js";
import { Residency } from "../../src/policy/residency.js";
import { ExpertDirectory } from "../../src/store/experts/directory.js";
import type { Trace } from "../cache-simulation.js";

const ISSUE_SECONDS = 1.5e-6;
/** An upload of the selection, two roundings, two lists of products and the gate. */
const EXPERT_CALLS = 6;
/** One thread copies a promoted expert into pinned memory, and then the bus carries it. */
const COPY_BYTES_PER_SECOND = 12e9;
const BUS_BYTES_PER_SECOND = 12e9;

export interface Replayed {
  /** All of these are of the decoded tokens. */
  readonly tokenSeconds: number;
  readonly hitRate: number;
  readonly swapsPerToken: number;
}

export function demandOf(tokens: readonly number[][][], bank: number, expertsPerLayer: number): Demand {
  const rows = new Int32Array(expertsPerLayer);
  const experts: number[] = [];
  for (const token of tokens) for (const expert of token[bank]) if (rows[expert]++ === 0) experts.push(expert);
  return { experts, rows, tokens: tokens.length };
}

/** A trace whose first half is the prompt, in one pass, and whose second half is the answer. By pass and bank. */
export function passesOf({ tokens, expertsPerLayer }: Trace): Demand[][] {
  const half = tokens.length >> 1;
  const passes = [tokens.slice(0, half), ...tokens.slice(half).map((token: number[][]) => [token])];
  return passes.map((pass) => tokens[0].map((_, bank): Demand => demandOf(pass, bank, expertsPerLayer)));
}

class Clocks {
  host = 0;
  bus = 0;
  readonly cards: number[];

  constructor(private readonly hardware: Hardware) {
    this.cards = hardware.cards.map((): number => 0);
  }

  compute(place: number, bytes: number, calls: number): void {
    if (place === HOST) {
      this.host += bytes / this.hardware.host.bytesPerSecond;
      return;
    }
    const { bytesPerSecond, callSeconds } = this.hardware.cards[place];
    this.cards[place] = Math.max(this.cards[place], this.host) + calls * callSeconds + bytes / bytesPerSecond;
    this.host += calls * ISSUE_SECONDS;
  }

  /** A card's results reach the host some time after it has them. Even finished ones cost half of that to collect. */
  collect(place: number): void {
    if (place === HOST) return;
    const { waitSeconds } = this.hardware.cards[place];
    this.host = Math.max(this.host + waitSeconds / 2, this.cards[place] + waitSeconds);
  }

  swap(bytes: number): void {
    this.host += bytes / COPY_BYTES_PER_SECOND;
    this.bus = Math.max(this.bus, this.host) + bytes / BUS_BYTES_PER_SECOND;
  }
}

/** The experts in RAM, which give way to others in order of their last use. At first they are the first few of each bank. */
class RamCache {
  private readonly ids = new Set<number>();
  private readonly capacity: number;
  private readonly holdsAll: boolean;

  constructor({ components, banks, expertsPerLayer }: Workload, hardware: Hardware, layout: Layout, slots: Int32Array) {
    let bytes = hardware.host.spareBytes;
    for (const [i, { weightBytes }] of components.entries()) if (layout.places[i] !== HOST) bytes += weightBytes;
    for (const [card, { unified }] of hardware.cards.entries()) if (unified) bytes -= layout.usedBytes[card];
    this.capacity = (bytes * banks.length) / banks.reduce((all, bank): number => all + bank.slotBytes, 0);
    const rest = Array.from(slots.keys()).filter((id: number): boolean => slots[id] < 0);
    this.holdsAll = rest.length <= this.capacity;
    if (!this.holdsAll)
      for (const id of rest.sort((a, b) => (b % expertsPerLayer) - (a % expertsPerLayer))) this.use(id);
  }

  /** Whether it was there. */
  use(id: number): boolean {
    if (this.holdsAll) return true;
    const present = this.ids.delete(id);
    this.ids.add(id);
    if (this.ids.size > this.capacity) this.ids.delete(this.ids.values().next().value as number);
    return present;
  }

  release(id: number): void {
    this.ids.delete(id);
  }
}

export function replay(
  workload: Workload,
  hardware: Hardware,
  layout: Layout,
  passes: Demand[][],
  replans = true,
): Replayed {
  const { components, banks, expertsPerLayer } = workload;
  const { places, pools } = layout;
  const heat = new Heat(equalBanks(banks.length, expertsPerLayer));
  const directory = new ExpertDirectory(heat.ids);
  const { cardPools, cardSlots } = directory;
  const residency = new Residency(banks, layout, heat, directory, replans);
  const ram = new RamCache(workload, hardware, layout, cardSlots);
  const bankOf = components.map((_, index): number => banks.findIndex(({ router }): boolean => router === index));
  const childrenOf = components.map((_, index) => [...components.keys()].filter((i) => components[i].parent === index));
  // A card with a slot for each of a layer's experts looks them up itself, so the host does not wait for that router.
  const isRoutedOnCard = banks.map(({ router }, bank): boolean =>
    cardPools.subarray(bank * expertsPerLayer, (bank + 1) * expertsPerLayer).every((index: number): boolean => {
      const pool = pools[index];
      return pool?.card === places[router] && pool.slots === pool.experts;
    }),
  );
  let clocks = new Clocks(hardware);
  let [hits, uses, swaps] = [0, 0, 0];

  function runChildren(index: number): void {
    for (const child of childrenOf[index]) {
      const visits = places[child] !== places[index];
      if (visits) clocks.collect(places[index]);
      clocks.compute(places[child], components[child].bytesPerToken, components[child].kernelCalls);
      if (visits) clocks.collect(places[child]);
    }
  }

  function runExperts(bank: number, demand: Demand): void {
    const { slotBytes, router } = banks[bank];
    const counts = hardware.cards.map((): number => 0);
    let [missed, read] = [0, 0];
    for (const expert of demand.experts) {
      const id = bank * expertsPerLayer + expert;
      if (cardSlots[id] >= 0) counts[pools[cardPools[id]].card]++;
      else [missed, read] = [missed + 1, read + Number(!ram.use(id))];
    }
    const readsEnd = clocks.host + (read * slotBytes) / hardware.host.diskBytesPerSecond;
    for (const [card, count] of counts.entries()) if (count > 0) clocks.compute(card, count * slotBytes, EXPERT_CALLS);
    runChildren(router);
    clocks.compute(HOST, (missed - read) * slotBytes, 0);
    clocks.host = Math.max(clocks.host, readsEnd);
    clocks.compute(HOST, read * slotBytes, 0);
    heat.observe(bank, demand);
    for (const { promoted, evicted } of residency.promote(bank, demand)) {
      clocks.swap(slotBytes);
      ram.release(promoted);
      if (evicted >= 0) ram.use(evicted);
      swaps++;
    }
    for (const [card, count] of counts.entries()) if (count > 0 && card !== places[router]) clocks.collect(card);
    hits += demand.experts.length - missed;
    uses += demand.experts.length;
  }

  function runPass(demands: Demand[], rows: PassRows): void {
    heat.beginPass(rows);
    let stream = HOST;
    clocks.host = Math.max(clocks.host, clocks.bus);
    components.forEach(({ parent, bytesPerToken, kernelCalls }: Component, index: number): void => {
      if (parent !== undefined) return;
      if (places[index] !== stream) clocks.collect(stream);
      stream = places[index];
      clocks.compute(stream, bytesPerToken, kernelCalls);
      if (bankOf[index] < 0) runChildren(index);
      else {
        if (!isRoutedOnCard[bankOf[index]]) clocks.collect(stream);
        runExperts(bankOf[index], demands[bankOf[index]]);
      }
    });
    clocks.collect(stream);
    residency.endPass();
  }

  const [prompt, ...answer] = passes;
  runPass(prompt, { decode: 0, prefill: prompt[0].tokens, endsPrompt: true });
  clocks = new Clocks(hardware);
  [hits, uses, swaps] = [0, 0, 0];
  for (const pass of answer) runPass(pass, { decode: 1, prefill: 0, endsPrompt: false });
  return { tokenSeconds: clocks.host / answer.length, hitRate: hits / uses, swapsPerToken: swaps / answer.length };
}
