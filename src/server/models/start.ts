// From the models that a user names to a router with the first of them loaded.
import type { RuntimeOptions } from "../../engine/planning/options.js";
import type { Planned } from "../../engine/worker/service.js";
import { TierwiseError } from "../../errors.js";
import { textLimits } from "../../library/memory.js";
import { collectGarbage, keepHeapsSmall } from "../../platform/garbage.js";
import { factsOf, SupervisedModel } from "../model.js";
import { planAll, planEmbedder } from "./budget.js";
import { detailsOf, type LoadSettings, type Located, locate, open } from "./located.js";
import { nameModels } from "./names.js";
import type { OfferedModel } from "./offer.js";
import { type EmbeddingModel, ModelRouter } from "./router.js";

export interface ModelChoices {
  /** Paths or other names, of which the first is loaded at once. */
  models: readonly string[];
  /** For the first models, in their order. */
  aliases: readonly string[];
  embeddingModel?: string;
  embeddingContext?: number;
}

type Log = (line: string) => void;

async function load(located: Located, settings: LoadSettings, log: Log): Promise<SupervisedModel> {
  const model = await SupervisedModel.load(open(located), settings, log);
  // Starting a worker lets the young space grow again.
  keepHeapsSmall();
  return model;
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

function checkChoices(choices: ModelChoices, { heat = "auto", draftModel, mmproj }: RuntimeOptions): void {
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
  if (models.length > 1 && mmproj !== undefined) {
    throw new TierwiseError("An --mmproj is one model's. With several models, put each one's file beside it.");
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
  const beside =
    embeddingModel === undefined ? undefined : await planEmbedder(embeddingModel, shared, choices.embeddingContext);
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
