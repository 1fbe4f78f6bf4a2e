import { sum } from "../../numbers.js";
import { chooseDrafts, type DraftChoice, MOST_DRAFTS, type Offer } from "../../policy/draft-length.js";
import { PassCosts } from "../../policy/pass-costs.js";
import type { Runtime, Sequence } from "../runtime/types.js";
import type { Drafter } from "./drafter.js";
import { HeadDrafter, HeadRecord } from "./head.js";
import { LookupDrafter, LookupRecord } from "./lookup.js";

/** After this many passes with drafts, one has none, so that the time of plain decoding stays known. */
const PLAIN_PASS_INTERVAL = 64;
/** A drafter that is not in use still guesses now and then, to show whether it should be. These count plain passes. */
const TRIALS = { leastCredit: 0.1, mostCredit: 0.5, creditPerPass: 0.005 };

/** An answer that is being decoded. */
export interface Speculating {
  /** The first is the one that `--draft N` prefers, and the only one that may need trials. */
  readonly drafters: readonly Drafter[];
  /** The most drafts that it has a use for. */
  readonly room: number;
}

/** Decides which drafts each pass verifies, as `--draft` says. One serves all answers of a model. */
export class Speculator {
  readonly #runtime: Runtime;
  readonly #lookupRecord = new LookupRecord();
  readonly #headRecord = new HeadRecord();
  /** By the number of answers in a pass. */
  readonly #costs = new Map<number, PassCosts>();
  #passesSincePlain = 0;
  #trialCredit = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** `tokens` is the answer's own list, which grows. `state` holds all of them but the last. */
  draftersFor(tokens: readonly number[], state: Sequence): Drafter[] {
    const runtime = this.#runtime;
    const lookup = new LookupDrafter(tokens, this.#lookupRecord);
    if (!runtime.speculation.hasHead) return [lookup];
    const predict = (count: number): Promise<number[]> => runtime.predict(state, tokens[tokens.length - 1], count);
    return [new HeadDrafter(tokens, this.#headRecord, predict), lookup];
  }

  /** The drafts of each answer of the next pass. */
  async draft(answers: readonly Speculating[]): Promise<number[][]> {
    const { draft, mostDrafts, mostRows } = this.#runtime.speculation;
    const spareRows = Math.max(mostRows - answers.length, 0);
    const offers = answers.map(({ drafters, room }: Speculating): Offer[] =>
      drafters.map((drafter: Drafter): Offer => drafter.offer(Math.min(room, mostDrafts, spareRows))),
    );
    const choices = draft === "auto" ? this.#choose(offers, spareRows) : takeAll(offers, spareRows);
    const drafts: number[][] = [];
    for (let answer = 0; answer < answers.length; answer++) {
      const { offer, count } = choices[answer];
      const { drafters } = answers[answer];
      drafts.push(count > 0 ? await drafters[offer].draft(count) : []);
      const isUnused = (count === 0 || offer !== 0) && offers[answer][0].length > 0 && drafters[0].trials;
      if (draft === "auto" && isUnused) await this.#try(drafters[0], this.#costsOf(answers.length));
    }
    return drafts;
  }

  /** Learns from a pass that held no prompt. `drafts` are those that `draft` gave for it. */
  record(drafts: readonly (readonly number[])[], ms: number): void {
    if (this.#runtime.speculation.draft !== "auto") return;
    const count = sum(drafts.map(({ length }): number => length));
    this.#costsOf(drafts.length).observe(count, ms);
    this.#passesSincePlain = count > 0 ? this.#passesSincePlain + 1 : 0;
    this.#trialCredit = Math.min(this.#trialCredit + TRIALS.creditPerPass, TRIALS.mostCredit);
  }

  #choose(offers: readonly Offer[][], spareRows: number): DraftChoice[] {
    const costs = this.#costsOf(offers.length);
    const isPlain = !costs.isMeasured || this.#passesSincePlain >= PLAIN_PASS_INTERVAL;
    return chooseDrafts(offers, costs, isPlain ? 0 : Math.min(spareRows, MOST_DRAFTS));
  }

  /** The guess is not verified. Its drafter sees from the next token whether it was right. */
  async #try(drafter: Drafter, costs: PassCosts): Promise<void> {
    if (drafter.trials === "now") return void (await drafter.draft(1));
    if (!costs.isMeasured || this.#trialCredit < TRIALS.leastCredit) return;
    const startMs = performance.now();
    await drafter.draft(1);
    this.#trialCredit -= Math.min((performance.now() - startMs) / costs.plainMs, TRIALS.mostCredit);
  }

  #costsOf(answers: number): PassCosts {
    const costs = this.#costs.get(answers) ?? new PassCosts();
    this.#costs.set(answers, costs);
    return costs;
  }
}

/** Everything that each answer's first willing drafter has, as far as the pass has rows. */
function takeAll(answers: readonly Offer[][], spareRows: number): DraftChoice[] {
  let left = spareRows;
  return answers.map((offers: Offer[]): DraftChoice => {
    const offer = offers.findIndex(({ length }: Offer): boolean => length > 0);
    const count = Math.min(offers[offer]?.length ?? 0, left);
    left -= count;
    return { offer, count };
  });
}
