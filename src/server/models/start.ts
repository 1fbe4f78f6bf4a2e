// From the models that a user names to a router with the first of them loaded.
import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import type { ModelFacts as FileFacts } from "../../engine/planning/facts.js";
import type { RuntimeOptions } from "../../engine/planning/options.js";
import { Engine } from "../../engine/worker/client.js";
import type { Planned } from "../../engine/worker/service.js";
import { TierwiseError } from "../../errors.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import { weightFiles } from "../../formats/identity.js";
import { openCheckpoint } from "../../formats/open.js";
import { readTemplate } from "../../formats/tokenizer/chat-settings.js";
import type { HostOptions } from "../../library/host.js";
import { locateModel } from "../../library/locate.js";
import { withAnswerMemory } from "../../library/memory.js";
import { sum } from "../../numbers.js";
import { collectGarbage, keepHeapsSmall } from "../../platform/garbage.js";
import type { OverBudget } from "../../policy/plan.js";
import { factsOf, SupervisedModel } from "../model.js";
import { nameModels } from "./names.js";
import type { ModelDetails, OfferedModel } from "./offer.js";
import { ModelRouter } from "./router.js";

export interface ModelChoices {
  /** Paths or other names, of which the first is loaded at once. */
  models: readonly string[];
  /** For the first models, in their order. */
  aliases: readonly string[];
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
  const { architecture, parameters, hidden, layers, encodings } = facts;
  const [[encoding]] = Object.entries(encodings).sort(([, a], [, b]) => b - a);
  return { ...details, architecture, parameters, hidden, layers, encoding };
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
async function planAll(models: readonly Located[], settings: LoadSettings): Promise<Planned[]> {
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
  throw new TierwiseError(`${largest.name} does not fit. ${largest.refusal.message}`, { code: "over_budget" });
}

function checkChoices({ models, aliases }: ModelChoices, { heat = "auto" }: RuntimeOptions): void {
  if (aliases.length > models.length) {
    throw new TierwiseError("There are more aliases than models. The first --alias names the first model, and so on.");
  }
  if (models.length > 1 && heat !== "auto" && heat !== "off") {
    throw new TierwiseError("A --heat file is one model's. With several models, use --heat auto or off.");
  }
}

export async function startModels(choices: ModelChoices, settings: LoadSettings, log: Log): Promise<ModelRouter> {
  checkChoices(choices, settings.runtime);
  const found: Located[] = [];
  for (const given of choices.models) found.push(await locate(given, settings));
  const names = nameModels(
    found.map(({ name }, index) => ({ own: name, given: choices.models[index], alias: choices.aliases[index] })),
  );
  const models = found.map((located, index): Located => ({ ...located, ...names[index] }));
  // A lone model is planned as it loads.
  const plans = models.length > 1 ? await planAll(models, settings) : [];
  const settingsOf = (index: number): LoadSettings => {
    // One --context serves several models, each as far as it reaches.
    const context = settings.runtime.context && (plans[index]?.plan.context ?? settings.runtime.context);
    return { ...settings, runtime: { ...settings.runtime, context } };
  };
  await collectGarbage();
  const first = await load(models[0], settingsOf(0), log);
  const offers = models.map((located, index) =>
    offerOf(located, index === 0 ? first.loaded : plans[index], settingsOf(index), log),
  );
  return new ModelRouter(offers, first);
}
