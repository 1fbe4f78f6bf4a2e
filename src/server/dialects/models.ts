import type { ListedModel } from "../models/router.js";
import { nowSeconds } from "./fields.js";

const STARTED_SECONDS = nowSeconds();

/** In Ollama's words. Any model can embed, but clients take one that says so for one that cannot chat. */
export const capabilitiesOf = ({ embedsOnly, details, facts }: ListedModel): string[] =>
  embedsOnly
    ? ["embedding"]
    : ["completion", "tools", ...(details.thinks ? ["thinking"] : []), ...(facts.readsPictures ? ["vision"] : [])];

/** Anthropic's SDKs expect an object under the same name. */
function anthropicCapabilities(model: ListedModel): object {
  const words = capabilitiesOf(model);
  const each = (supported: boolean, ...names: string[]): object =>
    Object.fromEntries(names.map((name) => [name, { supported }]));
  const thinks = words.includes("thinking");
  return {
    ...each(false, "async_tools", "batch", "citations", "code_execution", "pdf_input"),
    ...each(words.includes("vision"), "image_input"),
    ...each(words.includes("completion"), "structured_outputs"),
    context_management: {
      supported: false,
      clear_thinking_20251015: null,
      clear_tool_uses_20250919: null,
      compact_20260112: null,
    },
    effort: { supported: thinks, ...each(thinks, "low", "medium", "high", "xhigh", "max") },
    server_tools: { supported: false, ...each(false, "code_execution", "web_search") },
    thinking: {
      supported: thinks,
      types: { ...each(thinks, "adaptive", "enabled"), ...each(true, "disabled"), ...each(false, "between_tools") },
    },
  };
}

/** Both providers list models at one path. Only `capabilities` depends on who asks. */
export function describeModel(model: ListedModel, isAnthropic: boolean, id: string = model.facts.name): object {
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
    capabilities: isAnthropic ? anthropicCapabilities(model) : capabilitiesOf(model),
  };
}

export function listModels(models: readonly ListedModel[], isAnthropic: boolean): object {
  const ids = { first_id: models[0].facts.name, last_id: models.at(-1)?.facts.name };
  return { object: "list", data: models.map((model) => describeModel(model, isAnthropic)), has_more: false, ...ids };
}
