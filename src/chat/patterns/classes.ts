import type { Budget } from "../budget.js";
import { ALL, type CharacterSet, setOf, unicodeSet, without } from "./character-sets.js";
import { PatternError } from "./expression.js";

/** What a class matches in JavaScript, where `\d` and `\w` are ASCII, and in Python and Rust, where they are not. */
export type Readings = readonly [javascript: CharacterSet, others: CharacterSet];

export const alike = (set: CharacterSet): Readings => [set, set];
export const complement = ([a, b]: Readings): Readings => [without(ALL, a), without(ALL, b)];

const WORD = String.raw`[\p{Alphabetic}\p{M}\p{N}\p{Pc}\p{Join_Control}]`;
const SPACES = "\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000";

export const DOT = complement([setOf("\n\r\u2028\u2029"), setOf("\n")]);

/** `\d`, `\w`, `\s` or their capitals, by the letter. */
export function shorthand(letter: string, budget: Budget): Readings {
  const lower = letter.toLowerCase();
  if (letter !== lower) return complement(shorthand(lower, budget));
  if (letter === "s") return [setOf(`${SPACES}\ufeff`), setOf(`${SPACES}\x1c-\x1f\x85`)];
  return letter === "d"
    ? [setOf("0-9"), unicodeSet("\\p{Nd}", budget)]
    : [setOf("0-9A-Z_a-z"), unicodeSet(WORD, budget)];
}

/** What stands in the braces of `\p{...}`. Rust names a script without `Script=`. */
export function property(name: string, budget: Budget): Readings {
  for (const spelling of /^[\w=]+$/.test(name) ? [name, `Script=${name}`] : []) {
    try {
      return alike(unicodeSet(`\\p{${spelling}}`, budget));
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
    }
  }
  throw new PatternError(`it names the unknown property ${JSON.stringify(name)}`);
}

const POSIX_CLASSES = new Map(
  Object.entries({
    alnum: "0-9A-Za-z",
    alpha: "A-Za-z",
    ascii: "\0-\x7f",
    blank: "\t ",
    cntrl: "\0-\x1f\x7f",
    digit: "0-9",
    graph: "!-~",
    lower: "a-z",
    print: " -~",
    punct: "!-/:-@[-`{-~",
    space: "\t-\r ",
    upper: "A-Z",
    word: "0-9A-Z_a-z",
    xdigit: "0-9A-Fa-f",
  }),
);

/** What stands in `[:...:]`. */
export function posixClass(name: string): Readings {
  const characters = POSIX_CLASSES.get(name);
  if (characters === undefined) throw new PatternError(`it names the unknown class [:${name}:]`);
  return alike(setOf(characters));
}
