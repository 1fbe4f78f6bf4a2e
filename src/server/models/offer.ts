import type { ModelFacts, ServedModel } from "../model.js";

/** What a model is, as its files say. */
export interface ModelDetails {
  format: string;
  architecture: string;
  parameters: number;
  /** The encoding that holds the most bytes. */
  encoding: string;
  bytes: number;
  hidden: number;
  layers: number;
  modifiedAt: Date;
  fingerprint: string;
  /** Whether its chat template knows of reasoning. */
  thinks: boolean;
  /** It has no output matrix. */
  embedsOnly?: boolean;
}

/** A model that the server offers, whether or not it is loaded. */
export interface OfferedModel {
  /** As it was planned, or last loaded. It is listed under `facts.name`. */
  facts: ModelFacts;
  /** What else a request may call it. */
  readonly otherNames: readonly string[];
  readonly details: ModelDetails;
  load(signal: AbortSignal): Promise<ServedModel>;
}

/** Ollama's clients add or drop the tag `latest`, and ignore case. */
export const nameKey = (name: string): string => name.toLowerCase().replace(/:latest$/, "");
