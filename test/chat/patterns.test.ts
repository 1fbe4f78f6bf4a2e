import fc from "fast-check";
import { expect, it } from "vitest";
import { Budget } from "../../src/chat/budget.js";
import { Patterns } from "../../src/chat/patterns/patterns.js";

const matches = (pattern, text, isBroad = false) => new Patterns(new Budget()).matches(pattern, text, isBroad);

it.each([
  [String.raw`^[\p{L}\']{2}$`, ["é'"], ["p{", "L}"]],
  [String.raw`\A(?P<year>\d{2})\Z`, ["24"], ["A24Z", "245"]],
  [String.raw`^\pL\p{Greek}\x{1F33F}\U0001F33F\uD83C\uDF3F\z`, ["aβ🌿🌿🌿"], ["ab🌿🌿🌿"]],
  ["^a{,2}$", ["", "aa"], ["a{,2}", "aaa"]],
  ["^{a}]$", ["{a}]"], ["a"]],
  ["^[]a]+[^]b]$", ["]ac"], ["a]", "ab"]],
  ["^[^]$", ["\n", "]"], [""]],
  ["^[[:alpha:][:digit:]]+$", ["a1"], [":]", "é"]],
  [String.raw`^[\w-.]+\_$`, ["a-._"], ["/_"]],
  ["(?i)^[k-s]é$", ["KÉ", "sé"], ["ſé", "aé"]],
  ["^a(?i:b)c(?s:.)$", ["aBc\n"], ["Abc\n", "abC\n"]],
  ["(?x) ^ a \\  b+ # a comment\n $", ["a bb"], ["abb"]],
  ["(?m)^b$", ["a\nb\nc"], ["ab"]],
  [
    "^[a-z].{100,300}!$",
    [`a${"-".repeat(100)}!`, `a${"-".repeat(300)}!`],
    [`a${"-".repeat(99)}!`, `a${"-".repeat(301)}!`],
  ],
  ["^(?=.{1,70}$)a+$", ["a".repeat(70)], ["a".repeat(71)]],
  ["^.{1,1000000}$", ["a"], [""]],
])("reads %s as its author meant it", (pattern, found, lacked) => {
  expect(found.filter((text) => !matches(pattern, text))).toEqual([]);
  expect(lacked.filter((text) => matches(pattern, text))).toEqual([]);
});

it.each([
  [String.raw`^\w$`, "é"],
  [String.raw`^\W$`, "é"],
  [String.raw`^[^\d]$`, "٣"],
  [String.raw`^(?!\d).$`, "٣"],
  [String.raw`a\b`, "aé"],
  ["^.$", "\r"],
  ["^a$", "a\n"],
])("counts on no dialect's reading of %s in %j", (pattern, text) => {
  expect([false, true].map((isBroad) => matches(pattern, text, isBroad))).toEqual([false, true]);
});

it.each([
  [String.raw`(a)\1`, "backreference"],
  ["(?>a)", "atomic group"],
  ["a++", "possessive"],
  ["(?<!ab)c", "lookbehind"],
  ["[a-z&&[^b]]", "operation on classes"],
  ["[a[bc]]", "class inside a class"],
  [String.raw`\h`, "unknown escape"],
  [String.raw`\p{Elvish}`, "unknown property"],
  ["[a", "leaves a class"],
  ["a)", "not open"],
  ["(){1000000000}", "states"],
])("refuses %s", (pattern, reason) => expect(() => matches(pattern, "")).toThrow(reason));

it("agrees with JavaScript on ASCII", () => {
  const { pattern } = fc.letrec((tie) => {
    const group = (opening) => tie("pattern").map((inner) => `(${opening}${inner})`);
    const atom = fc.oneof({ maxDepth: 2 }, fc.constantFrom("a", "b", ".", "[^a]", "\\w", "\\W"), group(""));
    const assertion = fc.oneof(
      { maxDepth: 2 },
      fc.constantFrom("^", "$", "\\b", "\\B", "(?<=a)", "(?<!b|^)"),
      group("?="),
      group("?!"),
    );
    const term = fc.oneof(assertion, {
      weight: 2,
      arbitrary: fc.tuple(atom, fc.constantFrom("", "", "*", "+?", "?", "{2}", "{1,2}")).map((parts) => parts.join("")),
    });
    const terms = fc.array(term, { maxLength: 3 }).map((parts) => parts.join(""));
    return { pattern: fc.array(terms, { minLength: 1, maxLength: 2 }).map((options) => options.join("|")) };
  });
  const texts = fc.array(fc.string({ unit: fc.constantFrom("a", "b", "-"), maxLength: 5 }), { minLength: 8 });
  fc.assert(
    fc.property(pattern, texts, (source, texts) => {
      const patterns = new Patterns(new Budget());
      const whole = `^(${source})$`;
      expect(texts.map((text) => patterns.matches(whole, text, false))).toEqual(
        texts.map((text) => new RegExp(whole, "u").test(text)),
      );
    }),
    { seed: 17, numRuns: 40 },
  );
});
