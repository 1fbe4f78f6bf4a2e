import type { ListedModel } from "../models/router.js";
import { nowSeconds } from "./fields.js";

const STARTED_SECONDS = nowSeconds();

/** Both providers list models at one path, and their fields do not clash. */
export function describeModel({ facts, isLoaded, embedsOnly }: ListedModel, id: string = facts.name): object {
  const { name, context } = facts;
  const createdAt = new Date(STARTED_SECONDS * 1000).toISOString();
  const forOpenAi = { object: "model", created: STARTED_SECONDS, owned_by: "tierwise" };
  const forAnthropic = { type: "model", display_name: name, created_at: createdAt, max_input_tokens: context };
  return { id, ...forOpenAi, ...forAnthropic, max_model_len: context, loaded: isLoaded, embedding_only: embedsOnly };
}

export function listModels(models: readonly ListedModel[]): object {
  const ids = { first_id: models[0].facts.name, last_id: models.at(-1)?.facts.name };
  return { object: "list", data: models.map((model) => describeModel(model)), has_more: false, ...ids };
}
