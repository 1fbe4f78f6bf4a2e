// What the placer knows of a model and a machine, and what it decides. All of it is numbers.

/** A place is the host, or the number of a card among those in use. */
export const HOST = -1;

/** `router` is a layer with experts, less its routed and shared experts. `mlp` is a dense feed-forward layer. */
export const COMPONENTS = ["lmhead", "dnproj", "dnout", "attnproj", "router", "shexp", "mlp", "ngram"] as const;
export type ComponentName = (typeof COMPONENTS)[number];

/** A part of the trunk that runs in one place, with its weights and its state. */
export interface Component {
  readonly name: ComponentName;
  /** The head's is the number of layers. */
  readonly layer: number;
  /** The index of the component that it runs in the middle of, as `dnout` and `shexp` do. */
  readonly parent?: number;
  readonly weightBytes: number;
  /** For every sequence, at the full context. */
  readonly stateBytes: number;
  /** What a token reads, state included. */
  readonly bytesPerToken: number;
  readonly kernelCalls: number;
  /** By card: why it cannot run there. */
  readonly lacks: readonly (string | undefined)[];
}

/** One layer's routed experts. */
export interface Bank {
  readonly layer: number;
  /** The index of the component that routes to them. */
  readonly router: number;
  readonly slotBytes: number;
  /** What each of its cards needs beside slots: biases, codebooks and a directory. */
  readonly commonBytes: number;
  readonly lacks: readonly (string | undefined)[];
}

export interface Workload {
  /** In the order in which they run. */
  readonly components: readonly Component[];
  readonly banks: readonly Bank[];
  readonly expertsPerLayer: number;
  readonly expertsPerToken: number;
  /** By expert id: the share of tokens that choose it, where that was saved. */
  readonly heat?: Float32Array;
}

export interface CardSpec {
  readonly budgetBytes: number;
  /** Taken from the budget as soon as the card holds anything. */
  readonly scratchBytes: number;
  /** Whether its memory comes out of the host's. */
  readonly unified: boolean;
  /** Of weights, in a one-token product. */
  readonly bytesPerSecond: number;
  /** What each kernel call adds, and each wait for the card. */
  readonly callSeconds: number;
  readonly waitSeconds: number;
}

export interface HostSpec {
  readonly bytesPerSecond: number;
  readonly diskBytesPerSecond: number;
  /** The RAM that is left for experts when nothing is on a card. */
  readonly spareBytes: number;
}

export interface Hardware {
  readonly host: HostSpec;
  readonly cards: readonly CardSpec[];
}

/** Equal slots on one card, for the experts of that size whose home it is. */
export interface CardPool {
  readonly card: number;
  readonly slotBytes: number;
  readonly slots: number;
  /** How many experts compete for them. */
  readonly experts: number;
  /** The share of them that one token chooses. */
  readonly chosenShare: number;
}

export interface ExpertLayout {
  /** By bank: the cards that take its experts in turn. */
  readonly homes: readonly (readonly number[])[];
  readonly pools: readonly CardPool[];
}

export interface Layout extends ExpertLayout {
  /** By component. */
  readonly places: readonly number[];
  /** By card: all that it holds. */
  readonly usedBytes: readonly number[];
}

export const homeOf = (cards: readonly number[], expert: number): number =>
  cards.length === 0 ? HOST : cards[expert % cards.length];

/** How many of a bank's experts have their home on this card. */
export function expertsAt(cards: readonly number[], card: number, experts: number): number {
  const turn = cards.indexOf(card);
  return turn < 0 ? 0 : Math.ceil((experts - turn) / cards.length);
}

export const poolIndex = (pools: readonly CardPool[], card: number, slotBytes: number): number =>
  pools.findIndex((pool: CardPool): boolean => pool.card === card && pool.slotBytes === slotBytes);
