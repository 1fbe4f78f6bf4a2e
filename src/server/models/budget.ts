// How a server's models share one budget. All of it is decided before any model is loaded.
import type { RuntimeOptions } from "../../engine/planning/options.js";
import { Engine } from "../../engine/worker/client.js";
import type { Planned } from "../../engine/worker/service.js";
import { formatBytes, TierwiseError } from "../../errors.js";
import { textLimits, withAnswerMemory } from "../../library/memory.js";
import type { OverBudget } from "../../policy/plan.js";
import { type LoadSettings, type Located, locate, open } from "./located.js";

/** Plans in a thread that ends afterwards, which gives back all the memory that planning took. */
async function plan(located: Located, { runtime, limits }: LoadSettings): Promise<Planned> {
  const { path, name } = located;
  // Loading gives the same notices.
  const engine = new Engine();
  try {
    return await engine.call("plan", { path, name, options: withAnswerMemory(open(located), runtime, limits) });
  } finally {
    await engine.close();
  }
}

/** Refuses now what could not be loaded later. Of budgets that are too small, it reports the one that suffices for all. */
export async function planAll(
  models: readonly Located[],
  settings: LoadSettings,
  embedderBytes = 0,
): Promise<Planned[]> {
  const plans: Planned[] = [];
  let largest: { name: string; refusal: OverBudget } | undefined;
  for (const located of models) {
    try {
      plans.push(await plan(located, settings));
    } catch (error) {
      if (!(error instanceof TierwiseError && error.code === "over_budget")) throw error;
      const refusal = error as OverBudget;
      if (refusal.minimumBytes > (largest?.refusal.minimumBytes ?? 0)) largest = { name: located.name, refusal };
    }
  }
  if (!largest) return plans;
  const beside =
    embedderBytes > 0 ? ` beside the embedding model's ${formatBytes(embedderBytes)}, which these figures include` : "";
  throw new TierwiseError(`${largest.name} does not fit${beside}. ${largest.refusal.message}`, { code: "over_budget" });
}

/** Passages for retrieval are rarely longer. Qwen3-Embedding-0.6B's KV cache takes 224 MiB for this many tokens. */
const EMBEDDING_CONTEXT = 2048;

/** The embedding model gets just what it needs, whatever the budget, so that the rest is known to the other models. */
export async function planEmbedder(
  given: string,
  shared: LoadSettings,
  wantedContext: number = EMBEDDING_CONTEXT,
): Promise<{ located: Located; settings: LoadSettings; bytes: number }> {
  const { backend, precision, threads, directIo, heat } = shared.runtime;
  const own: RuntimeOptions = {
    ...{ backend, precision, threads, directIo, heat: heat === "off" ? heat : "auto" },
    ...{ embedsOnly: true, trunk: "keep", draft: "off", context: wantedContext, chunk: 256 },
    // Only a model with experts takes any of this.
    expertCacheBytes: 256 * 2 ** 20,
  };
  const located = { ...(await locate(given, { ...shared, runtime: own })), otherNames: [given] };
  const limits = textLimits(own, shared.limits.inputBytes);
  const machine = { totalBytes: Number.MAX_SAFE_INTEGER, availableBytes: Number.MAX_SAFE_INTEGER };
  const { minimumBytes, context } = (await plan(located, { limits, runtime: { ...own, machine } })).plan;
  const runtime = { ...own, context, ramBytes: minimumBytes };
  return { located, settings: { ...shared, limits, runtime, prefixDiskBytes: 0 }, bytes: minimumBytes };
}
