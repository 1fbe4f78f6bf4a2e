import type { Budget } from "../budget.js";
import { ALL, type CharacterSet, contains } from "./character-sets.js";
import { type Expression, PatternError } from "./expression.js";

export interface State {
  final: boolean;
  edges: { set: CharacterSet; target: number }[];
}

/** These bound the memory of one construction, which is free again afterwards. */
const MOST_STATES = 10_000;
const MOST_NODES = 20_000;
const MOST_ENTRIES = 60_000;
const MOST_KEY_CHARACTERS = 2_000_000;

const tooLarge = (): PatternError => new PatternError(`it needs more than ${MOST_STATES} states`);

/** A node of a nondeterministic automaton, which names others by number. */
type Node =
  | { kind: "match" }
  | { kind: "character"; set: number; next: number }
  | { kind: "split"; nexts: number[] }
  | { kind: "ahead"; start: number; isNegated: boolean; next: number }
  | { kind: "behind"; set: number; isNegated: boolean; next: number };

const MATCH = 0;

/** Thompson's construction. */
class Graph {
  readonly nodes: Node[] = [{ kind: "match" }];
  readonly sets: CharacterSet[] = [];
  readonly #setNumbers = new Map<string, number>();
  readonly #knownSets = new Map<CharacterSet, number>();

  /** Returns the node from which the expression leads to `next`. */
  add(expression: Expression, next: number): number {
    if (expression.kind === "character" || expression.kind === "behind") {
      return this.#node({ ...expression, set: this.#numberOf(expression.set), next });
    }
    if (expression.kind === "ahead") {
      return this.#node({
        kind: "ahead",
        start: this.add(expression.item, MATCH),
        isNegated: expression.isNegated,
        next,
      });
    }
    if (expression.kind === "repeat") return this.#repeat(expression, next);
    if (expression.kind === "sequence")
      return expression.items.reduceRight((after, item) => this.add(item, after), next);
    return this.#node({ kind: "split", nexts: expression.items.map((item) => this.add(item, next)) });
  }

  #repeat({ item, least, most }: Extract<Expression, { kind: "repeat" }>, next: number): number {
    let start = next;
    for (let count = most === Infinity ? least + 1 : most; count > 0; count--) {
      // Even a round that is due gets a node, so that repeating nothing comes to an end.
      const nexts = count > least ? [next] : [];
      const round = this.#node({ kind: "split", nexts });
      nexts.push(this.add(item, count > least && most === Infinity ? round : start));
      start = round;
    }
    return start;
  }

  #node(node: Node): number {
    if (this.nodes.length === MOST_NODES) throw tooLarge();
    return this.nodes.push(node) - 1;
  }

  #numberOf(set: CharacterSet): number {
    const known = this.#knownSets.get(set);
    if (known !== undefined) return known;
    const number = this.#setNumbers.get(set.join()) ?? this.sets.push(set) - 1;
    this.#setNumbers.set(set.join(), number);
    this.#knownSets.set(set, number);
    return number;
  }
}

/** Characters that no set tells apart are of one class. Each class is given as the sets that hold it. */
function classify(
  sets: readonly CharacterSet[],
  budget: Budget,
): { classes: Set<number>[]; bounds: number[]; classAt: number[] } {
  const bounds = [...new Set([ALL, ...sets].flat())].sort((a, b) => a - b);
  budget.work(bounds.length * sets.length);
  const numbers = new Map<string, number>();
  const classes: Set<number>[] = [];
  const classAt = bounds.map((code) => {
    if (!contains(ALL, code)) return -1;
    const holders = [...sets.keys()].filter((index) => contains(sets[index], code));
    const key = holders.join();
    if (!numbers.has(key)) {
      budget.keep(32 * holders.length);
      numbers.set(key, classes.push(new Set(holders)) - 1);
    }
    return numbers.get(key) as number;
  });
  return { classes, bounds, classAt };
}

/** A node, and then what its lookaheads still ask of the text: each is twice a `Threads`, plus 1 if it must not match. */
type Thread = readonly number[];
/** The number of a set of threads. The text matches if one of them reaches `MATCH` with all its lookaheads met. */
type Threads = number;
const [FAILED, MATCHED] = [0, 1];

/** The subset construction, in which a lookahead is a set of threads that runs beside the thread that entered it. */
class Subsets {
  readonly #sets: (readonly Thread[])[] = [[], [[MATCH]]];
  readonly #numbers = new Map<string, Threads>();
  #entries = 0;
  #keyCharacters = 0;

  constructor(
    private readonly nodes: readonly Node[],
    private readonly budget: Budget,
  ) {}

