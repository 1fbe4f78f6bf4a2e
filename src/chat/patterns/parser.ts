import type { Budget } from "../budget.js";
import { ALL, type CharacterSet, eitherCase, intersection, span, union, without } from "./character-sets.js";
import { alike, complement, DOT, posixClass, property, type Readings, shorthand } from "./classes.js";
import {
  ahead,
  behind,
  character,
  choice,
  END,
  type Expression,
  PatternError,
  repeat,
  START,
  sequence,
} from "./expression.js";

const MOST_CHARACTERS = 20_000;
const MOST_NESTING = 100;
const CONTROLS: Record<string, number> = { a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };
const NEWLINE = span(10);

/**
 * Reads a pattern that was written for JavaScript, Python or Rust. Syntax that only one of them has is read as there.
 * Where they give the same syntax different characters, the result matches what all of them match, or with
 * `isBroad`, what any of them does.
 */
class Parser {
  #at = 0;
  #depth = 0;
  #flags = new Set<string>();
  /** Whether a class has held a bare `[`, which in Rust opens another. */
  #mayNest = false;

  constructor(
    private readonly source: string,
    private isBroad: boolean,
    private readonly budget: Budget,
  ) {}

  whole(): Expression {
    const expression = this.#alternatives();
    if (this.#at < this.source.length) throw new PatternError("it closes a group that is not open");
    return expression;
  }

  /** Reads what a sticky pattern matches here, if it does. */
  #take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#at;
    const match = pattern.exec(this.source);
    if (match) this.#at = pattern.lastIndex;
    return match;
  }

  #alternatives(): Expression {
    const options: Expression[][] = [[]];
    for (this.#skipComments(); !this.#take(/(?=\)|$)/y); this.#skipComments()) {
      if (this.#take(/\|/y)) options.push([]);
      else options[options.length - 1].push(this.#quantified(this.#atom()));
    }
    return choice(options.map(sequence));
  }

  #skipComments(): void {
    this.#take(this.#flags.has("x") ? /(?:\s|#.*|\(\?#[^)]*\))*/y : /(?:\(\?#[^)]*\))*/y);
  }

  #quantified(item: Expression): Expression {
    this.#skipComments();
    const match = this.#take(/(?:([*+?])|\{(?=,?\d)(\d*)(,?)(\d*)\})\??/y);
    if (!match) return item;
    if (this.#take(/\+/y)) throw new PatternError("it has a possessive quantifier");
    const [, sign, from, comma, to] = match;
    if (sign) return repeat(item, sign === "+" ? 1 : 0, sign === "?" ? 1 : Infinity);
    const [least, most] = [Number(from), comma ? Number(to || Infinity) : Number(from)];
    if (least > most) throw new PatternError(`its count ${match[0]} runs backwards`);
    return repeat(item, least, most);
  }

