import { readFile } from "node:fs/promises";
import { TIERS } from "../store/experts/directory.js";
import { HttpError } from "./errors.js";
import type { ModelFacts } from "./model.js";
import type { Monitor, StatusSample } from "./monitor.js";
import type { PageStatus } from "./page-status.js";

// This path finds the built page from src/ as well as from dist/.
const FOLDER = new URL("../../dist/web/", import.meta.url);

/** The page's files by path. Nothing else on the disk can be asked for. */
export const PAGE_FILES = {
  "/": ["index.html", "text/html"],
  "/page.js": ["page.js", "text/javascript"],
  "/page.css": ["page.css", "text/css"],
  "/icon.svg": ["icon.svg", "image/svg+xml"],
};

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' data:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join("; ");

export async function pageFile([name, type]: string[]): Promise<Response> {
  const content = await readFile(new URL(name, FOLDER)).catch(() => {
    throw new HttpError(404, "The page has not been built. Run npm run build.");
  });
  const headers = {
    "Content-Type": `${type}; charset=utf-8`,
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-cache",
    "Referrer-Policy": "same-origin",
  };
  return new Response(content, { headers });
}

/** `requestId` names the request that the page itself is waiting for. */
export function pageStatus(
  model: ModelFacts,
  { status, seconds }: StatusSample,
  { monitor, health }: { monitor: Monitor; health: string },
  requestId?: string,
): PageStatus {
  const { name, backend, context, parallel } = model;
  const { tokens, counters, plan, tiers } = status;
  const last = monitor.lastUsage;
  const activity = monitor.activity.read(requestId);
  const { lentBytes } = tiers;
  const fixedParts: [string, number][] = [
    ["Trunk", plan.trunkBytes],
    ["Context", Math.max(plan.stateBytes - lentBytes, 0)],
    ["Runtime", plan.runtimeBytes + plan.scratchBytes - Math.max(lentBytes - plan.stateBytes, 0)],
  ];
  const fixedBytes = fixedParts.reduce((sum, [, bytes]) => sum + bytes, 0);
  const partsOf = (tier: string, usedBytes: number): [string, number][] =>
    tier === "ram" ? [["Experts", Math.max(usedBytes - fixedBytes, 0)], ...fixedParts] : [];
  const heat = Uint8Array.from(tiers.heat, (share) => Math.round(255 * Math.sqrt(Math.min(share, 1))));
  return {
    model: { name, backend, context, parallel },
    isFailing: health === "failing",
    activity,
    running: activity.reading + activity.answering,
    waiting: activity.waiting,
    residentBytes: process.memoryUsage.rss(),
    seconds,
    ageSeconds: performance.now() / 1000 - seconds,
    tokens,
    experts: { hits: counters.expertHits, misses: counters.expertMisses },
    promptTokensPerSecond: last?.promptSeconds
      ? (last.promptTokens - last.cachedTokens) / last.promptSeconds
      : undefined,
    memory: tiers.memory.map((memory) => ({ ...memory, parts: partsOf(memory.tier, memory.usedBytes) })),
    layers: tiers.layers,
    homes: Buffer.from(tiers.homes).toString("base64"),
    heat: Buffer.from(heat).toString("base64"),
    tiers: TIERS,
  };
}
