import Anthropic from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { call, eventsOf, finish, HI, say, scripted, serve, think, WEATHER } from "./support.js";

const ASK = { model: "claude-anything", max_tokens: 100, messages: HI };
const TOOL = { name: "weather", description: "Today's", input_schema: WEATHER };
const TURN = [think("Ask it"), say("Looking."), call("c1", "weather", { city: "Oslo" }), finish("toolCalls")];

test("a message has its text, and counts cached tokens apart", async () => {
  const { anthropic } = await serve(scripted([say("Hel"), say("lo"), finish()]));
  const expected = {
    id: expect.stringMatching(/^msg_/),
    type: "message",
    role: "assistant",
    model: "claude-anything",
    content: [{ type: "text", text: "Hello" }],
    stop_reason: "end_turn",
    stop_sequence: null,
    usage: { input_tokens: 8, cache_read_input_tokens: 12, cache_creation_input_tokens: 0, output_tokens: 5 },
  };
  expect(await anthropic.messages.create(ASK)).toMatchObject(expected);
  expect(await anthropic.messages.stream(ASK).finalMessage()).toMatchObject(expected);
});

test("events come in the specification's order", async () => {
  const { post } = await serve(scripted(TURN));
  const events = await eventsOf(await post("/v1/messages?beta=true", { ...ASK, tools: [TOOL], stream: true }));
  expect(events.map(({ event }) => event)).toEqual(events.map(({ type }) => type));
  const block = (index, type, ...deltas) => [
    `content_block_start ${index} ${type}`,
    ...deltas.map((delta) => `content_block_delta ${index} ${delta}`),
    `content_block_stop ${index}`,
  ];
  const brief = ({ type, index, content_block, delta }) =>
    [type, index, (content_block ?? delta)?.type].join(" ").trim();
  expect(events.map(brief)).toEqual([
    "message_start",
    ...block(0, "thinking", "thinking_delta", "signature_delta"),
    ...block(1, "text", "text_delta"),
    ...block(2, "tool_use", "input_json_delta"),
    "message_delta",
    "message_stop",
  ]);
  expect(events[0].message).toMatchObject({ content: [], stop_reason: null, usage: { input_tokens: 20 } });
  expect(events[8].content_block.input).toEqual({});
});

test.each([false, true])("thinking and a call come back in history, with the result (stream: %s)", async (stream) => {
  const { anthropic, asked } = await serve(scripted(TURN, [say("Mild."), finish()]));
  const create = (body) => (stream ? anthropic.messages.stream(body).finalMessage() : anthropic.messages.create(body));
  const tools = [TOOL, { type: "web_search_20250305", name: "web_search" }];
  const { content, stop_reason } = await create({ ...ASK, tools });
  expect(stop_reason).toBe("tool_use");
  const result = { type: "tool_result", tool_use_id: content[2].id, content: [{ type: "text", text: "12 C" }] };
  const reply = { role: "user", content: [result, { type: "text", text: "And?" }] };
  const last = await create({ ...ASK, tools, messages: [...HI, { role: "assistant", content }, reply] });
  expect(last.content[0].text).toBe("Mild.");
  expect(asked[1].options.tools).toEqual([
    { type: "function", function: { name: "weather", description: "Today's", parameters: WEATHER } },
  ]);
  expect(asked[1].prompt.slice(1)).toEqual([
    {
      role: "assistant",
      reasoning: "Ask it",
      content: "Looking.",
      tool_calls: [{ id: "c1", function: { name: "weather", arguments: { city: "Oslo" } } }],
    },
    { role: "tool", tool_call_id: "c1", content: "12 C" },
    { role: "user", content: "And?" },
  ]);
});

test.each([
  [finish("stop", { stoppedBy: "END" }), { stop_reason: "stop_sequence", stop_sequence: "END" }],
  [finish("length", { hasFilledContext: true }), { stop_reason: "model_context_window_exceeded" }],
  [finish("length"), { stop_reason: "max_tokens", stop_sequence: null }],
])("the reason to stop is given", async (last, expected) => {
  const { anthropic } = await serve(scripted([last]));
  expect(await anthropic.messages.create(ASK)).toMatchObject({ ...expected, content: [{ text: "" }] });
  expect(await anthropic.messages.stream(ASK).finalMessage()).toMatchObject(expected);
});

test.each([
  [
    { stop_sequences: ["END"], top_k: 3 },
    { stop: ["END"], topK: 3, maxTokens: 100 },
  ],
  [{ thinking: { type: "disabled" } }, { think: false }],
  [
    { thinking: { type: "adaptive" }, output_config: { effort: "max" } },
    { think: true, reasoningEffort: "high" },
  ],
  [{ output_config: { format: { type: "json_schema", schema: WEATHER } } }, { schema: WEATHER }],
  [{ tools: [TOOL], tool_choice: { type: "any" } }, { toolChoice: "required" }],
  [
    { tools: [TOOL], tool_choice: { type: "tool", name: "weather", disable_parallel_tool_use: true } },
    { toolChoice: { name: "weather" }, parallelToolCalls: false },
  ],
])("%j reaches the model", async (fields, options) => {
  const { anthropic, asked } = await serve(scripted());
  await anthropic.messages.create({ ...ASK, ...fields });
  expect(asked[0].options).toMatchObject(options);
});

test("a system message within the conversation may add and remove tools", async () => {
  const { anthropic, asked } = await serve(scripted());
  const content = [
    { type: "tool_addition", tool: { type: "tool_definition", definition: { ...TOOL, name: "tides" } } },
    { type: "tool_removal", tool: { type: "tool_reference", name: "weather" } },
  ];
  const messages = [...HI, { role: "system", content }, { role: "system" }, { role: "system", content: "Be brief." }];
  await anthropic.beta.messages.create({ ...ASK, tools: [TOOL], messages });
  expect(asked[0].options.tools.map((tool) => tool.function.name)).toEqual(["tides"]);
  expect(asked[0].prompt).toEqual([...HI, messages.at(-1)]);
});

const inUserTurn = (block) => ({ messages: [{ role: "user", content: [block] }] });
const IMAGE = { type: "image", source: { type: "file", file_id: "f" } };

test.each([
  [{ max_tokens: undefined, stream: true }, /max_tokens is not valid/],
  [inUserTurn(IMAGE), /a picture must be/],
  [inUserTurn({ type: "document", source: { type: "base64", data: "" } }), /reads only text/],
])("%j is refused", async (fields, message) => {
  const { anthropic } = await serve(scripted());
  const error = await anthropic.messages.create({ ...ASK, ...fields }).catch((error) => error);
  expect(error).toBeInstanceOf(Anthropic.BadRequestError);
  expect(error.error).toMatchObject({
    type: "error",
    error: { type: "invalid_request_error", message: expect.stringMatching(message) },
  });
});
