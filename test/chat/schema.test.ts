import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import * as z from "zod";
import * as mini from "zod/mini";
import { allows as follows, randomAnswer, strictRules } from "../../scripts/random-answers.js";
import { Budget } from "../../src/chat/budget.js";
import { parseExact } from "../../src/chat/exact-json.js";
import { jsonSchemaOf } from "../../src/chat/schema/standard.js";
import { checkTools } from "../../src/chat/tool.js";
import { GRAMMAR_BYTES } from "../../src/engine/sampling/constraint-grammar.js";
import { TierwiseError } from "../../src/errors.js";
import { family, grammarOf, toolOf } from "./families.js";
import { chatWith, THINK_TOKENS, user } from "./formats.js";

const chat = chatWith({ merges: ['" ,', '" }', "{ Ċ", "1 2"] });
const allows = (schema, text) => grammarOf(chat, { schema }).allows(text);
const string = (more) => ({ type: "string", ...more });

describe("a schema", () => {
  it("allows exactly the numbers within its bounds", () => {
    const hundredths = fc.oneof(fc.integer({ min: -150, max: 150 }), fc.integer({ min: -200_000, max: 200_000 }));
    fc.assert(
      fc.property(hundredths, hundredths, fc.boolean(), (a, b, isInteger) => {
        const [low, high] = [Math.min(a, b), Math.max(a, b) + 100];
        const schema = { type: isInteger ? "integer" : "number", minimum: low / 100, exclusiveMaximum: high / 100 };
        const { allows } = grammarOf(chat, { schema });
        for (const near of [low - 1, low, low + 1, 0, (low + high) >> 1, high - 1, high, high + 1]) {
          const value = isInteger ? Math.round(near / 100) : near / 100;
          expect(allows(String(value)), String(value)).toBe(value >= low / 100 && value < high / 100);
        }
      }),
      { seed: 8, numRuns: 12 },
    );
  });

  it("allows any JSON when it is empty, in any usual spacing", () => {
    const value = { a: [1.5e-7, null, {}], 'é"\\\n\u0001🌿': { b: [] } };
    for (const indent of [0, 2, 4, "\t"]) expect(allows({}, JSON.stringify(value, null, indent))).toBe(true);
    for (const text of ["[1,]", "01", '"\n"', "{} ", `[${" ".repeat(2)}1]`, "[\n\n1]"])
      expect(allows({}, text)).toBe(false);
  });

  it("counts characters, up to any limit", () => {
    const texts = ['"a"', '"é\\n🌿"', '"\\u00e9ab"', '"abcd"'];
    expect(texts.map((text) => allows(string({ minLength: 2, maxLength: 3 }), text))).toEqual([
      false,
      true,
      true,
      false,
    ]);
    expect([300, 301].map((length) => allows(string({ maxLength: 300 }), `"${"a".repeat(length)}"`))).toEqual([
      true,
      false,
    ]);
  });

  it("stays small with large limits and many tools", () => {
    const text = string({ maxLength: 50_000 });
    const size = (options) => chat.format.grammar(chat.format.prompt([user("q")]), options).rules.length;
    expect(size({ schema: { type: "array", maxItems: 1e6, items: { type: "array", items: text } } })).toBeLessThan(400);
    const properties = Object.fromEntries(Array.from({ length: 10 }, (_, index) => [`p${index}`, text]));
    const tools = Array.from({ length: 40 }, (_, index) => toolOf(`t${index}`, properties));
    expect(size({ tools, toolChoice: "required" })).toBeLessThan(5000);
  });

  it("leaves thinking free, and does not let the turn end in it", () => {
    for (const plain of [THINK_TOKENS, []]) {
      const template = "{{ messages[0].content }}{# </think> #}";
      const options = { schema: { type: "null" }, thinking: true };
      const replies = ["null", "<think>a </b></think>\n\nnull", "<think>null", "<think></think>no"];
      expect(replies.map(grammarOf(chatWith({ plain, template }), options).allows)).toEqual([true, true, false, false]);
      const opened = grammarOf(chatWith({ plain, template: `${template}<think>` }), options);
      expect(["null", "so</think>null"].map(opened.allows)).toEqual([false, true]);
    }
    const options = { schema: { type: "null" }, thinking: true };
    const harmony = "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>null";
    expect(grammarOf(family("gpt-oss"), options).allows(harmony)).toBe(true);
    const k3 = family("Kimi K3");
    expect(grammarOf(k3, options).allows(`hm<|close|>think<|sep|><|open|>response<|sep|>${k3.answering("null")}`)).toBe(
      true,
    );
  });
});