  #atom(): Expression {
    if (this.#take(/\(/y)) return this.#group();
    const [anchor] = this.#take(/[$^]|\\[AzZbB]/y) ?? [];
    if (anchor) return this.#anchor(anchor);
    if (this.#take(/[*+?]|\{\d+,?\d*\}/y)) throw new PatternError("it has a quantifier with nothing to repeat");
    if (this.#take(/\./y)) return character(this.#flags.has("s") ? ALL : this.#chosen(DOT));
    if (this.#mayNest && this.#take(/]/y)) throw new PatternError("it has a class inside a class");
    if (this.#take(/\[/y)) return character(this.#chosen(this.#class()));
    const item = this.#item();
    return character(this.#chosen(this.#cased(typeof item === "number" ? alike(span(item)) : item)));
  }

  #chosen([javascript, others]: Readings, isBroad: boolean = this.isBroad): CharacterSet {
    this.budget.work(javascript.length + others.length);
    const set = this.#flags.has("a") ? javascript : (isBroad ? union : intersection)(javascript, others);
    this.budget.keep(16 * set.length);
    return set;
  }

  #cased(readings: Readings): Readings {
    if (!this.#flags.has("i")) return readings;
    const [javascript, others] = readings;
    const folded = eitherCase(javascript, this.budget);
    return [folded, javascript === others ? folded : eitherCase(others, this.budget)];
  }

  #anchor(anchor: string): Expression {
    const isByLine = this.#flags.has("m");
    const lineBreaks = (): CharacterSet => this.#chosen(complement(DOT));
    if (anchor === "\\A") return START;
    if (anchor === "^") return isByLine ? behind(without(ALL, lineBreaks()), true) : START;
    if (anchor === "$" && isByLine) return ahead(character(without(ALL, lineBreaks())), true);
    // Python's `$` also matches before a last line break.
    if (anchor === "$" && this.isBroad) return ahead(sequence([repeat(character(NEWLINE), 0, 1), END]), false);
    if (anchor !== "\\b" && anchor !== "\\B") return END;
    const word = (isNegated: boolean): CharacterSet =>
      this.#chosen(shorthand("w", this.budget), this.isBroad !== isNegated);
    const sides = (isNegatedBefore: boolean): Expression => {
      const isNegatedAfter = isNegatedBefore !== (anchor === "\\b");
      return sequence([
        behind(word(isNegatedBefore), isNegatedBefore),
        ahead(character(word(isNegatedAfter)), isNegatedAfter),
      ]);
    };
    return choice([sides(false), sides(true)]);
  }

  #group(): Expression {
    const outerFlags = new Set(this.#flags);
    const [, on, off = "", end] = this.#take(/\?([imsxauU]*)(?:-([imsxU]+))?([:)])/y) ?? [];
    for (const flag of on ?? "") this.#flags.add(flag);
    for (const flag of off) this.#flags.delete(flag);
    // Flags that stand alone hold for the rest of the group around them.
    if (end === ")") return sequence([]);
    const [, back, sign] = (end ? null : this.#take(/\?(?:(<?)([=!])|P?<[^>]+>)/y)) ?? [];
    if (this.#take(/\?/y)) throw new PatternError("it has a backreference, a condition or an atomic group");
    if (++this.#depth > MOST_NESTING) throw new PatternError(`its groups nest more than ${MOST_NESTING} deep`);
    const isNegated = sign === "!";
    this.isBroad = this.isBroad !== isNegated;
    const item = this.#alternatives();
    this.isBroad = this.isBroad !== isNegated;
    if (!this.#take(/\)/y)) throw new PatternError("it leaves a group open");
    this.#flags = outerFlags;
    this.#depth--;
    if (!sign) return item;
    return back ? lookbehind(item, isNegated) : ahead(item, isNegated);
  }

  #class(): Readings {
    const isNegated = this.#take(/\^/y) !== null;
    let readings = alike([]);
    const add = (item: number | Readings): void => {
      const [javascript, others] = typeof item === "number" ? alike(span(item)) : item;
      this.budget.work(readings[1].length + others.length);
      readings = [union(readings[0], javascript), union(readings[1], others)];
    };
    // JavaScript's `[^]` is any character. Elsewhere a first `]` is a member, which shows when the class closes later.
    if (this.#take(isNegated ? /](?=\[]|(?:\\.|[^[\]\\])*])/y : /](?=.*])/y)) add("]".charCodeAt(0));
    while (!this.#take(/]/y)) {
      if (this.#take(/&&(?=[^\]])|(?:--|~~)(?=\[|\\[pPdDwWsS])/y))
        throw new PatternError("it has an operation on classes");
      const [, caret, name] = this.#take(/\[:(\^?)([a-z]+):]/y) ?? [];
      this.#mayNest ||= !name && this.source[this.#at] === "[";
      const first = name ? (caret ? complement(posixClass(name)) : posixClass(name)) : this.#item();
      if (typeof first !== "number" || !this.#take(/-(?!]|\\[pPdDwWsS]|-\[)/y)) {
        add(first);
        continue;
      }
      const last = this.#item() as number;
      if (last < first) throw new PatternError("a range in it runs backwards");
      add(alike(span(first, last)));
    }
    return isNegated ? complement(this.#cased(readings)) : this.#cased(readings);
  }

  /** A character, or an escape that stands for several. */
  #item(): number | Readings {
    const [, plain] = this.#take(/(?:\\(?![A-Za-z\d])|(?!\\))(.)/suy) ?? [];
    if (plain) return plain.codePointAt(0) as number;
    const [, letter] = this.#take(/\\([dDwWsSabtnvfr])/y) ?? [];
    if (letter) return CONTROLS[letter] ?? shorthand(letter, this.budget);
    const [, p, caret, braced, single] = this.#take(/\\([pP])(?:\{(\^?)([^}]*)\}|([A-Z]))/y) ?? [];
    if (p) {
      const readings = property(braced ?? single, this.budget);
      return (p === "P") !== (caret === "^") ? complement(readings) : readings;
    }
    const [pair] = this.#take(/\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}/y) ?? [];
    if (pair) return JSON.parse(`"${pair}"`).codePointAt(0);
    const [hex] = this.#take(/\\(?:[xuU]\{[\da-fA-F]{1,8}\}|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})/y) ?? [];
    if (hex) return Number.parseInt(hex.slice(2).replace("{", ""), 16);
    const [, octal, control] = this.#take(/\\(?:(0[0-7]{0,2}|[1-3][0-7]{2})|c([A-Za-z]))/y) ?? [];
    if (octal || control) return octal ? Number.parseInt(octal, 8) : control.charCodeAt(0) % 32;
    const [unknown] = this.#take(/\\./y) ?? [];
    if (!unknown) throw new PatternError("it leaves a class or an escape open");
    throw new PatternError(/[\dk]/.test(unknown) ? "it has a backreference" : `it has the unknown escape ${unknown}`);
  }
}

function lookbehind(item: Expression, isNegated: boolean): Expression {
  if (item.kind === "character") return behind(item.set, isNegated);
  if (item === START) return behind(ALL, !isNegated);
  if (item.kind !== "choice") throw new PatternError("it has a lookbehind of more than one character");
  return (isNegated ? sequence : choice)(item.items.map((option) => lookbehind(option, isNegated)));
}

export function parsePattern(source: string, isBroad: boolean, budget: Budget): Expression {
  if (source.length > MOST_CHARACTERS) throw new PatternError(`it has more than ${MOST_CHARACTERS} characters`);
  budget.work(20 * source.length);
  return new Parser(source, isBroad, budget).whole();
}
