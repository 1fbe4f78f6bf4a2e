import { DRAFT_COUNTS, type PassCosts } from "./pass-costs.js";

/** With the token before them they fill the smallest chunk. */
export const MOST_DRAFTS = 31;
/** A draft that is less likely than this to be kept pays on no machine. */
const LEAST_CHANCE = 0.1;
/** Drafts must promise this much more than plain decoding, since both sides of the comparison are estimates. */
const LEAST_GAIN = 1.04;

/** The share of some kind of draft that was right, lately. */
export class Acceptance {
  #right = 0;
  #all = 0;

  /** `guess` stands in where little has been seen, and weighs as much as `weight` drafts. */
  chance(guess: number, weight: number): number {
    return (this.#right + guess * weight) / (this.#all + weight);
  }

  observe(wasRight: boolean): void {
    this.#right += Number(wasRight);
    this.#all++;
  }

  /** Makes what was seen so far count for this share. */
  fade(share: number): void {
    this.#right *= share;
    this.#all *= share;
  }
}

/** What a drafter could propose now. */
export interface Offer {
  readonly length: number;
  /** The chance that a draft is right if those before it are. */
  chance(index: number): number;
  /** What making one takes. */
  readonly msEach: number;
}

/** The offer that an answer takes, by its index, and how many of its drafts. */
export interface DraftChoice {
  readonly offer: number;
  readonly count: number;
}

/** The counts, one for each answer, that give the most expected tokens for their time, and their gain over none. */
function bestCounts(
  offers: readonly Offer[],
  answers: number,
  costs: PassCosts,
  mostDrafts: number,
): { counts: number[]; gain: number } {
  const counts = offers.map((): number => 0);
  // By answer: the chance that its next draft would be kept.
  const kept = offers.map((offer: Offer): number => (offer.length > 0 ? offer.chance(0) : 0));
  let best = { counts: counts.slice(), gain: LEAST_GAIN };
  let tokens = answers;
  let draftingMs = 0;
  for (let total = 1; total <= mostDrafts; total++) {
    const owner = kept.indexOf(Math.max(...kept));
    if (kept[owner] < LEAST_CHANCE) break;
    const offer = offers[owner];
    tokens += kept[owner];
    draftingMs += offer.msEach;
    kept[owner] *= ++counts[owner] < offer.length ? offer.chance(counts[owner]) : 0;
    if (!DRAFT_COUNTS.includes(total)) continue;
    const gain = tokens / answers / (costs.relative(total) + draftingMs / costs.plainMs);
    if (gain > best.gain) best = { counts: counts.slice(), gain };
  }
  return best;
}

/** Chooses a drafter and a length, down to none, for each answer of a pass. Each answer has at least one offer. */
export function chooseDrafts(
  answers: readonly (readonly Offer[])[],
  costs: PassCosts,
  mostDrafts: number,
): DraftChoice[] {
  const chosen = answers.map((offers: readonly Offer[]): number => {
    if (offers.length === 1) return 0;
    const gains = offers.map((offer: Offer): number => bestCounts([offer], answers.length, costs, mostDrafts).gain);
    return gains.indexOf(Math.max(...gains));
  });
  const offers = chosen.map((offer: number, answer: number): Offer => answers[answer][offer]);
  const { counts } = bestCounts(offers, answers.length, costs, mostDrafts);
  return chosen.map((offer: number, answer: number): DraftChoice => ({ offer, count: counts[answer] }));
}