describe.each([
  [string({ pattern: "(" }), "pattern"],
  [string({ pattern: "(a)\\1*\\b" }), "pattern"],
  [string({ pattern: "a.{20}$" }), "pattern"],
  [string({ minLength: -1 }), "minLength"],
  [string({ minLength: 3, maxLength: 2 }), "maxLength"],
  [string({ format: "regex" }), "format"],
  [{ type: "text" }, "type"],
  [{ type: "number", not: { multipleOf: 2 } }, "not"],
  [{ type: "array", uniqueItems: true }, "uniqueItems"],
  [{ unevaluatedProperties: false }, "unevaluatedProperties"],
  [{ type: "integer", minimum: 0.2, maximum: 0.8 }, "minimum"],
  [{ type: "object", minProperties: 3 }, "minProperties"],
  [{ oneOf: [{ type: "number" }, { type: "integer" }] }, "oneOf"],
  [{ $ref: "other.json" }, "$ref"],
  [{ $ref: "#/properties/a" }, "$ref"],
  [{ enum: [] }, "enum"],
])("a rule that cannot be enforced: %j", (rule, keyword) => {
  const strict = toolOf("f", { a: rule }, { strict: true });

  it("is refused by keyword and place, in an answer or a forced strict call", () => {
    for (const options of [{ schema: strict.function.parameters }, { tools: [strict], toolChoice: "required" }]) {
      const refuse = () => grammarOf(chat, options);
      expect(refuse).toThrow(new RegExp(`"${keyword.replace("$", "\\$")}".* at #/properties/a`));
    }
  });

  it("is left to the model in any other call", () => {
    const call = (value) => `<tool_call>\n{"name": "f", "arguments": {"a": ${value}}}\n</tool_call>`;
    for (const options of [{ tools: [strict] }, { tools: [toolOf("f", { a: rule })], toolChoice: "required" }]) {
      expect(['"a"', "1", "[]", '{"a":1,"b":1,"c":1}'].map(call).some(grammarOf(chat, options).allows)).toBe(true);
    }
  });
});

it("refuses a schema that needs a value without end, or is too large", () => {
  const endless = { type: "object", properties: { next: { $ref: "#" } }, required: ["next"] };
  expect(() => grammarOf(chat, { schema: endless })).toThrow(TierwiseError);
  const pair = { anyOf: [{ minimum: 1 }, { minimum: 2 }] };
  expect(() => grammarOf(chat, { schema: { allOf: Array(30).fill(pair) } })).toThrow(/too many alternatives/);
});

const times = (length, make) => Array.from({ length }, (_, index) => make(index));
const integer = { type: "integer" };
const closed = (properties, more = {}) => ({ type: "object", properties, additionalProperties: false, ...more });

/** Texts are given as they are, and anything else as JSON. */
function expectVerdicts(schema, allowed, barred) {
  const rules = strictRules(schema);
  const passes = (value) => follows(rules, typeof value === "string" ? value : JSON.stringify(value));
  expect(allowed.filter((value) => !passes(value))).toEqual([]);
  expect(barred.filter(passes)).toEqual([]);
}

const v = (...values) => values.map((value) => ({ v: value }));