  /** Where these threads wait for a character, after one that the sets `last` hold. */
  settle(pending: Thread[], last: ReadonlySet<number>): Threads {
    const seen = new Set<string>();
    const waiting: [key: string, thread: Thread][] = [];
    for (let thread = pending.pop(); thread; thread = pending.pop()) {
      this.budget.work(3 + thread.length);
      const key = thread.join();
      if (seen.has(key)) continue;
      if (seen.add(key).size > MOST_ENTRIES) throw tooLarge();
      const [index, ...asked] = thread;
      const node = this.nodes[index];
      if (node.kind === "split") {
        for (const next of node.nexts) pending.push([next, ...asked]);
      } else if (node.kind === "behind") {
        if (last.has(node.set) !== node.isNegated) pending.push([node.next, ...asked]);
      } else if (node.kind === "ahead") {
        pending.push(
          ...threadOf(node.next, [...asked, 2 * this.settle([[node.start]], last) + Number(node.isNegated)]),
        );
      } else if (index === MATCH && asked.length === 0) {
        return MATCHED;
      } else {
        waiting.push([key, thread]);
      }
    }
    return waiting.length === 0 ? FAILED : this.#numberOf(waiting.sort(([a], [b]) => (a < b ? -1 : 1)));
  }

  /** After a character that the sets `holders` hold. */
  after(threads: Threads, holders: ReadonlySet<number>): Threads {
    this.budget.work(1 + this.#sets[threads].length);
    const pending: Thread[] = [];
    for (const thread of this.#sets[threads]) {
      const node = this.nodes[thread[0]];
      if (node.kind === "character" && !holders.has(node.set)) continue;
      const asked = thread.slice(1).map((ask) => 2 * this.after(ask >> 1, holders) + (ask & 1));
      pending.push(...threadOf(node.kind === "character" ? node.next : MATCH, asked));
    }
    return pending.length === 0 ? FAILED : this.settle(pending, holders);
  }

  /** Adds the sets on which the threads' next step depends. */
  addAwaitedSets(threads: Threads, sets: Set<number>): void {
    for (const [index, ...asked] of this.#sets[threads]) {
      const node = this.nodes[index];
      if (node.kind === "character") sets.add(node.set);
      for (const ask of asked) this.addAwaitedSets(ask >> 1, sets);
    }
  }

  /** Whether a text that ends here matches. */
  isFinal(threads: Threads): boolean {
    const isMet = (ask: number): boolean => this.isFinal(ask >> 1) !== ((ask & 1) === 1);
    return this.#sets[threads].some(([node, ...asked]) => node === MATCH && asked.every(isMet));
  }

  #numberOf(waiting: [key: string, thread: Thread][]): Threads {
    const key = waiting.map(([part]) => part).join(" ");
    const known = this.#numbers.get(key);
    if (known !== undefined) return known;
    this.#entries += 1 + waiting.length;
    this.#keyCharacters += key.length;
    if (this.#entries > MOST_ENTRIES || this.#keyCharacters > MOST_KEY_CHARACTERS) throw tooLarge();
    this.#numbers.set(key, this.#sets.length);
    return this.#sets.push(waiting.map(([, thread]) => thread)) - 1;
  }
}

/** The thread without the lookaheads that are met already, or none if one has failed. */
function threadOf(node: number, asked: readonly number[]): Thread[] {
  if (asked.includes(2 * FAILED) || asked.includes(2 * MATCHED + 1)) return [];
  return [[node, ...new Set(asked.filter((ask) => ask >> 1 > MATCHED).sort((a, b) => a - b))]];
}

/** The deterministic automaton of the texts whose start the expression matches. It starts in state 0. */
export function determinize(expression: Expression, budget: Budget): State[] {
  const graph = new Graph();
  const start = graph.add(expression, MATCH);
  const { classes, bounds, classAt } = classify(graph.sets, budget);
  // A class such as \p{L} has hundreds of ranges, and may stand on every edge.
  const unions = new Map<string, CharacterSet>();
  const unionOf = (members: readonly number[]): CharacterSet => {
    const known = unions.get(members.join());
    if (known) return known;
    const has = new Set(members);
    const set = bounds.filter((_, index) => has.has(classAt[index]) !== has.has(classAt[index - 1]));
    budget.work(bounds.length);
    budget.keep(64 + 8 * set.length);
    unions.set(members.join(), set);
    return set;
  };

  const lookedBehind = new Set(graph.nodes.flatMap((node) => (node.kind === "behind" ? node.set : [])));
  const subsets = new Subsets(graph.nodes, budget);
  const numbers = new Map([[subsets.settle([[start]], new Set()), 0]]);
  const states: State[] = [];
  for (const threads of numbers.keys()) {
    const byTarget = new Map<number, number[]>();
    const awaited = new Set(lookedBehind);
    subsets.addAwaitedSets(threads, awaited);
    budget.work(classes.length + ((classes.length * awaited.size) >> 3));
    // Most classes are alike to any one state.
    const outcomes = new Map<string, Threads>();
    for (const [index, holders] of classes.entries()) {
      let key = "";
      for (const set of awaited) if (holders.has(set)) key += `${set} `;
      const next = outcomes.get(key) ?? subsets.after(threads, holders);
      outcomes.set(key, next);
      if (next === FAILED) continue;
      if (!numbers.has(next)) numbers.set(next, numbers.size);
      if (numbers.size > MOST_STATES) throw tooLarge();
      const target = numbers.get(next) as number;
      if (!byTarget.get(target)?.push(index)) byTarget.set(target, [index]);
    }
    budget.keep(96 + 48 * byTarget.size);
    const edges = Array.from(byTarget, ([target, members]) => ({ set: unionOf(members), target }));
    states.push({ final: subsets.isFinal(threads), edges });
  }
  return states;
}
