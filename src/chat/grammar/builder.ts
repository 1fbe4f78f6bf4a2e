import type { Rule } from "../../engine/sampling/constraint-grammar.js";
import { TierwiseError } from "../../errors.js";
import { isWalkable, type Station, trimLoop } from "./loops.js";

/** A rule by its number, or exactly this text. */
export type Item = number | string;

export interface CodeRange {
  readonly min: number;
  readonly max: number;
}

/** These bound a request's time and memory. A tool of ten parameters takes about 100 rules. */
const MOST_RULES = 100_000;
const MOST_EDGES = 500_000;

/** The code points whose UTF-8 forms have one length each. Surrogates have none. */
const UTF8_SPANS = [
  [0, 0x7f],
  [0x80, 0x7ff],
  [0x800, 0xd7ff],
  [0xe000, 0xffff],
  [0x10000, 0x10ffff],
];

/** Cuts a span of one length into spans in which each byte runs over a range of its own. */
function alignedSpans(min: number, max: number): number[][] {
  for (let low = 0x3f; max > 0x7f && low < max; low = (low << 6) | 0x3f) {
    if ((min | low) === (max | low)) break;
    const cut = (min & low) !== 0 ? min | low : (max & low) !== low ? (max & ~low) - 1 : undefined;
    if (cut !== undefined) return [...alignedSpans(min, cut), ...alignedSpans(cut + 1, max)];
  }
  return [[min, max]];
}

/** Makes the rules of one grammar. Rules that nothing can complete may be made freely; `finish` drops them. */
export class Builder {
  readonly #rules: Rule[] = [];
  readonly #named = new Map<string, number>();
  readonly #possible = new Set<number>();
  #undecided: number[] = [];
  #edgeCount = 0;
  readonly never = this.choice([]);

  /** Makes a rule once. It may use itself. */
  named(name: string, make: () => Item): number {
    const known = this.#named.get(name);
    if (known !== undefined) return known;
    const items: number[] = [];
    const rule = this.#add({ kind: "choice", items });
    this.#named.set(name, rule);
    try {
      items.push(this.rule(make()));
    } catch (error) {
      this.#named.delete(name);
      throw error;
    }
    return rule;
  }

  rule(item: Item): number {
    if (typeof item === "number") return item;
    const bytes = Buffer.from(item).toString("latin1");
    const rule = this.#named.get(`=${bytes}`) ?? (bytes ? this.#add({ kind: "bytes", bytes }) : this.sequence());
    this.#named.set(`=${bytes}`, rule);
    return rule;
  }

  token(id: number): number {
    return this.#add({ kind: "token", id });
  }

  byteRange(low: number, high: number): number {
    return this.named(`bytes ${low} ${high}`, () => this.#add({ kind: "range", low, high }));
  }

  /** One character, in UTF-8. */
  character(ranges: readonly CodeRange[]): number {
    const spans = ranges.flatMap(({ min, max }) =>
      UTF8_SPANS.flatMap(([low, high]) =>
        min > high || max < low ? [] : alignedSpans(Math.max(min, low), Math.min(max, high)),
      ),
    );
    return this.choice(
      spans.map((span) => {
        const [first, last] = span.map((code) => Buffer.from(String.fromCodePoint(code)));
        return this.sequence(...Array.from(first, (byte, index) => this.byteRange(byte, last[index])));
      }),
    );
  }

  sequence(...items: Item[]): number {
    return this.#group(
      "sequence",
      items.filter((item) => item !== ""),
    );
  }

  choice(items: readonly Item[]): number {
    return this.#group("choice", items);
  }

  optional(...items: Item[]): number {
    return this.choice(["", this.sequence(...items)]);
  }

  repeat(item: Item, least = 0, most = Infinity): number {
    return this.loop([{ final: true, edges: [[this.rule(item), 0]] }], least, most);
  }

  loop(stations: readonly Station[], least = 0, most = Infinity): number {
    for (const { edges } of stations) this.#edgeCount += edges.length;
    const states = stations.map((station) => ({ ...station, shortest: 0, longest: 0 }));
    return this.#add({ kind: "loop", states, least, most });
  }

  /** Whether any text completes the rule. */
  isPossible(rule: number): boolean {
    const possible = (item: number): boolean => this.#possible.has(item);
    for (let before = -1; before < this.#possible.size; ) {
      before = this.#possible.size;
      // A named rule comes before its parts, and any other after them.
      for (const index of [...this.#undecided, ...this.#undecided.toReversed()]) {
        if (!possible(index) && isCompletable(this.#rules[index], possible)) this.#possible.add(index);
      }
      this.#undecided = this.#undecided.filter((index) => !possible(index));
    }
    this.#undecided = [];
    return possible(rule);
  }

  finish(root: number): { rules: Rule[]; root: number } {
    this.isPossible(root);
    const possible = (item: number): boolean => this.#possible.has(item);
    const rules = this.#rules.map((rule): Rule => {
      if (rule.kind === "choice") return { ...rule, items: rule.items.filter(possible) };
      return rule.kind === "loop" ? trimLoop(rule, possible) : rule;
    });
    return { rules, root };
  }

  #group(kind: "sequence" | "choice", items: readonly Item[]): number {
    return items.length === 1 ? this.rule(items[0]) : this.#add({ kind, items: items.map((item) => this.rule(item)) });
  }

  #add(rule: Rule): number {
    if (this.#rules.length >= MOST_RULES || this.#edgeCount > MOST_EDGES) throw new GrammarTooLarge();
    this.#undecided.push(this.#rules.length);
    return this.#rules.push(rule) - 1;
  }
}

export class GrammarTooLarge extends TierwiseError {
  constructor() {
    super("The schemas are too large to enforce. Use fewer properties, alternatives or patterns.");
  }
}

function isCompletable(rule: Rule, possible: (rule: number) => boolean): boolean {
  if (rule.kind === "sequence") return rule.items.every(possible);
  if (rule.kind === "choice") return rule.items.some(possible);
  return rule.kind !== "loop" || isWalkable(trimLoop(rule, possible));
}
