export const PHASES = ["prefill", "decode"] as const;
export type Phase = (typeof PHASES)[number];

/** What every program is asked to do. A phase of 0 tokens is skipped. */
export interface Workload {
  model: string;
  prompt: number;
  generate: number;
  depth: number;
  threads: number;
  /** A budget such as 8G, for the programs that take one. */
  ram?: string;
}

export interface Speed {
  tokensPerSecond: number;
  /** How the program was run, or what it chose. */
  settings: string;
  weightBytesPerToken?: number;
  diskBytesPerToken?: number;
  hitRate?: number;
  peakRssBytes?: number;
}

export type Speeds = Partial<Record<Phase, Speed>>;

/** A program in the comparison. Each call starts it afresh. */
export interface Contender {
  name: string;
  isPeer: boolean;
  measure(): Speeds;
  /** Loads the model, computes the token after the prompt, and exits. */
  firstToken(): void;
}
