import { ALL, type CharacterSet, span } from "./character-sets.js";

/** A regular expression, with nothing left in it on which dialects disagree. */
export type Expression =
  | { kind: "character"; set: CharacterSet }
  | { kind: "sequence" | "choice"; items: Expression[] }
  | { kind: "repeat"; item: Expression; least: number; most: number }
  | { kind: "ahead"; item: Expression; isNegated: boolean }
  /** It looks at one character. */
  | { kind: "behind"; set: CharacterSet; isNegated: boolean };

/** Says why a pattern cannot be used. The message completes a sentence about it, as "it has a backreference" does. */
export class PatternError extends Error {}

export const character = (set: CharacterSet): Expression => ({ kind: "character", set });
export const choice = (items: Expression[]): Expression => (items.length === 1 ? items[0] : { kind: "choice", items });
export const ahead = (item: Expression, isNegated: boolean): Expression => ({ kind: "ahead", item, isNegated });
export const behind = (set: CharacterSet, isNegated: boolean): Expression => ({ kind: "behind", set, isNegated });
export const repeat = (item: Expression, least: number, most: number): Expression => ({
  kind: "repeat",
  item,
  least,
  most,
});

export const itemsOf = (expression: Expression): Expression[] =>
  expression.kind === "sequence" ? expression.items : [expression];

export function sequence(items: Expression[]): Expression {
  return items.length === 1 ? items[0] : { kind: "sequence", items: items.flatMap(itemsOf) };
}

export const START = behind(ALL, true);
export const END = ahead(character(ALL), true);

export const literal = (text: string): Expression =>
  sequence(Array.from(text, (letter) => character(span(letter.codePointAt(0) as number))));

/** The fewest and the most characters that a match takes. */
export function lengthsOf(expression: Expression): [least: number, most: number] {
  if (expression.kind === "character") return [1, 1];
  if (expression.kind === "ahead" || expression.kind === "behind") return [0, 0];
  if (expression.kind === "repeat") {
    const [least, most] = lengthsOf(expression.item);
    return [least * expression.least, most && expression.most && most * expression.most];
  }
  const lengths = expression.items.map(lengthsOf);
  if (expression.kind === "sequence") return lengths.reduce((a, b) => [a[0] + b[0], a[1] + b[1]], [0, 0]);
  return lengths.reduce((a, b) => [Math.min(a[0], b[0]), Math.max(a[1], b[1])], [Infinity, 0]);
}