it.each([
  ["letters-escaped-quote", [{ name: "Zoë'sñam" }], [{ name: "}L}}'{'p" }, { name: "abcdefg" }]],
  ["not-empty", [{ n: 1 }, { n: null }], [{ n: "a" }, { n: {} }]],
  [
    "pattern-properties",
    [
      { n: 1, "x-a": "b" },
      { "x-": "", n: 1 },
    ],
    [{ n: 1, "x-a": 1 }, { n: 1, y: "" }, { "x-a": "" }],
  ],
  ["big-id-schema", ['{"id":1000000000000000000}', '{"id":18446744073709551615}'], ['{"id":999999999999999999}']],
  ["key-order", [{ first: true, last: true }, { last: true, first: true }, {}], ['{"last":true,"last":true}']],
  ["pydantic-cents", v(0, 19.99, 0.07, 1234567.8), v(0.001, -0.01)],
  ["pydantic-decimal_places", v(1.234, "1234.56", "-0.5"), v("", "+.", "a")],
  ["pydantic-ignore_case", v("aBf"), v("abg", "ab")],
  ["pydantic-long", v("a", "é".repeat(4096)), v("", "a".repeat(4097), "a\nb")],
  [
    "pydantic-union_default_tag",
    v({ kind: "cat" }, { loud: true, kind: "dog" }),
    v({}, { lives: true }, { kind: "cat", loud: true }),
  ],
  ["zod-duration", v("P3W", "P1Y2M3DT4H5M6S"), v("P", "P1W2D", "P1DT")],
  ["zod-hostname", v("a.example-1.org"), v("-a", "a..b", "")],
])("the schema of %s is enforced", (name, allowed, barred) => {
  const body = parseExact(readFileSync(new URL(`../fixtures/requests/${name}.chat.json`, import.meta.url), "utf8"));
  expectVerdicts(body.response_format.json_schema.schema, allowed, barred);
});

it.each([
  [
    "required keys keep their order",
    closed({ a: integer, b: integer, c: integer }, { required: ["c", "a"] }),
    [
      { a: 1, c: 1, b: 1 },
      { b: 1, a: 1, c: 1 },
    ],
    [
      { c: 1, a: 1 },
      { a: 1, b: 1 },
    ],
  ],
  [
    "a set's items come in any order",
    { items: { enum: [1, 2, 3] }, uniqueItems: true, maxItems: 2 },
    [[3, 1], []],
    [
      [1, 1],
      [1, 2, 3],
    ],
  ],
  [
    "counts of properties",
    closed({ a: true, b: true, c: true }, { required: ["c"], minProperties: 2, maxProperties: 2 }),
    [{ b: 1, c: 1 }],
    [{ c: 1 }, { a: 1, b: 1 }, { a: 1, b: 1, c: 1 }],
  ],
  [
    "dependentRequired",
    closed({ a: true, b: true, c: true }, { dependentRequired: { a: ["b"], b: ["c"] } }),
    [{ c: 1 }, { a: 1, c: 1, b: 1 }],
    [{ a: 1, b: 1 }, { b: 1 }],
  ],
  [
    "a dependent schema",
    closed({ a: true, b: integer }, { dependencies: { a: { properties: { b: { minimum: 5 } } } } }),
    [{ b: 1 }, { b: 5, a: 1 }],
    [{ b: 1, a: 1 }],
  ],
  [
    "a condition",
    closed(
      { k: { enum: [1, 2] }, n: integer },
      { required: ["k"], if: { properties: { k: { const: 2 } } }, else: { required: ["n"] } },
    ),
    [{ k: 2 }, { k: 1, n: 1 }],
    [{ k: 1 }],
  ],
  [
    "one of two properties",
    closed({ a: integer, b: integer }, { oneOf: [{ required: ["a"] }, { required: ["b"] }] }),
    [{ a: 1 }, { b: 1 }],
    [{}, { a: 1, b: 1 }],
  ],
  [
    "one of two formats",
    { oneOf: [string({ format: "ipv4" }), string({ format: "ipv6" })] },
    ['"1.2.3.4"', '"::1"'],
    ['"a"'],
  ],
  [
    "values that are ruled out",
    { type: ["string", "integer"], not: { enum: ["no", 3] } },
    ['"not"', 2, 4, 30],
    ['"no"', 3],
  ],
  ["contains", { items: integer, contains: { minimum: 5 }, minContains: 2 }, [[1, 5, 2, 6]], [[], [5, 1]]],
  [
    "patterns that overlap",
    { patternProperties: { "^a": integer, b$: { minimum: 5 } } },
    [{ a: 1, ab: 5 }],
    [{ ab: 1 }, { ab: 5.5 }],
  ],
  [
    "multiples",
    { type: "integer", multipleOf: 1500, exclusiveMinimum: -3000 },
    [-1500, 0, 4500000],
    [-3000, 150, 4501],
  ],
  [
    "pydantic's own formats",
    { prefixItems: [string({ format: "uuid4" }), string({ format: "ipvanyaddress" })] },
    [["0f8fad5b-d9cb-469f-a165-70867728950e", "::1"]],
    [[""], ["0f8fad5b-d9cb-169f-a165-70867728950e"], ["0f8fad5b-d9cb-469f-a165-70867728950e", "a"]],
  ],
  ["draft 4's bounds", { type: "number", minimum: 1, exclusiveMinimum: true }, [1.5], [1]],
  [
    "references by id and anchor",
    {
      $id: "https://a.example/r",
      items: [{ $ref: "s" }, { $ref: "#n" }],
      $defs: { s: { $id: "s", type: "string" }, n: { $anchor: "n", type: "null" } },
    },
    [["a", null]],
    [[1], ["a", 1]],
  ],
  [
    "long numbers",
    parseExact('{"enum":[9007199254740993,9007199254740992,{"2":1.0,"1":0}],"minimum":9007199254740993}'),
    ["9007199254740993", '{"2":1.0,"1":0}'],
    ["9007199254740992"],
  ],
])("a schema has %s", (_, schema, allowed, barred) => expectVerdicts(schema, allowed, barred));

