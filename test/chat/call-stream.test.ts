import fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { CallParser } from "../../src/chat/calls/parser.js";
import { tryJson } from "../../src/chat/json-text.js";
import { FAMILY_NAMES, family, summarize, toolOf, WEATHER } from "./families.js";
import { user } from "./formats.js";

const LONG = 'if (a < b) {\n\tsay("語 🌿 \\ it\'s");\n}\n'.repeat(6);
const joined = (parts) => parts.flatMap((part) => (part.type === "toolCallDelta" ? part.arguments : [])).join("");

/** The parts that each token gives, and then those of the end. */
function steps({ format, tokenizer }, output, tools = [WEATHER]) {
  const reader = format.reply(format.prompt([user("q")], { thinking: false }), { tools });
  return [...tokenizer.encode(output).map((token) => reader.push(token)), reader.finish()];
}

/** Checks that one call came, and that any pieces were its own. */
function expectOneCall(parts, values) {
  const call = parts.at(-1);
  expect(JSON.parse(call.arguments)).toEqual(values);
  expect(parts.map(({ id, name }) => [id, name])).toEqual(parts.map(() => [call.id, "weather"]));
  if (parts.length > 1) expect(joined(parts)).toBe(call.arguments);
}

describe.each(FAMILY_NAMES)("%s", (name) => {
  const chat = family(name);
  const isJson = chat.call.includes('"Zürich"');
  const calling = (city) =>
    chat.calling(1).replace(isJson ? '"Zürich"' : "Zürich", () => (isJson ? JSON.stringify(city) : city));

  it("streams a long call's arguments as they are written, and gives a short call whole", () => {
    const found = steps(chat, `${calling(LONG)}<|im_end|>`);
    expectOneCall(found.flat(), { city: LONG, days: 3 });
    expect(found.filter((parts) => parts.length > 0).length).toBeGreaterThan(LONG.length / 2);
    expect(steps(chat, calling("Oslo")).flat()).toMatchObject([{ type: "toolCall" }]);
  });

  it("streams nothing that the whole call takes back", () => {
    const bits = fc.constantFrom(
      "a",
      " ",
      "\n",
      '"',
      "'",
      "\\",
      "<",
      "</",
      "}",
      "]",
      ",",
      "True",
      "🌿",
      "\u0001",
      "12",
    );
    fc.assert(
      fc.property(fc.array(bits, { maxLength: 12 }), fc.array(bits, { maxLength: 12 }), (before, after) => {
        const city = [...before, "x".repeat(55), ...after].join("");
        expectOneCall(steps(chat, `${calling(city)}<|im_end|>`).flat(), { city, days: 3 });
      }),
      { seed: 8, numRuns: 10 },
    );
  });

  it("leaves a call that the limit cut as JSON that does not parse", () => {
    const whole = calling(LONG);
    const parts = steps(chat, whole.slice(0, whole.lastIndexOf("3") + 1)).flat();
    expect(summarize(parts).calls).toEqual([]);
    expect(joined(parts)).toMatch(/^\{"city": ?"if/);
    expect(tryJson(joined(parts))).toBeUndefined();
  });
});

describe("arguments in tags", () => {
  const chat = family("Qwen3.5 (XML)");
  const calling = (...values) =>
    `<tool_call>\n<function=weather>\n${values.map((value) => `<parameter=v>\n${value}\n</parameter>\n`).join("")}</function>\n</tool_call>`;
  const list = Array(8).fill({ path: "a/b.ts", done: true });

  it.each([
    [{ type: "array" }, JSON.stringify(list), list, true],
    [{ type: ["string", "null"] }, LONG, LONG, true],
    [{}, LONG, LONG, true],
    [{ type: "string" }, `${LONG}</parameter>\n${LONG}`, `${LONG}</parameter>\n${LONG}`, true],
    [{ type: "array" }, JSON.stringify(list).replace(/true}]$/, "True},]"), list, true],
    [{ type: ["string", "array"] }, JSON.stringify(list), list, false],
    [{}, "1".repeat(99), Number("1".repeat(99)), false],
  ])("stream once their type is sure: %j, %#", (schema, text, v, isStreamed) => {
    const parts = steps(chat, calling(text), [toolOf("weather", { v: schema })]).flat();
    expectOneCall(parts, { v });
    expect(parts.length > 20).toBe(isStreamed);
  });

  it("start again as a new call if they turn out otherwise", () => {
    const parts = steps(chat, calling(LONG, "other")).flat();
    expect(parts.at(-1)).toMatchObject({ type: "toolCall", arguments: '{"v":"other"}' });
    expect(parts.at(-1).id).not.toBe(parts[0].id);
    expect(tryJson(joined(parts))).toBeUndefined();
  });
});

describe("a long call in JSON", () => {
  const chat = family("Qwen3 (JSON)");
  const calling = (city) => chat.call.replace("Zürich", city);
  const long = "x".repeat(80);

  it("that turns out broken is given as text, and its string stays open", () => {
    const text = calling(`${long} "quoted" more`);
    const parts = steps(chat, `${text}<|im_end|>`).flat();
    expect(summarize(parts)).toEqual({ thinking: "", text, calls: [] });
    expect(joined(parts)).toBe(`{"city": "${long} `);
  });

  it("does not stream from thinking, or for a tool that was not offered", () => {
    expect(joined(steps(chat, `<think>${calling(long)}`).flat())).toBe("");
    expect(joined(steps(chat, calling(long), [toolOf("other", {})]).flat())).toBe("");
  });

  it("is read again less often as it grows", () => {
    const settled = vi.spyOn(CallParser.prototype, "settled");
    onTestFinished(() => settled.mockRestore());
    const city = "x".repeat(20_000);
    expectOneCall(steps(chat, calling(city)).flat(), { city, days: 3 });
    expect(settled.mock.calls.length).toBeLessThan(2500);
  });
});
