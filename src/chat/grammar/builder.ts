import {
  GRAMMAR_BYTES,
  IMPOSSIBLE,
  Kind,
  Loop,
  LoopState,
  Member,
  Members,
  MOST_ALTERNATIVES,
  type NumberRange,
  type Rules,
  UNBOUNDED,
} from "../../engine/sampling/constraint-grammar.js";
import { membersAfter } from "../../engine/sampling/constraint-members.js";
import { Budget, GrammarTooLarge } from "../budget.js";
import { Patterns } from "../patterns/patterns.js";
import { measureLoop, type Station } from "./loops.js";

/** A rule by its number, or exactly this text. */
export type Item = number | string;

export interface ListedMember {
  rule: number;
  isRequired: boolean;
  /** The indices of all the members that must come if this one does. */
  needs: readonly number[];
}

export interface Limits {
  least: number;
  most: number;
}

/** About what a `NumberRange` takes on the heap. */
const NUMBER_BYTES = 192;
/** And a deferred rule, with what its maker refers to. */
const DEFERRED_BYTES = 200;

const countsOf = ({ least, most }: Limits): number[] => [Math.min(least, UNBOUNDED - 1), Math.min(most, UNBOUNDED)];

/** An array with room for `length` items, which is this one if it has. */
function withRoom<List extends Int32Array | Uint8Array>(list: List, length: number): List {
  if (length <= list.length) return list;
  const larger = new (list.constructor as new (length: number) => List)(2 ** Math.ceil(Math.log2(length)));
  larger.set(list);
  return larger;
}

/** Makes the rules of one grammar. Rules that nothing can complete may be made freely; `finish` marks them. */
export class Builder {
  readonly budget = new Budget();
  readonly patterns = new Patterns(this.budget);
  #code = new Int32Array(0);
  #codeLength = 0;
  #texts = new Uint8Array(0);
  #textsLength = 0;
  readonly #numbers: NumberRange[] = [];
  #bytes = 0;
  readonly #offsets: number[] = [];
  /** As `Rules.rules`: `IMPOSSIBLE` until some text is known to complete the rule. */
  #rules = new Int32Array(0);
  #undecided: number[] = [];
  readonly #named = new Map<string, number>();
  readonly #deferred: (() => void)[] = [];
  readonly never = this.choice([]);
  readonly #empty = this.sequence();

  /** Makes a rule once. */
  named(name: string, make: () => Item): number {
    const known = this.#named.get(name);
    if (known !== undefined) return known;
    this.budget.keep(80 + name.length);
    const rule = this.rule(make());
    this.#named.set(name, rule);
    return rule;
  }

