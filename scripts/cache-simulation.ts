import { Eviction } from "../src/policy/eviction.js";
import { equalBanks, Heat } from "../src/policy/heat.js";

/** The chosen experts of each token and layer: `[tokens][layers][chosen]`. */
export interface Trace {
  expertsPerLayer: number;
  tokens: number[][][];
}

/** What a cache asks of a policy. */
interface Policy {
  beginToken(): void;
  use(layer: number, experts: readonly number[]): void;
  setEvictable(id: number, evictable: boolean): void;
  coldest(): number;
}

export type PolicyMaker = (layers: number, expertsPerLayer: number) => Policy;

/** Evicts the lowest count of uses, each use counting `growth` times more than one a token earlier; then the oldest. */
function counting(firstWeight: number, growth: number): PolicyMaker {
  return (layers: number, expertsPerLayer: number): Policy => {
    const counts = new Float64Array(layers * expertsPerLayer);
    const lastUses = new Float64Array(counts.length);
    const evictable = new Uint8Array(counts.length);
    const colder = (a: number, b: number): boolean => (counts[a] - counts[b] || lastUses[a] - lastUses[b]) < 0;
    let weight = firstWeight;
    let uses = 0;
    return {
      beginToken(): void {
        weight *= growth;
      },
      use(layer: number, experts: readonly number[]): void {
        for (const expert of experts) {
          counts[layer * expertsPerLayer + expert] += weight;
          lastUses[layer * expertsPerLayer + expert] = ++uses;
        }
      },
      setEvictable(id: number, may: boolean): void {
        evictable[id] = Number(may);
      },
      coldest(): number {
        let coldest = -1;
        for (let id = 0; id < counts.length; id++)
          if (evictable[id] && (coldest < 0 || colder(id, coldest))) coldest = id;
        return coldest;
      },
    };
  };
}

function byHeat(layers: number, expertsPerLayer: number): Policy {
  const heat = new Heat(equalBanks(layers, expertsPerLayer));
  const eviction = new Eviction(heat);
  const [rows, banks] = [new Int32Array(expertsPerLayer).fill(1), [...heat.banks.keys()]];
  return {
    beginToken: (): void => heat.beginPass({ decode: 1, prefill: 0, endsPrompt: false }),
    use: (layer: number, experts: readonly number[]): void => heat.observe(layer, { experts, rows, tokens: 1 }),
    setEvictable: (id: number, evictable: boolean): void => eviction.setEvictable(id, evictable),
    coldest: (): number => eviction.coldest(banks),
  };
}

export const POLICIES = {
  lru: counting(0, 1),
  lfu: counting(1, 1),
  decay: counting(1, 2 ** (1 / 32)),
  heat: byHeat,
} satisfies Record<string, PolicyMaker>;

/** The percentage of hits of a cache that starts empty, admits every miss, and pins the experts of the running layer. */
export function hitPercent({ expertsPerLayer, tokens }: Trace, residentShare: number, makePolicy: PolicyMaker): number {
  const layers = tokens[0].length;
  const policy = makePolicy(layers, expertsPerLayer);
  const slots = Math.round(layers * expertsPerLayer * residentShare);
  const residents = new Set<number>();
  let [hits, uses] = [0, 0];

  function runLayer(ids: number[]): void {
    const misses = ids.filter((id: number): boolean => !residents.has(id));
    for (const id of ids) policy.setEvictable(id, false);
    for (const id of misses) {
      if (residents.size === slots) {
        const evicted = policy.coldest();
        residents.delete(evicted);
        policy.setEvictable(evicted, false);
      }
      residents.add(id);
    }
    for (const id of ids) policy.setEvictable(id, true);
    hits += ids.length - misses.length;
    uses += ids.length;
  }

  for (const token of tokens) {
    policy.beginToken();
    for (const [layer, experts] of token.entries()) {
      policy.use(layer, experts);
      runLayer(experts.map((expert: number): number => layer * expertsPerLayer + expert));
    }
  }
  return (100 * hits) / uses;
}
