import fc from "fast-check";
import { expect, it } from "vitest";
import { allows, randomAnswer, strictRules } from "../../scripts/random-answers.js";
import { SCHEMA_CASES, validatorOf } from "../../scripts/schema-cases.js";
import { Constraint } from "../../src/engine/sampling/constraint.js";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { TierwiseError } from "../../src/errors.js";
import { decode } from "../text/vocabularies.js";
import { FAMILY_NAMES, family, grammarOf, readReply, toolOf } from "./families.js";
import { chatWith } from "./formats.js";

const chat = chatWith({ merges: ['" ,', '" }', "{ Ċ", "1 2"] });
const string = (more) => ({ type: "string", ...more });

const MORE_SCHEMAS = [
  ...["time", "hostname", "ipv6", "uri-reference", "json-pointer"].map((format) => string({ format })),
  string({ pattern: '^(?!a)(?=.*["\\\\])[a-c"\\\\\\n]+$', minLength: 3, maxLength: 5 }),
  string({ pattern: "^\\p{Script=Han}{2}$|^🌿+$" }),
  string({ enum: ["a", "bb", 1], minLength: 2 }),
  { oneOf: [1, 2].map((kind) => ({ properties: { kind: { const: kind } }, required: ["kind"] })) },
  { type: "integer", multipleOf: 7, exclusiveMinimum: 0 },
  { type: "number", multipleOf: 0.1, minimum: -1, maximum: 1 },
  { type: "number", exclusiveMinimum: 0, exclusiveMaximum: 1e-20 },
  {
    properties: { a: { type: "null" }, b: false },
    additionalProperties: { type: "boolean" },
    propertyNames: { pattern: "^[ab]{1,2}$" },
  },
  { properties: { a: { const: 1 }, b: { const: 2 }, c: { const: 3 } }, minProperties: 2, maxProperties: 2 },
  {
    allOf: [
      { properties: { a: { type: "null" } }, additionalProperties: false },
      { properties: { b: { type: "null" } } },
    ],
  },
];

it.each([...SCHEMA_CASES.map(([, schema]) => [schema]), ...MORE_SCHEMAS.map((schema) => [schema])])(
  "a schema allows only valid answers: %j",
  (schema) => {
    const { draw } = grammarOf(chat, { schema });
    const isValid = validatorOf(schema);
    const drawn = Array.from({ length: 10 }, (_, seed) => draw(seed, 1000)).filter(Boolean);
    expect(drawn.length).toBeGreaterThan(0);
    for (const tokens of drawn) {
      const { text } = readReply(chat, tokens);
      expect(isValid(JSON.parse(text)), text).toBe(true);
    }
  },
);

const mixed = toolOf("mixed", {
  digits: { type: "string", pattern: "^\\d{1,3}$" },
  text: { type: "string", maxLength: 4 },
  word: { enum: ["true", " a\n", 7] },
  list: { type: ["array", "null"], items: { type: "boolean" }, maxItems: 2 },
});
const isMixed = validatorOf(mixed.function.parameters);

it.each(FAMILY_NAMES)("whatever a forced call may be is read as valid arguments: %s", (name) => {
  const chat = family(name);
  const options = { tools: [mixed], toolChoice: { name: "mixed" } };
  const { draw } = grammarOf(chat, options);
  for (let seed = 0; seed < 10; seed++) {
    const { calls, text } = readReply(chat, draw(seed, 2000), options);
    expect([text, calls.length]).toEqual(["", 1]);
    expect(isMixed(calls[0][1]), JSON.stringify(calls)).toBe(true);
  }
});

