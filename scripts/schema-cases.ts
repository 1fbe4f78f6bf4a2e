import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";

const ajv = formats.default(new Ajv2020({ strict: false, logger: false }));

/** In units of 10^-30, from the shortest numeral. */
function exactly(value: number): bigint {
  const [digits, exponent] = value.toExponential().split("e");
  return BigInt(digits.replace(".", "")) * 10n ** BigInt(30 + Number(exponent) - (digits.split(".")[1]?.length ?? 0));
}

// ajv divides floats, and so finds that 0.3 is no multiple of 0.1.
ajv.removeKeyword("multipleOf").addKeyword({
  keyword: "multipleOf",
  type: "number",
  validate: (step: number, value: number): boolean => exactly(value) % exactly(step) === 0n,
});

/** An independent judge of answers. */
export const validatorOf = (schema: object): ((value: unknown) => boolean) => ajv.compile(schema);

const object = (properties: object, more = {}): object => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  ...more,
});
const list = (items: object, more = {}): object => ({ type: "array", items, ...more });
const string = { type: "string" };
const integer = { type: "integer" };
const number = { type: "number" };
const boolean = { type: "boolean" };

/** Questions, and the schemas of their answers. */
export const SCHEMA_CASES: [question: string, schema: object][] = [
  ["Invent a person with a name and an age.", object({ name: string, age: integer }, { additionalProperties: false })],
  ["Is the review 'I loved it' positive?", object({ sentiment: { enum: ["positive", "negative"] }, sure: boolean })],
  ["List three fruits.", list(string, { minItems: 3, maxItems: 3 })],
  ["Give a few prime numbers.", object({ primes: list({ ...integer, minimum: 2, maximum: 997 }, { maxItems: 6 }) })],
  [
    "Where is Paris?",
    object({
      latitude: { ...number, minimum: -90, maximum: 90 },
      longitude: { ...number, exclusiveMinimum: -180, exclusiveMaximum: 180 },
    }),
  ],
  ["When did people land on the Moon?", object({ day: { ...string, format: "date" }, mission: string })],
  ["Plan a meeting.", object({ start: { ...string, format: "date-time" }, length: { ...string, format: "duration" } })],
  [
    "Invent a contact.",
    object({ email: { ...string, format: "email", maxLength: 40 }, site: { ...string, format: "uri" } }),
  ],
  ["Invent a server.", object({ id: { ...string, format: "uuid" }, ip: { ...string, format: "ipv4" } })],
  ["Invent a product code.", object({ code: { ...string, pattern: "^[A-Z]{3}-\\d{4}$" }, price: number })],
  ["Give a title for a poem.", object({ title: { ...string, minLength: 5, maxLength: 30 } })],
  [
    "Invent a customer with an address.",
    object({
      name: string,
      address: object({ street: string, city: string, zip: { ...string, pattern: "^\\d{5}$" } }),
    }),
  ],
  [
    "Describe a book.",
    object({ title: string, year: integer, sequel: { type: ["string", "null"] } }, { required: ["title"] }),
  ],
  [
    "Describe a circle or a square.",
    {
      oneOf: [
        object({ kind: { const: "circle" }, radius: { ...number, exclusiveMinimum: 0 } }),
        object({ kind: { const: "square" }, side: { ...integer, minimum: 1 } }),
      ],
    },
  ],
  [
    "Give a tiny family tree.",
    {
      $ref: "#/$defs/person",
      $defs: { person: object({ name: string, child: { anyOf: [{ type: "null" }, { $ref: "#/$defs/person" }] } }) },
    },
  ],
  ["Give a city and its population.", { type: "array", prefixItems: [string, integer], items: false, minItems: 2 }],
  ["Give the ages of Ann and Bob, by name.", { type: "object", additionalProperties: integer, maxProperties: 4 }],
  [
    "Which colours has the French flag?",
    list({ enum: ["blue", "white", "red", "green"] }, { uniqueItems: true, minItems: 1 }),
  ],
  ["How many minutes does a film last?", object({ minutes: { ...integer, multipleOf: 5, minimum: 5, maximum: 300 } })],
  [
    "Describe a pet.",
    { allOf: [object({ species: string }), object({ legs: { ...integer, minimum: 0, maximum: 8 } })] },
  ],
  [
    "List two tasks.",
    object({ tasks: list(object({ name: { ...string, maxLength: 50000 }, done: boolean }), { maxItems: 3 }) }),
  ],
  [
    "Greet me.",
    object({ greeting: { enum: ["こんにちは", "¡Hola!", 'Say "hi"'] }, mood: { ...string, pattern: "^[α-ω]{2,5}$" } }),
  ],
  ["Give a 2 by 2 matrix.", list(list(number, { minItems: 2, maxItems: 2 }), { minItems: 2, maxItems: 2 })],
  ["Give the capital of Italy.", { type: "object", properties: {} }],
  ["Give the name and the colour of one fruit.", {}],
];
