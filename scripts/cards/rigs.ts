// A model and some machines, as numbers.

import { sum } from "../../src/numbers.js";
import type {
  Bank,
  CardSpec,
  Component,
  ComponentName,
  Hardware,
  Workload,
} from "../../src/policy/placement/layout.js";

const MB = 1e6;
const ATTENTION_INTERVAL = 4;

/** Layers of the sizes of Qwen3.6-35B-A3B's in Q4_K_M, with 32,768 tokens of context, and a head in proportion. */
export function qwenLike(layers: number, expertsPerLayer: number, expertsPerToken = 8): Workload {
  const components: Component[] = [];
  const banks: Bank[] = [];
  const add = (
    name: ComponentName,
    layer: number,
    weightsMB: number,
    kernelCalls: number,
    rest: Partial<Component> = {},
  ): number => {
    const weightBytes = Math.round(weightsMB * MB);
    return (
      components.push({
        name,
        layer,
        weightBytes,
        stateBytes: 0,
        bytesPerToken: weightBytes,
        kernelCalls,
        lacks: [],
        ...rest,
      }) - 1
    );
  };
  for (let layer = 0; layer < layers; layer++) {
    if ((layer + 1) % ATTENTION_INTERVAL === 0)
      add("attnproj", layer, 16.4, 13, { stateBytes: 67 * MB, bytesPerToken: 20 * MB });
    else
      add("dnout", layer, 4.7, 2, {
        parent: add("dnproj", layer, 16.5, 11, { stateBytes: 2.2 * MB, bytesPerToken: 21 * MB }),
      });
    const router = add("router", layer, 2.1, 5);
    add("shexp", layer, 2, 6, { parent: router });
    banks.push({ layer, router, slotBytes: layer % 2 ? 1769472 : 2039808, commonBytes: 0, lacks: [] });
  }
  add("lmhead", layers, (417 * layers) / 40, 3);
  return { components, banks, expertsPerLayer, expertsPerToken };
}

export const expertBytes = ({ banks, expertsPerLayer }: Workload): number =>
  sum(banks.map(({ slotBytes }: Bank): number => slotBytes * expertsPerLayer));

/** GB/s of weights, microseconds a call and a wait. They are made up, after the specifications of such cards. */
const KINDS = {
  fast: [750, 2, 15],
  middling: [360, 3, 20],
  older: [230, 4, 30],
  "on a riser": [300, 6, 150],
  slow: [90, 8, 50],
  "slower than the CPU": [30, 10, 60],
};

/** A kind of card, and its memory as a share of the experts' bytes. 8 GB are about 0.35 of Qwen3.6's. */
export type CardChoice = readonly [kind: keyof typeof KINDS, share: number];

export function hardwareOf(workload: Workload, cards: readonly CardChoice[], ramShare = 2): Hardware {
  const bytes = expertBytes(workload);
  const specOf = ([kind, share]: CardChoice): CardSpec => {
    const [gigabytes, callMicros, waitMicros] = KINDS[kind];
    const sizes = { budgetBytes: Math.floor(share * bytes), scratchBytes: Math.floor(bytes / 200), unified: false };
    return { ...sizes, bytesPerSecond: gigabytes * 1e9, callSeconds: callMicros / 1e6, waitSeconds: waitMicros / 1e6 };
  };
  return {
    host: { bytesPerSecond: 55e9, diskBytesPerSecond: 3e9, spareBytes: ramShare * bytes },
    cards: cards.map(specOf),
  };
}

/** Pairs of unequal cards, and the share of the experts that RAM holds. */
export const PAIRS: readonly (readonly [CardChoice, CardChoice, ramShare?: number])[] = [
  [
    ["middling", 0.35],
    ["older", 0.35],
  ],
  [
    ["older", 0.35],
    ["fast", 0.55],
  ],
  [
    ["fast", 0.15],
    ["older", 0.8],
  ],
  [
    ["fast", 1.1],
    ["slow", 0.35],
  ],
  [
    ["middling", 0.25],
    ["slow", 0.5],
  ],
  [
    ["middling", 0.35],
    ["on a riser", 0.35],
  ],
  [
    ["middling", 0.07],
    ["older", 0.15],
  ],
  [
    ["middling", 0.35],
    ["slower than the CPU", 0.35],
  ],
  [["middling", 0.25], ["slow", 0.35], 0.3],
];
