import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { RequestService } from "../../src/server/text-thread/service.js";
import { family, grammarOf } from "../chat/families.js";
import { chatWith } from "../chat/formats.js";
import { decode } from "../text/vocabularies.js";
import { BODIES, call, eventsOf, finish, HI, say, scripted, serve } from "./support.js";

const [CHAT, RESPONSES, MESSAGES] = ["/v1/chat/completions", "/v1/responses", "/v1/messages"];
const PIECES = ['{"city": "Os', "lo 🌿", '"}'];
const delta = (id, name, json) => ({ type: "toolCallDelta", id, name, arguments: json });
const streamed = (id, name, pieces) => [
  ...pieces.map((piece) => delta(id, name, piece)),
  { type: "toolCall", id, name, arguments: pieces.join("") },
];
const TWO_CALLS = [...streamed("a", "weather", PIECES), call("b", "weather", { city: "Lima" }), finish("toolCalls")];
const ALL_PIECES = [...PIECES, '{"city":"Lima"}'];

test("chat completions stream a call's arguments", async () => {
  const { openai } = await serve(scripted(TWO_CALLS));
  const stream = openai.chat.completions.stream({ model: "any", messages: HI });
  const sent = [];
  for await (const { choices } of stream) sent.push(...(choices[0].delta.tool_calls ?? []));
  expect(sent.map(({ index, id, function: { name } }) => [index, id, name])).toEqual([
    [0, "a", "weather"],
    [0, undefined, undefined],
    [0, undefined, undefined],
    [1, "b", "weather"],
  ]);
  expect(sent.map((call) => call.function.arguments)).toEqual(ALL_PIECES);
  const plain = await openai.chat.completions.create({ model: "any", messages: HI });
  expect(await stream.finalMessage()).toMatchObject({ tool_calls: plain.choices[0].message.tool_calls });
});

test("Messages stream a call's input", async () => {
  const { anthropic } = await serve(scripted(TWO_CALLS));
  const sent = [];
  const stream = anthropic.messages.stream(BODIES[MESSAGES]).on("inputJson", (json) => sent.push(json));
  const { content } = await stream.finalMessage();
  expect(sent).toEqual(ALL_PIECES);
  expect(content.map(({ input }) => input)).toEqual([{ city: "Oslo 🌿" }, { city: "Lima" }]);
  expect((await anthropic.messages.create(BODIES[MESSAGES])).content).toEqual(content);
});

test("Responses stream a function's arguments, and a custom tool's text", async () => {
  const patch = streamed("c", "patch", ['{"input": "a\\n\\ud83c', '\\udf3f \\"', 'b", "x": "y', '"}']);
  const { post } = await serve(scripted([...patch, ...TWO_CALLS]));
  const body = { input: "Hi", tools: [{ type: "custom", name: "patch" }] };
  const events = await eventsOf(await post(RESPONSES, { ...body, stream: true }));
  expect(events.flatMap(({ delta }) => delta ?? [])).toEqual(["a\n", '🌿 "', "b", ...ALL_PIECES]);
  const items = [{ input: 'a\n🌿 "b' }, { arguments: PIECES.join("") }, { call_id: "b", status: "completed" }];
  expect(events.filter(({ type }) => type === "response.output_item.done").map(({ item }) => item)).toMatchObject(
    items,
  );
  expect((await (await post(RESPONSES, body)).json()).output).toMatchObject(items);
});

test("a call that never becomes whole is left unfinished in a stream, and out of a plain reply", async () => {
  const { post } = await serve(scripted([say("So"), delta("a", "cut", '{"input": "rm'), finish("length")]));
  for (const path of [CHAT, RESPONSES, MESSAGES]) {
    expect(await (await post(path, BODIES[path])).text()).not.toContain("cut");
  }
  const statuses = async (type) => {
    const events = await eventsOf(await post(RESPONSES, { input: "Hi", stream: true, tools: [{ type, name: "cut" }] }));
    expect(events.at(-1).response.output[1].status).toBe("incomplete");
    return events.filter(({ type }) => type === "response.output_item.done").map(({ item }) => item.status);
  };
  expect(await statuses("function")).toEqual(["completed", "incomplete"]);
  expect(await statuses("custom")).toEqual(["completed"]);
});

const EXACT = '{"id": 1234567890123456789, "2": 1.0, "1": [0.10000000000000000001]}';
const SCHEMA = '{"properties": {"b": {"const": 9007199254740993}, "2": {"minimum": 1.0}, "1": {}}}';

test.each([CHAT, RESPONSES, MESSAGES])("%s gives every digit of a call", async (path) => {
  const { post } = await serve(scripted([{ type: "toolCall", id: "a", name: "f", arguments: EXACT }, finish()]));
  for (const stream of [false, true]) {
    const text = await (await post(path, { ...BODIES[path], stream })).text();
    expect(text.replaceAll('\\"', '"')).toContain(EXACT);
  }
});

/** Takes a body through the text thread's work, with a real template and grammar. */
function prepare({ format, tokenizer }, path, body) {
  let demands: object = {};
  const service = new RequestService({
    steering: (request) => request,
    prompt: ({ messages }, options) => format.prompt(messages, { ...options, thinking: options.think }),
    grammar(prompt, options) {
      demands = options;
      return format.grammar(prompt, options);
    },
  });
  const text = typeof body === "string" ? body : JSON.stringify(body);
  const bounds = { model: { sight: { kind: "none" } } };
  const request = structuredClone(service.prepare({ path, body: Buffer.from(text), modelName: "m", bounds }));
  return { ...request, demands, text: decode(tokenizer, request.prompts[0].tokens) };
}