  /** Makes a rule once, but only when `isPossible` is asked. So it may use itself, and nesting takes no stack. */
  deferred(name: string, make: () => Item): number {
    return this.named(name, () => {
      const rule = this.#add([Kind.Choice, 1, this.never]);
      this.budget.keep(DEFERRED_BYTES);
      this.#deferred.push(() => {
        const item = this.rule(make());
        this.#code[this.#offsets[rule] + 2] = item;
      });
      return rule;
    });
  }

  /** Forgets the deferred rules of a schema that was given up. */
  dropDeferred(): void {
    this.#deferred.length = 0;
  }

  rule(item: Item): number {
    return typeof item === "number"
      ? item
      : item === ""
        ? this.#empty
        : this.named(`=${item}`, () => this.texts([item]));
  }

  /** Any one of these texts. However many they are, the matcher follows them as one. */
  texts(texts: readonly string[]): number {
    this.budget.work(8 * texts.length);
    for (const text of texts) this.#spend(Buffer.byteLength(text));
    // One character for each byte, so that sorting goes by bytes.
    const isAscii = (text: string): boolean => Buffer.byteLength(text) === text.length;
    const sorted = texts.map((text) => (isAscii(text) ? text : Buffer.from(text).toString("latin1"))).sort();
    const fields = [Kind.Texts, 0, this.#textsLength];
    for (const [index, bytes] of sorted.entries()) {
      if (bytes === "" || bytes === sorted[index - 1]) continue;
      this.#texts = withRoom(this.#texts, this.#textsLength + bytes.length);
      for (let i = 0; i < bytes.length; i++) this.#texts[this.#textsLength++] = bytes.charCodeAt(i);
      fields.push(this.#textsLength);
      fields[1]++;
    }
    const rule = fields[1] > 0 ? this.#add(fields) : this.never;
    return sorted[0] === "" ? this.optional(rule) : rule;
  }

  token(id: number): number {
    return this.#add([Kind.Token, id]);
  }

  byteRange(low: number, high: number): number {
    return this.named(`bytes ${low} ${high}`, () => this.#add([Kind.Range, low, high]));
  }

  /** The range must hold a number. */
  number(range: NumberRange): number {
    return this.named(`number ${Object.values(range)}`, () => {
      this.#spend(NUMBER_BYTES);
      return this.#add([Kind.Number, this.#numbers.push(range) - 1]);
    });
  }

  sequence(...items: Item[]): number {
    return this.#group(
      Kind.Sequence,
      items.filter((item) => item !== ""),
    );
  }

  choice(items: readonly Item[]): number {
    const distinct = [...new Set(items)].filter((item) => item !== this.never);
    if (distinct.length > MOST_ALTERNATIVES)
      throw new GrammarTooLarge(`more than ${MOST_ALTERNATIVES} alternatives in one place`);
    return this.#group(Kind.Choice, distinct);
  }

  optional(...items: Item[]): number {
    return this.choice(["", this.sequence(...items)]);
  }

  repeat(item: Item, least = 0, most = Infinity): number {
    return this.loop([{ final: true, edges: [[this.rule(item), 0]] }], { least, most });
  }

  loop(stations: readonly Station[], limits: Limits): number {
    let edge = this.#codeLength + Loop.states + LoopState.size * stations.length;
    const states = stations.flatMap(({ final, edges }) => {
      edge += 2 * edges.length;
      return [final ? 0 : UNBOUNDED, 0, edge - 2 * edges.length, edge];
    });
    const edges = stations.flatMap((station) => station.edges.flat());
    return this.#add([Kind.Loop, ...countsOf(limits), stations.length].concat(states, edges));
  }

  /** At least one member: those listed at most once each, and `other` any number of times. */
  members(listed: readonly ListedMember[], other: number, separator: Item, limits: Limits): number {
    if (listed.length > MOST_ALTERNATIVES)
      throw new GrammarTooLarge(`more than ${MOST_ALTERNATIVES} members in one object or set`);
    const head = [Kind.Members, ...countsOf(limits), this.rule(separator), other, listed.length];
    let need = this.#codeLength + Members.list + Member.size * listed.length;
    const members = listed.flatMap(({ rule, isRequired, needs }) => {
      need += needs.length;
      return [rule, Number(isRequired), need - needs.length, need];
    });
    return this.#add(head.concat(members, ...listed.map(({ needs }) => needs)));
  }

  /** Whether any text completes the rule. */
  isPossible(rule: number): boolean {
    for (let make = this.#deferred.pop(); make; make = this.#deferred.pop()) make();
    // A deferred rule comes before its parts, and any other after them. So each sweep starts from the latest deferred.
    for (let before = Infinity; this.#undecided.length < before; ) {
      before = this.#undecided.length;
      const backwards = this.#undecided.toReversed().filter((index) => !this.#decide(index));
      this.#undecided = backwards.reverse().filter((index) => !this.#decide(index));
    }
    this.#undecided = [];
    return this.#rules[rule] !== IMPOSSIBLE;
  }

  finish(root: number): Rules {
    this.isPossible(root);
    // A loop may have been found possible before all its edges were.
    for (const [rule, at] of this.#offsets.entries()) if (this.#code[at] === Kind.Loop) this.#decide(rule);
    return {
      rules: this.#rules.slice(0, this.#offsets.length),
      code: this.#code.slice(0, this.#codeLength),
      texts: this.#texts.slice(0, this.#textsLength),
      numbers: this.#numbers,
      root,
    };
  }

  #group(kind: Kind, items: readonly Item[]): number {
    return items.length === 1
      ? this.rule(items[0])
      : this.#add([kind, items.length, ...items.map((item) => this.rule(item))]);
  }

  #spend(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes > GRAMMAR_BYTES) throw new GrammarTooLarge(`more than ${GRAMMAR_BYTES / 2 ** 20} MiB of rules`);
  }

  #add(fields: readonly number[]): number {
    this.#spend(4 * (1 + fields.length));
    this.#code = withRoom(this.#code, this.#codeLength + fields.length);
    this.#code.set(fields, this.#codeLength);
    const rule = this.#offsets.push(this.#codeLength) - 1;
    this.#codeLength += fields.length;
    this.#rules = withRoom(this.#rules, rule + 1);
    this.#rules[rule] = IMPOSSIBLE;
    if (!this.#decide(rule)) this.#undecided.push(rule);
    return rule;
  }

  /** Marks the rule as possible if its parts, as far as they are known, make it so. */
  #decide(rule: number): boolean {
    const at = this.#offsets[rule];
    this.budget.work(1 + (((this.#offsets[rule + 1] ?? this.#codeLength) - at) >> 2));
    const isPossible = isCompletable({ code: this.#code, rules: this.#rules }, at);
    if (isPossible) this.#rules[rule] = at;
    return isPossible;
  }
}

function isCompletable(grammar: Pick<Rules, "code" | "rules">, at: number): boolean {
  const { code, rules } = grammar;
  const isPossible = (rule: number): boolean => rules[rule] !== IMPOSSIBLE;
  if (code[at] === Kind.Loop) return measureLoop(code, at, isPossible);
  if (code[at] === Kind.Members) return membersAfter(grammar, at, []).next.length > 0;
  if (code[at] !== Kind.Sequence && code[at] !== Kind.Choice) return true;
  const items = code.subarray(at + 2, at + 2 + code[at + 1]);
  return code[at] === Kind.Sequence ? items.every(isPossible) : items.some(isPossible);
}
