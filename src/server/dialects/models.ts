import type { ListedModel } from "../models/router.js";
import { nowSeconds } from "./fields.js";

const STARTED_SECONDS = nowSeconds();

/** In Ollama's words. Any model can embed, but clients take one that says so for one that cannot chat. */
export const capabilitiesOf = ({ embedsOnly, details }: ListedModel): string[] =>
  embedsOnly ? ["embedding"] : ["completion", "tools", ...(details.thinks ? ["thinking"] : [])];

/** Both providers list models at one path, and their fields do not clash. */
export function describeModel(model: ListedModel, id: string = model.facts.name): object {
  const { name, context } = model.facts;
  const createdAt = new Date(STARTED_SECONDS * 1000).toISOString();
  const forOpenAi = { object: "model", created: STARTED_SECONDS, owned_by: "tierwise" };
  const forAnthropic = { type: "model", display_name: name, created_at: createdAt, max_input_tokens: context };
  const lifecycle = { lifecycle: "active", deprecated_at: null, retires_at: null, line: null };
  return {
    id,
    ...forOpenAi,
    ...forAnthropic,
    ...lifecycle,
    max_tokens: context,
    max_model_len: context,
    loaded: model.isLoaded,
    capabilities: capabilitiesOf(model),
  };
}

export function listModels(models: readonly ListedModel[]): object {
  const ids = { first_id: models[0].facts.name, last_id: models.at(-1)?.facts.name };
  return { object: "list", data: models.map((model) => describeModel(model)), has_more: false, ...ids };
}
