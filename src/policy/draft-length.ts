import type { PassCosts } from "./pass-costs.js";

/** With the token before them they fill the smallest chunk. */
export const MOST_DRAFTS = 31;
/** The counts of drafts that a pass may have automatically. They are few, because each needs a program of its own. */
const AUTOMATIC_COUNTS = [1, 2, 3, 4, 7, 11, 15, 23, MOST_DRAFTS];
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
  /** For each draft, the chance that it is right if those before it are. */
  readonly chances: readonly number[];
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
  const drafts: { owner: number; kept: number }[] = [];
  for (const [owner, { chances }] of offers.entries()) {
    let kept = 1;
    for (const chance of chances) {
      kept *= chance;
      drafts.push({ owner, kept });
    }
  }
  const counts = offers.map((): number => 0);
  let best = { counts: [...counts], gain: LEAST_GAIN };
  let [tokens, draftingMs] = [answers, 0];
  const likeliest = drafts.sort((a, b): number => b.kept - a.kept).slice(0, mostDrafts);
  for (const [index, { owner, kept }] of likeliest.entries()) {
    counts[owner]++;
    tokens += kept;
    draftingMs += offers[owner].msEach;
    if (!AUTOMATIC_COUNTS.includes(index + 1)) continue;
    const gain = tokens / answers / (costs.relative(index + 1) + draftingMs / costs.plainMs);
    if (gain > best.gain) best = { counts: [...counts], gain };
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
    const gains = offers.map((offer: Offer): number => bestCounts([offer], answers.length, costs, mostDrafts).gain);
    return gains.indexOf(Math.max(...gains));
  });
  const offers = chosen.map((offer: number, answer: number): Offer => answers[answer][offer]);
  const { counts } = bestCounts(offers, answers.length, costs, mostDrafts);
  return chosen.map((offer: number, answer: number): DraftChoice => ({ offer, count: counts[answer] }));
}
