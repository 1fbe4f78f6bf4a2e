import fc from "fast-check";
import { expect, it } from "vitest";
import { mendJson } from "../../src/chat/calls/literals.js";
import { family, readReply, toolOf } from "./families.js";
import { user } from "./formats.js";

const properties = {
  id: { type: "integer" },
  names: { type: "array" },
  options: { type: "object" },
  s: { type: "string" },
};
const tools = [toolOf("get", properties), toolOf("ping", {})];
const [qwen3, qwen35, glm, llama, k3] = ["Qwen3 (JSON)", "Qwen3.5 (XML)", "GLM-5", "Llama 3", "Kimi K3"].map(family);
const CHATS = { qwen3, qwen35, glm, llama, k3 };

const xml = (key, value) =>
  `<tool_call>\n<function=get>\n<parameter=${key}>\n${value}\n</parameter>\n</function>\n</tool_call>`;
const json = (values) => `<tool_call>{"name": "get", "arguments": ${values}}</tool_call>`;
const GLM_OPEN = "<tool_call>get<arg_key>id</arg_key><arg_value>4</arg_value>";
const FOUR = ["get", { id: 4 }];
const PING = ["ping", {}];

it.each([
  ["qwen35", xml("names", "['red', 'blue']"), ["get", { names: ["red", "blue"] }]],
  ["qwen35", xml("options", "{'deep': True}"), ["get", { options: { deep: true } }]],
  [
    "qwen35",
    xml("names", String.raw`("it's", 'a "b"', 'c\'d\n\xe9\U0001f33f', 'None, (x)', None, [1,],)`),
    ["get", { names: ["it's", 'a "b"', "c'd\né🌿", "None, (x)", null, [1]] }],
  ],
  ["qwen35", xml("s", "['red', True]"), ["get", { s: "['red', True]" }]],
  ["qwen35", xml("names", "[red, blue]"), ["get", { names: "[red, blue]" }]],
  ["qwen35", json('{"id": 4}'), FOUR],
  ["qwen35", '<tool_call>\n<function=get>\n{"id": 4}\n</function>\n</tool_call>', FOUR],
  ["qwen35", xml("id", 4).slice(0, -3), FOUR],
  ["qwen3", xml("id", 4), FOUR],
  ["qwen3", `${xml("id", 4)}\n${json('{"id": 4}')}`, FOUR, FOUR],
  ["qwen3", "<tool_call>{'name': 'get', 'arguments': {'id': 4,}}</tool_call>", FOUR],
  ["qwen3", json('{"id": 4'), FOUR],
  ["qwen3", json('{"id": 4}}'), FOUR],
  ["qwen3", '<tool_call>{{"name": "get", "arguments": {"id": 4}}}</tool_call>', FOUR],
  ["qwen3", json(String.raw`{"s": "\d+\.txt"}`), ["get", { s: String.raw`\d+\.txt` }]],
  ["qwen3", json('{"id": 4}').replace("</tool_call>", "\n").repeat(2), FOUR, FOUR],
  ["qwen3", json('{"id": 4}').slice(0, -1), FOUR],
  ["glm", "<tool_call>ping", PING],
  ["glm", "<tool_call>ping</tool_cal", PING],
  ["glm", `${GLM_OPEN}</tool_cal`, FOUR],
  ["glm", `${GLM_OPEN}${GLM_OPEN}`, FOUR, FOUR],
  ["glm", json('{"id": 4}'), FOUR],
  ["glm", "<tool_call>get<arg_key>names</arg_key><arg_value>['a']</arg_value></tool_call>", ["get", { names: ["a"] }]],
  ["llama", "[get(id=4)]", FOUR],
  [
    "llama",
    ` [get(s='a]) x="', names=(1, 2), options={"k": None}),\n ping()]`,
    ["get", { s: 'a]) x="', names: [1, 2], options: { k: null } }],
    PING,
  ],
  ["llama", JSON.stringify({ name: "get", parameters: { id: 4 } }, null, 2), FOUR],
  ["llama", JSON.stringify([{ type: "function", name: "get", parameters: { id: 4 } }], null, "\t"), FOUR],
  ["llama", '{"parameters": {"id": 4}, "name": "get"}', FOUR],
  [
    "k3",
    `<|open|>call tool="get"<|sep|><|open|>argument key="names" type="array"<|sep|>['a']<|close|>argument<|sep|><|close|>call<|sep|>`,
    ["get", { names: ["a"] }],
  ],
])("%s's slip is a call: %j", (name, output, ...calls) => {
  expect(readReply(CHATS[name], output, { tools })).toEqual({
    thinking: "",
    text: "",
    calls,
    finishReason: "toolCalls",
  });
});

it.each([
  ["glm", "<tool_call>get"],
  ["glm", "<tool_call>pin"],
  ["glm", "<tool_call>get<arg_key>s</arg_key><arg_value>a <"],
  ["qwen3", json(String.raw`{"s": "C:\dir\new"}`)],
  ["qwen3", json('{"options": {"a": 1}}, "id": 4}')],
  ["qwen3", '<tool_call>{"name": "get", "arguments": {"id": 4'],
  ["qwen3", '<tool_call>{"name": "get", "arguments": {"options": {}'],
  ["qwen3", json('{"id": (4)}')],
  ["llama", "[get(4)]"],
  ["llama", "[get(id=other())]"],
  ["llama", "[print(id=4)]"],
  ["llama", "[get(id=4), print()]"],
  ["llama", "Write x = [get(id=4)] there."],
  ["llama", '{\n  "name": "get",\n  "age": 4\n} [1] {a}'],
])("%s's doubtful call is text: %j", (name, text) => {
  expect(readReply(CHATS[name], text, { tools })).toEqual({ thinking: "", text, calls: [], finishReason: "stop" });
});

it("reads no slip that the limit cut", () => {
  for (const output of ["<tool_call>ping", `${GLM_OPEN}</tool_cal`]) {
    expect(readReply(glm, glm.tokenizer.encode(output), { tools })).toMatchObject({
      calls: [],
      finishReason: "length",
    });
  }
});

it("reads no slip that could get around a strict tool's grammar", () => {
  const strict = [toolOf("get", properties, { strict: true })];
  expect(readReply(llama, "[get(id=4)]", { tools: strict }).calls).toEqual([]);
});

it("holds none of Llama's JSON back once it cannot be a call", () => {
  for (const text of ['{\n  "age": 4, "b', '{"name": "Bob"} and more', "[1, 2"]) {
    const reader = llama.format.reply(llama.format.prompt([user("q")]), { tools });
    const parts = llama.tokenizer.encode(text).flatMap((token) => reader.push(token));
    expect(parts.map((part) => part.text).join("")).toBe(text);
  }
});

it("leaves valid JSON as it is", () => {
  const tricky = fc
    .array(fc.constantFrom("'", '"', "\\", "True", ",]", "(", "x41", "\n", "🌿"))
    .map((parts) => parts.join(""));
  fc.assert(
    fc.property(fc.jsonValue(), tricky, (value, text) => {
      const valid = JSON.stringify({ [text]: [value, text] }, null, 1);
      expect(mendJson(valid)).toBe(valid);
    }),
    { seed: 8 },
  );
});
