// From the models that a user names to a router with the first of them loaded.
import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import type { ModelFacts as FileFacts } from "../../engine/planning/facts.js";
import type { RuntimeOptions } from "../../engine/planning/options.js";
import { Engine } from "../../engine/worker/client.js";
import type { Planned } from "../../engine/worker/service.js";
import { formatBytes, TierwiseError } from "../../errors.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import { readPooling } from "../../formats/embedding-settings.js";
import { weightFiles } from "../../formats/identity.js";
import { openCheckpoint } from "../../formats/open.js";
import { readTemplate } from "../../formats/tokenizer/chat-settings.js";
import type { HostOptions } from "../../library/host.js";
import { locateModel } from "../../library/locate.js";
import { textLimits, withAnswerMemory } from "../../library/memory.js";
import { sum } from "../../numbers.js";
import { collectGarbage, keepHeapsSmall } from "../../platform/garbage.js";
import type { OverBudget } from "../../policy/plan.js";
import { factsOf, SupervisedModel } from "../model.js";
import { nameModels } from "./names.js";
import type { ModelDetails, OfferedModel } from "./offer.js";
import { type EmbeddingModel, ModelRouter } from "./router.js";

export interface ModelChoices {
  /** Paths or other names, of which the first is loaded at once. */
  models: readonly string[];
  /** For the first models, in their order. */
  aliases: readonly string[];
  embeddingModel?: string;
  embeddingContext?: number;
}

type LoadSettings = Omit<HostOptions, "textEntry">;
type Log = (line: string) => void;

/** What is kept of a checkpoint, whose list of tensors can take tens of megabytes. */
interface Located {
  path: string;
  name: string;
  otherNames: string[];
  details: Pick<ModelDetails, "format" | "bytes" | "modifiedAt" | "fingerprint" | "thinks">;
}

async function locate(given: string, settings: LoadSettings): Promise<Located> {
  const checkpoint = await locateModel(given, settings);
  if (settings.runtime.embedsOnly) readPooling(checkpoint);
  const files = weightFiles(checkpoint).map((file) => statSync(file));
  const details = {
    format: checkpoint.format,
    bytes: sum(files.map(({ size }) => size)),
    modifiedAt: new Date(Math.max(0, ...files.map(({ mtimeMs }) => mtimeMs))),
    fingerprint: createHash("sha256").update(checkpoint.fingerprint).digest("hex"),
    thinks: /think|reasoning/.test(readTemplate(checkpoint) ?? ""),
  };
  return { path: checkpoint.path, name: checkpoint.name, otherNames: [], details };
}

const open = ({ path, name }: Located): Checkpoint => openCheckpoint(path, { name });

async function load(located: Located, settings: LoadSettings, log: Log): Promise<SupervisedModel> {
  const model = await SupervisedModel.load(open(located), settings, log);
  // Starting a worker lets the young space grow again.
  keepHeapsSmall();
  return model;
}

function detailsOf({ details }: Located, facts: FileFacts): ModelDetails {
  const { architecture, parameters, hidden, layers, encodings, embedsOnly } = facts;
  const [[encoding]] = Object.entries(encodings).sort(([, a], [, b]) => b - a);
  return { ...details, architecture, parameters, hidden, layers, encoding, embedsOnly };
}

