import type { Budget } from "../budget.js";
import { determinize, type State } from "./automaton.js";
import { ALL, contains } from "./character-sets.js";
import {
  ahead,
  character,
  END,
  type Expression,
  itemsOf,
  lengthsOf,
  PatternError,
  repeat,
  START,
  sequence,
} from "./expression.js";
import { parsePattern } from "./parser.js";

/** The texts that lead to a final state, and have from `least` to `most` characters. */
export interface Automaton {
  states: readonly State[];
  least: number;
  most: number;
}

/** A repeat of more rounds than this is counted, if it can be, and not unrolled. */
const LONG_REPEAT = 64;

/**
 * Turns the long repeat of an expression such as `[a-z].{1,4096}$` into limits on the whole text's length, which the
 * matcher counts for free. If what stands beside it varies a little in length, a few of the longest texts are lost.
 */
function withoutLongRepeat(items: Expression[], limits: { least: number; most: number }): Expression[] {
  const index = items.findIndex(
    (item) => item.kind === "repeat" && (item.most < Infinity ? item.most : item.least) > LONG_REPEAT,
  );
  const long = items[index];
  if (long?.kind !== "repeat" || items.at(-1) !== END || lengthsOf(long.item).join() !== "1,1") return items;
  const [shortest, longest] = lengthsOf(sequence(items.toSpliced(index, 1)));
  if (longest - shortest > LONG_REPEAT / 8) return items;
  const countsLeast = longest === shortest;
  if (countsLeast) limits.least = Math.max(limits.least, long.least + shortest);
  limits.most = Math.min(limits.most, long.most + shortest);
  return items.with(index, repeat(long.item, countsLeast ? 0 : long.least, Infinity));
}

/** The items of an expression that stands at a text's start, with the long repeats counted. */
function counted(items: Expression[], limits: { least: number; most: number }): Expression {
  const end = items.findIndex(({ kind }) => kind !== "ahead" && kind !== "behind");
  if (end < 0) return sequence(items);
  const conditions = items
    .slice(0, end)
    .map((item) =>
      item.kind === "ahead" && !item.isNegated ? ahead(counted(itemsOf(item.item), limits), false) : item,
    );
  return sequence([...conditions, ...withoutLongRepeat(items.slice(end), limits)]);
}

/** A pattern may be found anywhere in a text. */
const search = (expression: Expression): Expression =>
  itemsOf(expression)[0] === START ? expression : sequence([repeat(character(ALL), 0, Infinity), expression]);

/** How pydantic's patterns for a `Decimal` start. Some lack a last `$`, and so pass any text that pydantic then refuses. */
const PYDANTIC_DECIMAL = "^(?!^[-+.]*$)[+-]?0*";

const asMeant = (source: string): string => (source.startsWith(PYDANTIC_DECIMAL) ? `${source}$` : source);

/** The automata of one answer's patterns. */
export class Patterns {
  readonly #automata = new Map<string, Automaton | PatternError>();

  constructor(private readonly budget: Budget) {}

  /** The texts in which every dialect finds all of `found`, and no dialect any of `lacked`. Throws a `PatternError`. */
  automaton(found: readonly string[], lacked: readonly string[] = []): Automaton {
    const key = JSON.stringify([found, lacked]);
    this.budget.work(key.length >> 3);
    const automaton = this.#automata.get(key) ?? this.#compile(found, lacked);
    if (!this.#automata.has(key)) this.budget.keep(200 + key.length);
    this.#automata.set(key, automaton);
    if (automaton instanceof PatternError) throw automaton;
    return automaton;
  }

  /** Whether every dialect finds the pattern in the text, or with `isBroad`, whether any may. */
  matches(pattern: string, text: string, isBroad: boolean): boolean {
    const { states, least, most } = isBroad ? this.automaton([], [pattern]) : this.automaton([pattern]);
    this.budget.work(text.length);
    let state: State | undefined = states[0];
    let length = 0;
    for (const letter of text) {
      const code = letter.codePointAt(0) as number;
      const target: number | undefined = state?.edges.find(({ set }) => contains(set, code))?.target;
      state = target === undefined ? undefined : states[target];
      length++;
    }
    return (state?.final === true && least <= length && length <= most) !== isBroad;
  }

  #compile(found: readonly string[], lacked: readonly string[]): Automaton | PatternError {
    const { budget } = this;
    const limits = { least: 0, most: Infinity };
    try {
      const conditions = [
        ...found.map((source) =>
          ahead(counted(itemsOf(search(parsePattern(asMeant(source), false, budget))), limits), false),
        ),
        ...lacked.map((source) => ahead(search(parsePattern(source, true, budget)), true)),
      ];
      return { states: determinize(sequence(conditions), budget), ...limits };
    } catch (error) {
      if (error instanceof PatternError) return error;
      throw error;
    }
  }
}
