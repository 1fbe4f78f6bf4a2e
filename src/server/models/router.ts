import { HttpError } from "../errors.js";
import type { ModelFacts, ServedModel, Trouble } from "../model.js";
import { nameKey, type OfferedModel } from "./offer.js";
import { type Lease, ModelSwapper } from "./swapper.js";

/** What a request wants of a model. Only an embedding model cannot `answer`. */
export type Purpose = "answer" | "embed" | "describe";

/** The embedding model, which stays loaded beside the others. */
export interface EmbeddingModel {
  offer: OfferedModel;
  model: ServedModel;
}

/** An offered model as a list shows it. */
export interface ListedModel extends Pick<OfferedModel, "facts" | "details"> {
  isLoaded: boolean;
  embedsOnly: boolean;
}

const MAX_QUOTED_CHARACTERS = 100;

/** A model's own name comes before another's other names. */
function findNamed(offers: readonly OfferedModel[], name: string): OfferedModel | undefined {
  const isMeant = (candidate: string): boolean => nameKey(candidate) === nameKey(name);
  return offers.find(({ facts }) => isMeant(facts.name)) ?? offers.find(({ otherNames }) => otherNames.some(isMeant));
}

/** Finds the model that a request names, and lends it to the request. */
export class ModelRouter {
  readonly swapper: ModelSwapper;

  /** `first` is the first of `offers`, loaded. */
  constructor(
    private readonly offers: readonly OfferedModel[],
    first: ServedModel,
    private readonly embedder?: EmbeddingModel,
  ) {
    this.swapper = new ModelSwapper(offers[0], first);
  }

  /** Whether a request's name can matter. */
  get hasChoice(): boolean {
    return this.offers.length > 1 || this.embedder !== undefined;
  }

  get trouble(): Trouble | undefined {
    return this.swapper.trouble ?? this.embedder?.model.trouble;
  }

  list(): ListedModel[] {
    const { offers, embedder } = this;
    // One model may have been given for both jobs.
    const isApart = embedder && !offers.some(({ facts }) => facts.name === embedder.offer.facts.name);
    return [...offers, ...(isApart ? [embedder.offer] : [])].map((offer) => this.describe(offer));
  }

  describe(offer: OfferedModel): ListedModel {
    const model = this.#loadedAs(offer);
    const embedsOnly = offer === this.embedder?.offer || offer.details.embedsOnly === true;
    return { facts: model?.facts ?? offer.facts, details: offer.details, isLoaded: model !== undefined, embedsOnly };
  }

  /** Without a name, or with any name where only one model answers, it is the first that suits the purpose. */
  find(name: string | undefined, purpose: Purpose): OfferedModel {
    const { offers } = this;
    const embedders = this.embedder ? [this.embedder.offer] : [];
    const candidates = purpose === "embed" ? [...embedders, ...offers] : [...offers, ...embedders];
    const named = name ? findNamed(candidates, name) : undefined;
    if (purpose === "answer" && named && !offers.includes(named)) {
      const message = `${named.facts.name} only gives embeddings. Ask ${offers.map(nameOf).join(" or ")} for an answer.`;
      throw new HttpError(400, message, { param: "model" });
    }
    if (named || !name || offers.length === 1) return named ?? candidates[0];
    const quoted = JSON.stringify(name.slice(0, MAX_QUOTED_CHARACTERS));
    const message = `The model ${quoted} was not found. This server has ${this.list().map(nameOf).join(", ")}.`;
    throw new HttpError(404, message, { param: "model", code: "model_not_found" });
  }

  async acquire(offer: OfferedModel, signal: AbortSignal): Promise<Lease> {
    const { embedder } = this;
    if (offer === embedder?.offer) return { model: embedder.model, release: (): void => {} };
    return this.swapper.acquire(offer, signal);
  }

  async close(): Promise<void> {
    await Promise.all([this.swapper.close(), this.embedder?.model.close()]);
  }

  #loadedAs(offer: OfferedModel): ServedModel | undefined {
    return [this.swapper.loaded, this.embedder].find((loaded) => loaded?.offer === offer)?.model;
  }
}

const nameOf = ({ facts }: { facts: ModelFacts }): string => facts.name;
