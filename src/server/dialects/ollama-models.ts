// Ollama's /api/tags, /api/ps, /api/show and /api/version.
import type { ListedModel } from "../models/router.js";
import { capabilitiesOf } from "./models.js";

/** Clients turn features on by this number, so it is the version of Ollama's API, and not tierwise's own. */
export const OLLAMA_VERSION = { version: "0.12.11", server: "tierwise" };

/** No timer unloads a model. */
const NEVER = "2200-01-01T00:00:00Z";

const formatCount = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

function detailsOf({ details: { format, architecture, parameters, encoding } }: ListedModel): object {
  return {
    parent_model: "",
    format,
    family: architecture,
    families: [architecture],
    parameter_size: formatCount(parameters),
    quantization_level: encoding.toUpperCase(),
  };
}

function entryOf(model: ListedModel): object {
  const { facts, details } = model;
  return { name: facts.name, model: facts.name, digest: details.fingerprint, details: detailsOf(model) };
}

export function listTags(models: readonly ListedModel[]): object {
  const tagOf = (model: ListedModel): object => {
    const { modifiedAt, bytes } = model.details;
    return { ...entryOf(model), modified_at: modifiedAt, size: bytes, capabilities: capabilitiesOf(model) };
  };
  return { models: models.map(tagOf) };
}

export function listLoaded(models: readonly ListedModel[]): object {
  const processOf = (model: ListedModel): object => {
    const { ramBytes, vramBytes, context } = model.facts;
    const memory = { size: Math.round(ramBytes + vramBytes), size_vram: Math.round(vramBytes) };
    return { ...entryOf(model), ...memory, expires_at: NEVER, context_length: context };
  };
  return { models: models.filter(({ isLoaded }) => isLoaded).map(processOf) };
}

export function showModel(model: ListedModel): object {
  const { facts, details } = model;
  const { architecture } = details;
  return {
    modelfile: "",
    parameters: `num_ctx ${facts.context}`,
    template: "",
    details: detailsOf(model),
    model_info: {
      "general.architecture": architecture,
      "general.basename": facts.name,
      "general.parameter_count": details.parameters,
      [`${architecture}.block_count`]: details.layers,
      // Clients size their prompts by this, so it is the context that is served, and not the model's limit.
      [`${architecture}.context_length`]: facts.context,
      [`${architecture}.embedding_length`]: details.hidden,
    },
    capabilities: capabilitiesOf(model),
    modified_at: details.modifiedAt,
  };
}