function offerOf(located: Located, planned: Planned, settings: LoadSettings, log: Log): OfferedModel {
  return {
    facts: factsOf(located.name, planned),
    otherNames: located.otherNames,
    details: detailsOf(located, planned.facts),
    async load(signal: AbortSignal): Promise<SupervisedModel> {
      const beganMs = performance.now();
      const model = await load(located, { ...settings, signal }, log);
      log(`Loaded ${located.name} in ${((performance.now() - beganMs) / 1000).toFixed(1)} s.`);
      return model;
    },
  };
}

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
async function planAll(models: readonly Located[], settings: LoadSettings, embedderBytes = 0): Promise<Planned[]> {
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
async function planEmbedder(
  { embeddingModel: given = "", embeddingContext }: ModelChoices,
  shared: LoadSettings,
): Promise<{ located: Located; settings: LoadSettings; bytes: number }> {
  const { backend, precision, threads, directIo, heat } = shared.runtime;
  const own: RuntimeOptions = {
    ...{ backend, precision, threads, directIo, heat: heat === "off" ? heat : "auto" },
    ...{ embedsOnly: true, trunk: "keep", draft: "off", context: embeddingContext ?? EMBEDDING_CONTEXT, chunk: 256 },
    // Only a model with experts takes any of this.
    expertCacheBytes: 256 * 2 ** 20,
  };
  const located = { ...(await locate(given, { ...shared, runtime: own })), otherNames: [given] };
  const limits = textLimits(own, shared.limits.inputBytes);
  const machine = { totalBytes: Number.MAX_SAFE_INTEGER, availableBytes: Number.MAX_SAFE_INTEGER };
  const { minimumBytes, context } = (await plan(located, { limits, runtime: { ...own, machine } })).plan;
  const runtime = { ...own, context: embeddingContext ?? context, ramBytes: minimumBytes };
  return { located, settings: { ...shared, limits, runtime, prefixDiskBytes: 0 }, bytes: minimumBytes };
}

function checkChoices(choices: ModelChoices, { heat = "auto", draftModel }: RuntimeOptions): void {
  const { models, aliases, embeddingModel, embeddingContext } = choices;
  if (aliases.length > models.length) {
    throw new TierwiseError("There are more aliases than models. The first --alias names the first model, and so on.");
  }
  if (models.length > 1 && heat !== "auto" && heat !== "off") {
    throw new TierwiseError("A --heat file is one model's. With several models, use --heat auto or off.");
  }
  if (models.length > 1 && draftModel !== undefined) {
    throw new TierwiseError("A --draft-model is one model's. With several models, put each one's file beside it.");
  }
  if (embeddingContext !== undefined && embeddingModel === undefined) {
    throw new TierwiseError("--embedding-context needs an --embedding-model. The other models have --context.");
  }
}

async function locateAll({ models, aliases }: ModelChoices, settings: LoadSettings): Promise<Located[]> {
  const found: Located[] = [];
  for (const given of models) found.push(await locate(given, settings));
  const names = nameModels(
    found.map(({ name }, index) => ({ own: name, given: models[index], alias: aliases[index] })),
  );
  return found.map((located, index): Located => ({ ...located, ...names[index] }));
}

export async function startModels(choices: ModelChoices, shared: LoadSettings, log: Log): Promise<ModelRouter> {
  const { embeddingModel, embeddingContext = shared.runtime.context } = choices;
  if (choices.models.length === 0 && embeddingModel !== undefined) {
    // With no other model to leave room for, it has the whole budget and the cards.
    const runtime = { ...shared.runtime, embedsOnly: true, context: embeddingContext, sequences: 1 };
    const limits = textLimits(runtime, shared.limits.inputBytes);
    return startModels({ models: [embeddingModel], aliases: choices.aliases }, { ...shared, runtime, limits }, log);
  }
  checkChoices(choices, shared.runtime);
  const models = await locateAll(choices, shared);
  const beside = choices.embeddingModel === undefined ? undefined : await planEmbedder(choices, shared);
  const runtime = { ...shared.runtime, reservedBytes: (shared.runtime.reservedBytes ?? 0) + (beside?.bytes ?? 0) };
  // A lone model is planned as it loads.
  const plans = models.length > 1 || beside ? await planAll(models, { ...shared, runtime }, beside?.bytes) : [];
  // Measured again, the free memory would lack what the embedding model has taken, which the plan counts already.
  if (beside) runtime.ramBytes ??= plans[0].plan.budgetBytes;
  const settingsOf = (index: number): LoadSettings => {
    // One --context serves several models, each as far as it reaches.
    const context = runtime.context && (models.length > 1 ? plans[index].plan.context : runtime.context);
    return { ...shared, runtime: { ...runtime, context } };
  };
  await collectGarbage();
  const first = await load(models[0], settingsOf(0), log);
  const offers = models.map((located, index) =>
    offerOf(located, index === 0 ? first.loaded : plans[index], settingsOf(index), log),
  );
  if (!beside) return new ModelRouter(offers, first);
  try {
    // Two files of one name, such as model.gguf, must not pass for one model.
    const isTaken = models.some(({ name, path }) => name === beside.located.name && path !== beside.located.path);
    const located = isTaken ? { ...beside.located, name: beside.located.otherNames[0] } : beside.located;
    const model = await load(located, beside.settings, log);
    const embedder: EmbeddingModel = { offer: offerOf(located, model.loaded, beside.settings, log), model };
    return new ModelRouter(offers, first, embedder);
  } catch (error) {
    await first.close();
    throw error;
  }
}
