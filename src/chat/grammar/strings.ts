import { escapePattern } from "../../text/patterns.js";
import type { CharacterSet } from "../patterns/character-sets.js";
import type { Automaton } from "../patterns/patterns.js";
import { type Branch, limitsOf, valuesOf } from "../schema/branch.js";
import { FORMATS } from "../schema/formats.js";
import type { Schema } from "../schema/schema.js";
import type { Builder } from "./builder.js";
import { jsonCharacter, utf8Character } from "./characters.js";

/** Patterns of our own, which a text must have or must not. */
export interface MorePatterns {
  found?: readonly string[];
  lacked?: readonly string[];
}

/** A pattern for exactly one of these texts. */
export const exactly = (texts: readonly string[]): string[] =>
  texts.length > 0 ? [`^(?:${texts.map(escapePattern).join("|")})\\z`] : [];

/** The strings that a branch allows. */
export function automatonOf(schema: Schema, branch: Branch, { found = [], lacked = [] }: MorePatterns = {}): Automaton {
  const formats = valuesOf(branch, "format").flatMap((name) => FORMATS.get(name) ?? []);
  if (formats.some(({ usual }) => !usual)) schema.refuse(branch, "format", "names a format that is not supported");
  const usual = formats.flatMap((format) => format.usual ?? []);
  const others = valuesOf(branch, "otherThan")
    .flat()
    .filter((value) => typeof value === "string");
  const own = { found: valuesOf(branch, "pattern"), lacked: [...valuesOf(branch, "lacks"), ...exactly(others)] };
  const compile = (more: Required<MorePatterns>): Automaton =>
    schema.patterns.automaton(
      [...new Set([...more.found, ...usual, ...found])],
      [...new Set([...more.lacked, ...lacked])],
    );
  const hasOwn = own.found.length + own.lacked.length > 0;
  const automaton =
    (hasOwn && schema.withPatterns(branch, "pattern", () => compile(own))) || compile({ found: [], lacked: [] });
  const { least, most } = limitsOf(branch, "Length");
  return { states: automaton.states, least: Math.max(least, automaton.least), most: Math.min(most, automaton.most) };
}

/** Numbers for the things that rules are named after. */
const numbers = new WeakMap<object, number>();
let numberCount = 0;

function numberOf(thing: object): number {
  if (!numbers.has(thing)) numbers.set(thing, numberCount++);
  return numbers.get(thing) as number;
}

/** A text as it is, or as the inside of a JSON string. */
export function textRule(builder: Builder, { states, least, most }: Automaton, spelling: "bare" | "json"): number {
  const characters = new Map<CharacterSet, number>();
  const character = (set: CharacterSet): number => {
    const rule =
      characters.get(set) ??
      builder.named(`${spelling} ${set}`, () => (spelling === "json" ? jsonCharacter : utf8Character)(builder, set));
    characters.set(set, rule);
    return rule;
  };
  return builder.named(`${spelling} text ${numberOf(states)} ${least} ${most}`, () =>
    builder.loop(
      states.map(({ final, edges }) => ({ final, edges: edges.map(({ set, target }) => [character(set), target]) })),
      { least, most },
    ),
  );
}
