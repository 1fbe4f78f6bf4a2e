/** How far one request has come. `done` and `total` count the prompt's tokens that were not cached. */
export type RequestState =
  { phase: "waiting"; place: number } | { phase: "reading"; done: number; total: number } | { phase: "answering" };

/** How many requests are in each phase. */
export interface Activity extends Record<RequestState["phase"], number> {
  /** The request whose `X-Request-Id` header is the `request` parameter of `/status`. */
  own?: RequestState;
}

/** What `GET /status` gives. It is the page's own, and changes with it. */
export interface PageStatus {
  model: { name: string; backend: string; context: number; parallel: number };
  /** Whether the latest answer failed by a fault that has not passed. */
  isFailing: boolean;
  activity: Activity;
  running: number;
  waiting: number;
  /** The process's RSS. */
  residentBytes: number;
  /** When the engine gave the figures below, by the server's clock, and how long ago that is. */
  seconds: number;
  ageSeconds: number;
  tokens: { prompt: number; cached: number; generated: number; drafted: number; accepted: number };
  experts: { hits: number; misses: number };
  /** Of the last answer's prompt. */
  promptTokensPerSecond?: number;
  /** `parts` are what fills it, as far as that is known. */
  memory: { tier: string; name: string; usedBytes: number; capacityBytes: number; parts: [string, number][] }[];
  layers: number[];
  /** Both [layers, experts] of bytes, in base64: an index into `tiers`, and the root of the heat, with 255 for 1. */
  homes: string;
  heat: string;
  tiers: readonly string[];
}