const QUESTION = '{"role": "user", "content": "q"}';
const EXACT_BODIES = {
  [CHAT]: `"messages": [${QUESTION}, {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": ${JSON.stringify(EXACT)}}}]}, ${QUESTION}],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": ${SCHEMA}}}]`,
  [RESPONSES]: `"input": [${QUESTION}, {"type": "function_call", "call_id": "a", "name": "f", "arguments": ${JSON.stringify(EXACT)}}, ${QUESTION}],
    "tools": [{"type": "function", "name": "f", "parameters": ${SCHEMA}}]`,
  [MESSAGES]: `"messages": [${QUESTION}, {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": ${EXACT}}]}, ${QUESTION}],
    "tools": [{"name": "f", "input_schema": ${SCHEMA}}]`,
};

test.each(Object.entries(EXACT_BODIES))("%s shows the model every digit, and keys in their order", (path, fields) => {
  const body = `{"temperature": 1.0, "max_tokens": 1e1, ${fields}}`;
  for (const name of ["Qwen3 (JSON)", "a model that knows no tools"]) {
    const { text, options, replySettings } = prepare(family(name), path, body);
    expect(text).toContain(EXACT);
    expect(text).toContain(SCHEMA);
    expect(options.temperature).toBe(1);
    if (path === RESPONSES) expect(replySettings.echoed.tools).toContain(SCHEMA.replaceAll(" ", ""));
  }
  for (const name of ["Qwen3.5 (XML)", "Kimi K3", "DeepSeek V3"]) {
    expect(prepare(family(name), path, body).text).toMatch(
      /9007199254740993.*1234567890123456789.*2.*1\.0.*1.*0\.10{18}1/s,
    );
  }
});

const chat = family("Qwen3 (JSON)");
const fixture = (name) => readFileSync(new URL(`../fixtures/requests/${name}.chat.json`, import.meta.url), "utf8");
const grammarFor = (path, body) => grammarOf(chat, prepare(chat, path, body).demands);
const withFormat = (json_schema) => ({ messages: HI, response_format: { type: "json_schema", json_schema } });

test("an answer's schema keeps every digit", () => {
  const { allows } = grammarFor(CHAT, JSON.stringify(withFormat({ schema: 0 })).replace("0", SCHEMA));
  expect(['{"b":9007199254740993}', '{"b":9007199254740992}'].map(allows)).toEqual([true, false]);
});

test("a rule that cannot be enforced is left to the model, unless the format is strict", () => {
  const { allows } = grammarFor(CHAT, fixture("set-of-strings"));
  expect(['{"tags":["a","a"]}', '{"tags":[1]}'].map(allows)).toEqual([true, false]);
  const { schema } = JSON.parse(fixture("set-of-strings")).response_format.json_schema;
  const responses = (strict) => ({ input: "q", text: { format: { type: "json_schema", schema, strict } } });
  expect(grammarFor(CHAT, withFormat({ schema })).allows('{"tags":[]}')).toBe(true);
  expect(grammarFor(RESPONSES, responses()).allows('{"tags":[]}')).toBe(true);
  expect(() => grammarFor(CHAT, withFormat({ schema, strict: true }))).toThrow(/"uniqueItems"/);
  expect(() => grammarFor(RESPONSES, responses(true))).toThrow(/"uniqueItems"/);
});

test("of a schema that is too large and not strict, the type is still enforced", () => {
  const schema = { type: "string", const: "a".repeat(2 ** 21) };
  const { format } = chat;
  const prompt = format.prompt(HI);
  expect(() => format.grammar(prompt, { schema })).toThrow(/too large/);
  expect(['"b"', "1"].map(grammarOf(chat, { schema, strict: false }).allows)).toEqual([true, false]);
});

test("a forced call drops a branch that allows nothing", () => {
  const { allows } = grammarFor(CHAT, fixture("not-empty-tool-required"));
  const calling = (n) => `<tool_call>\n{"name": "f", "arguments": {"o": {"n": ${n}}}}\n</tool_call>`;
  expect([true, 7043].map(calling).map(allows)).toEqual([true, false]);
});

test.each([CHAT, RESPONSES, MESSAGES])("%s gives chat_template_kwargs to the template", (path) => {
  const model = chatWith({
    template: "{{ [enable_thinking, reasoning_effort, clear_thinking, preserve_thinking, more] }}",
  });
  const render = (chat_template_kwargs) => prepare(model, path, { ...BODIES[path], chat_template_kwargs });
  const kwargs = { enable_thinking: false, reasoning_effort: "xhigh", clear_thinking: false, preserve_thinking: true };
  const { text, prompts } = render({ ...kwargs, more: { a: ["<|im_end|>"] } });
  expect(text).toBe("[False, 'xhigh', False, True, {'a': ['<|im_end|>']}]");
  expect(prompts[0].tokens).not.toContain(model.tokenizer.idOf("<|im_end|>"));
  expect(() => render({ messages: [] })).toThrow(/template variable messages/);
  expect(() => render({ enable_thinking: "no" })).toThrow(/chat_template_kwargs.enable_thinking/);
});