const VALUES = [
  null,
  true,
  false,
  0,
  1,
  2,
  2.5,
  "",
  "a",
  "ab",
  "b",
  [],
  [1],
  [1, "a"],
  {},
  { a: 1 },
  { a: "a", b: null },
];
const name = fc.constantFrom("a", "b", "ab");
const count = fc.nat(3);
const { anySchema } = fc.letrec((tie) => {
  const inner = fc.oneof({ arbitrary: tie("anySchema"), weight: 8 }, fc.boolean());
  const list = fc.array(inner, { minLength: 1, maxLength: 3 });
  const entries = (table) =>
    Object.entries(table).flatMap(([keys, value]) => keys.split(" ").map((key) => fc.tuple(fc.constant(key), value)));
  const plain = fc.oneof(
    ...entries({
      "type type type": fc.constantFrom("object", "object", "string", "integer", "number", "array", [
        "null",
        "boolean",
      ]),
      const: fc.constantFrom(...VALUES),
      enum: fc.subarray(VALUES, { minLength: 1 }),
      "minimum exclusiveMaximum minLength maxLength minItems maxItems minProperties maxProperties": count,
      multipleOf: fc.constantFrom(0.5, 2),
      pattern: fc.constantFrom("^a", "b$", "^.$"),
      "required required": fc.uniqueArray(name),
      dependentRequired: fc.dictionary(name, fc.uniqueArray(name), { noNullPrototype: true }),
    }),
  );
  const nested = fc.oneof(
    ...entries({
      "not items additionalProperties propertyNames contains": inner,
      "allOf anyOf oneOf oneOf prefixItems": list,
      "properties properties properties patternProperties dependentSchemas": fc.dictionary(name, inner, {
        noNullPrototype: true,
      }),
    }),
  );
  const condition = fc
    .tuple(inner, inner, inner)
    .map((parts) => parts.map((part, index) => [["if", "then", "else"][index], part]));
  const some = (entry) => fc.array(entry, { maxLength: 2 });
  const deeper = fc.oneof({ maxDepth: 3 }, fc.constant([]), { arbitrary: some(nested), weight: 6 }, condition);
  return { anySchema: fc.tuple(some(plain), deeper).map((lists) => Object.fromEntries(lists.flat())) };
});

function rulesUnlessRefused(schema) {
  try {
    return strictRules(schema);
  } catch (error) {
    if (error instanceof TierwiseError) return undefined;
    throw error;
  }
}

it("whatever a random schema allows is valid", () => {
  let accepted = 0;
  fc.assert(
    fc.property(anySchema, (schema) => {
      const rules = rulesUnlessRefused(schema);
      if (!rules) return;
      accepted++;
      const isValid = validatorOf(schema);
      const drawn = [0, 1, 2].flatMap((seed) => randomAnswer(rules, seed, 150) ?? []);
      const allowed = VALUES.map((value) => JSON.stringify(value)).filter((text) => allows(rules, text));
      expect([...drawn, ...allowed].filter((text) => !isValid(JSON.parse(text)))).toEqual([]);
    }),
    { seed: 17, numRuns: 1500 },
  );
  expect(accepted).toBeGreaterThan(900);
});

it("keeps its place in several answers while their states overflow the cache", () => {
  const lists = [7, 11].map((multipleOf) => ({ type: "array", items: { type: "integer", multipleOf }, minItems: 60 }));
  const digits = chatWith({
    merges: Array.from({ length: 100 }, (_, pair) => `${Math.floor(pair / 10)} ${pair % 10}`),
  });
  const answers = lists.map((schema) => ({
    schema,
    tokens: [],
    constraint: new Constraint(digits.format.grammar(digits.format.raw("q"), { schema }), digits.format.endTokens),
  }));
  const random = seededRandom(1);
  const logits = new Float32Array(digits.tokenizer.size);
  const isOpen = ({ tokens }) => !digits.format.endTokens.includes(tokens.at(-1));
  while (answers.some(isOpen)) {
    for (const { constraint, tokens } of answers.filter(isOpen)) {
      for (let token = 0; token < logits.length; token++) logits[token] = random();
      constraint.mask(logits);
      tokens.push(logits.indexOf(Math.max(...logits)));
      constraint.accept(tokens.at(-1));
    }
  }
  for (const { schema, tokens } of answers)
    expect(validatorOf(schema)(JSON.parse(decode(digits.tokenizer, tokens.slice(0, -1))))).toBe(true);
});
