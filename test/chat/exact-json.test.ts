import fc from "fast-check";
import { expect, it } from "vitest";
import { exactOf, parseExact, rounded, stringifyExact } from "../../src/chat/exact-json.js";

it.each([
  '{"b":1,"2":{"__proto__":[1.0],"10":-0,"9":"\\"1\\":"},"1":null}',
  "[1234567890123456789,1e3,1E400,0.10000000000000000001,1.5,true]",
  '{"a":"1.0","b":[{}]}',
])("%s is written back as it came, and rounds to what JSON.parse gives", (text) => {
  const plain = rounded(parseExact(text));
  expect(structuredClone(plain)).toEqual(JSON.parse(text));
  expect(stringifyExact(exactOf(plain))).toBe(text);
});

it("reads any JSON as JSON.parse does, and refuses what that refuses", () => {
  fc.assert(
    fc.property(fc.json(), (json) => {
      expect(rounded(parseExact(`[1.0, ${json}]`))).toEqual([1, JSON.parse(json)]);
    }),
    { seed: 8 },
  );
  for (const text of ["", "[1.0,]", '{"1" 2}', '"a', "01", `${"[".repeat(501)}${"]".repeat(501)}`]) {
    expect(() => parseExact(text)).toThrow(SyntaxError);
  }
});

it("bounds the objects whose order it must keep, but not their keys", () => {
  expect(() => parseExact(`[${Array(2 ** 15 + 1).fill('{"a":0,"1":0}')}]`)).toThrow(/start with a digit/);
  const wide = `{${Array.from({ length: 40_000 }, (_, index) => `"${40_000 - index}":0`)}}`;
  expect(stringifyExact(parseExact(wide))).toBe(wide);
});
