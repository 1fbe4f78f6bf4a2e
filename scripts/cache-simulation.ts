import { Heat } from "../src/policy/heat.js";

/** The chosen experts of each token and layer: `[tokens][layers][chosen]`. */
export interface Trace {
  expertsPerLayer: number;
  tokens: number[][][];
}

type Policy = Pick<Heat, "use" | "advance" | "coldest">;
export type PolicyMaker = (layers: number, expertsPerLayer: number) => Policy;

/** Evicts the lowest count of uses, each use counting `growth` times more than one a token earlier; then the oldest. */
function counting(firstWeight: number, growth: number): PolicyMaker {
  return (layers: number, expertsPerLayer: number): Policy => {
    const counts = new Float64Array(layers * expertsPerLayer);
    const lastUses = new Float64Array(counts.length);
    const colder = (a: number, b: number): boolean => (counts[a] - counts[b] || lastUses[a] - lastUses[b]) < 0;
    let weight = firstWeight;
    let uses = 0;
    return {
      use(id: number): void {
        counts[id] += weight;
        lastUses[id] = ++uses;
      },
      advance(): void {
        weight *= growth;
      },
      coldest(residents: Int32Array): number {
        let index = -1;
        for (let i = 0; i < residents.length; i++) {
          if (residents[i] >= 0 && (index < 0 || colder(residents[i], residents[index]))) index = i;
        }
        return index;
      },
    };
  };
}

export const POLICIES = {
  lru: counting(0, 1),
  lfu: counting(1, 1),
  decay: counting(1, 2 ** (1 / 32)),
  heat: (layers: number, expertsPerLayer: number): Policy => new Heat(layers, expertsPerLayer),
} satisfies Record<string, PolicyMaker>;

/** The percentage of hits of a cache that starts empty, admits every miss, and pins the experts of the running layer. */
export function hitPercent({ expertsPerLayer, tokens }: Trace, residentShare: number, makePolicy: PolicyMaker): number {
  const layers = tokens[0].length;
  const policy = makePolicy(layers, expertsPerLayer);
  const residents = new Int32Array(Math.round(layers * expertsPerLayer * residentShare));
  const slots = new Int32Array(layers * expertsPerLayer).fill(-1);
  let [filled, hits, uses] = [0, 0, 0];

  function runLayer(ids: number[]): void {
    const misses = ids.filter((id: number): boolean => slots[id] < 0);
    for (const id of ids) {
      policy.use(id, 1, 1);
      if (slots[id] >= 0) residents[slots[id]] = -1;
    }
    for (const id of misses) {
      const full = filled === residents.length;
      const slot = full ? policy.coldest(residents) : filled++;
      if (full) slots[residents[slot]] = -1;
      slots[id] = slot;
      residents[slot] = -1;
    }
    for (const id of ids) residents[slots[id]] = id;
    hits += ids.length - misses.length;
    uses += ids.length;
  }

  for (const token of tokens) {
    for (const [layer, experts] of token.entries()) {
      runLayer(experts.map((expert: number): number => layer * expertsPerLayer + expert));
    }
    policy.advance(1);
  }
  return (100 * hits) / uses;
}