describe("a large schema", () => {
  it.each([
    ["constants", (index) => ({ const: `v${index}` })],
    ["tagged objects", (index) => closed({ kind: { const: index } })],
  ])("takes work in proportion to a oneOf of %s", (_, option) => {
    const work = vi.spyOn(Budget.prototype, "work");
    onTestFinished(() => work.mockRestore());
    const [few, many] = [100, 400].map((count) => {
      work.mockClear();
      strictRules({ oneOf: times(count, option) });
      return work.mock.calls.reduce((total, [steps]) => total + steps, 0);
    });
    expect(many).toBeLessThan(4.2 * few);
  });

  it("may list 90,000 values, name 1,000 optional properties, or count 500 letters", () => {
    expectVerdicts(
      { enum: times(90_000, (index) => `value-${index}`) },
      ['"value-0"', '"value-89999"'],
      ['"value-90000"', '"value-"'],
    );
    const properties = Object.fromEntries(times(1000, (index) => [`p${index}`, integer]));
    expectVerdicts({ properties }, [{ p999: 1, p0: 2 }], ['{"p7":1,"p7":1}']);
    const letters = string({ pattern: "^[\\p{L}\\p{N} ]{1,500}$" });
    expectVerdicts(letters, [`"${"語é 1𠀀".repeat(100)}"`], [`"${"a".repeat(501)}"`, '"-"']);
    expect(strictRules(letters).code.byteLength).toBeLessThan(GRAMMAR_BYTES / 50);
  });

  it("is refused with the limit and the remedy", () => {
    expect(() => strictRules({ enum: times(200_000, String) })).toThrow(/more than 16 MiB to compile\. Use fewer/);
    expect(() => strictRules({ const: "a".repeat(GRAMMAR_BYTES) })).toThrow(/more than 2 MiB of rules\. Use fewer/);
  });
});

describe("a schema from a library", () => {
  const Person = z.object({ name: z.string().max(3), age: z.int().min(0).max(9).optional() });

  it("is enforced through Standard JSON Schema, for answers and tools", () => {
    const [tool] = checkTools([{ type: "function", function: { name: "f", parameters: Person } }], "auto");
    for (const schema of [
      jsonSchemaOf(Person, "It"),
      tool.function.parameters,
      jsonSchemaOf(z.toJSONSchema(Person), "It"),
    ]) {
      expect(structuredClone(schema)).toEqual(schema);
      expectVerdicts(schema, [{ name: "Ann", age: 9 }], [{ name: "Anna" }, {}]);
      expect(Person.safeParse(JSON.parse(randomAnswer(strictRules(schema), 1, 500))).success).toBe(true);
    }
  });

  it.each([
    [mini.object({}), /zod schema that cannot give its JSON schema/],
    [z.object({ when: z.date() }), /has no JSON schema: Date/],
    [{ type: "object", properties: { a: z.string() } }, /zod schema at #\/properties\/a/],
    [new Map(), /has a Map at #/],
    [{ type: "object", validate: () => true }, /has a Function at #\/validate/],
    [{ name: "string" }, /"name" at # is no keyword/],
  ])("is refused if it is not JSON Schema: %#", (schema, message) => {
    expect(() => strictRules(jsonSchemaOf(schema, "It"))).toThrow(message);
  });
});
