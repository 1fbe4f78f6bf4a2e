import type { ModelFacts } from "../model.js";
import { nowSeconds } from "./fields.js";

const STARTED_SECONDS = nowSeconds();

/** Both providers list models at one path, and their fields do not clash. */
export function describeModel({ name, context }: ModelFacts, id: string = name): object {
  const createdAt = new Date(STARTED_SECONDS * 1000).toISOString();
  const forOpenAi = { object: "model", created: STARTED_SECONDS, owned_by: "tierwise" };
  const forAnthropic = { type: "model", display_name: name, created_at: createdAt, max_input_tokens: context };
  return { id, ...forOpenAi, ...forAnthropic, max_model_len: context };
}

export function listModels(model: ModelFacts): object {
  return { object: "list", data: [describeModel(model)], has_more: false, first_id: model.name, last_id: model.name };
}
