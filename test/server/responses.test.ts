import OpenAI from "openai";
import { expect, test } from "vitest";
import { call, eventsOf, finish, say, scripted, serve, think, token, WEATHER } from "./support.js";

const ASK = { model: "gpt-anything", input: "Hi" };
const TOOL = { type: "function", name: "weather", parameters: WEATHER, strict: true };
const TURN = [
  think("Ask "),
  think("it"),
  say("Looking."),
  call("c1", "weather", { city: "Oslo" }),
  finish("toolCalls"),
];

test("a response has its text, settings and usage", async () => {
  const { openai, asked } = await serve(scripted([token("Hi"), say("Hi"), finish()]));
  const response = await openai.responses.create({ ...ASK, instructions: "Be brief.", top_logprobs: 1 });
  expect(asked[0].prompt).toEqual([
    { role: "system", content: "Be brief." },
    { role: "user", content: "Hi" },
  ]);
  expect(response).toMatchObject({
    object: "response",
    status: "completed",
    model: "gpt-anything",
    instructions: "Be brief.",
    error: null,
    output_text: "Hi",
    output: [{ type: "message", role: "assistant", content: [{ annotations: [], logprobs: [{ token: "Hi" }] }] }],
    usage: { input_tokens: 20, input_tokens_details: { cached_tokens: 12 }, output_tokens: 5, total_tokens: 25 },
  });
});

test("events come in the specification's order, numbered and named", async () => {
  const { post } = await serve(scripted(TURN));
  const events = await eventsOf(await post("/v1/responses", { ...ASK, tools: [TOOL], stream: true }));
  const item = (...inner) => ["output_item.added", ...inner, "output_item.done"];
  const part = (...inner) => item("content_part.added", ...inner, "content_part.done");
  expect(events.map(({ type }) => type.replace("response.", ""))).toEqual([
    "created",
    "in_progress",
    ...part("reasoning_text.delta", "reasoning_text.delta", "reasoning_text.done"),
    ...part("output_text.delta", "output_text.done"),
    ...item("function_call_arguments.delta", "function_call_arguments.done"),
    "completed",
  ]);
  expect(events.map(({ event, sequence_number }) => [event, sequence_number])).toEqual(
    events.map(({ type }, index) => [type, index]),
  );
  const { output } = events.at(-1).response;
  expect(events.filter(({ type }) => type === "response.output_item.done").map(({ item }) => item)).toEqual(output);
  for (const event of events.filter(({ item_id }) => item_id))
    expect(event.item_id).toBe(output[event.output_index].id);
});

test.each([false, true])("a turn's items come back as one message, before the result (stream: %s)", async (stream) => {
  const { openai, asked } = await serve(scripted(TURN, [say("Mild."), finish()]));
  const create = (body) => (stream ? openai.responses.stream(body).finalResponse() : openai.responses.create(body));
  const { output } = await create({ ...ASK, tools: [TOOL], tool_choice: { type: "function", name: "weather" } });
  const result = { type: "function_call_output", call_id: output[2].call_id, output: "12 C" };
  const last = await create({ ...ASK, tools: [TOOL], input: [{ role: "user", content: "Hi" }, ...output, result] });
  expect(last.output_text).toBe("Mild.");
  expect(asked[0].options).toMatchObject({ toolChoice: { name: "weather" }, tools: [{ function: { strict: true } }] });
  expect(asked[1].prompt.slice(1)).toEqual([
    {
      role: "assistant",
      reasoning: "Ask it",
      content: "Looking.",
      tool_calls: [{ id: "c1", function: { name: "weather", arguments: '{"city":"Oslo"}' } }],
    },
    { role: "tool", tool_call_id: "c1", content: "12 C" },
  ]);
});

test("Codex's namespaces and free-text tools are offered, and hosted tools are skipped", async () => {
  const calls = [call("c1", "mcp__sky__weather", { city: "Oslo" }), call("c2", "apply_patch", { input: "*** Begin" })];
  const { openai, asked } = await serve(scripted([...calls, finish("toolCalls")]));
  const tools = [
    { type: "web_search" },
    { type: "namespace", name: "mcp__sky", description: "", tools: [TOOL] },
    { type: "custom", name: "apply_patch", format: { type: "grammar", syntax: "lark", definition: "start: patch" } },
  ];
  const { output } = await openai.responses.stream({ ...ASK, tools }).finalResponse();
  expect(asked[0].options.tools.map((tool) => tool.function.name)).toEqual(["mcp__sky__weather", "apply_patch"]);
  expect(output).toMatchObject([
    { type: "function_call", name: "weather", namespace: "mcp__sky", arguments: '{"city":"Oslo"}' },
    { type: "custom_tool_call", name: "apply_patch", input: "*** Begin" },
  ]);
  const summary = { type: "reasoning", summary: [{ type: "summary_text", text: "Plan" }], content: null };
  const result = { type: "custom_tool_call_output", call_id: "c2", output: [{ type: "input_text", text: "Done" }] };
  const tool_choice = { type: "function", name: "weather" };
  await openai.responses.create({ ...ASK, tools, tool_choice, input: [summary, ...output, result] });
  expect(asked[1].options.toolChoice).toEqual({ name: "mcp__sky__weather" });
  expect(asked[1].prompt).toMatchObject([
    { reasoning: "Plan", tool_calls: calls.map(({ name }) => ({ function: { name } })) },
    { role: "tool", content: "Done" },
  ]);
});

test("a schema is passed on, and a cut answer is incomplete", async () => {
  const { openai, asked } = await serve(scripted([say('{"ci'), finish("length")]));
  const text = { format: { type: "json_schema", name: "w", schema: WEATHER } };
  const events = await eventsOf(
    await openai.responses.create({ ...ASK, text, max_output_tokens: 2, stream: true }).asResponse(),
  );
  expect(asked[0].options).toMatchObject({ schema: WEATHER, maxTokens: 2 });
  expect(events.at(-1)).toMatchObject({
    type: "response.incomplete",
    response: { incomplete_details: { reason: "max_output_tokens" }, output: [{ status: "incomplete" }] },
  });
});

test.each([
  [{ previous_response_id: "resp_1" }, /whole conversation/],
  [{ input: [{ type: "item_reference", id: "msg_1" }] }, /whole conversation/],
  [{ input: [{ role: "user", content: [{ type: "input_image", file_id: "f" }] }] }, /a picture must be/],
  [{ input: undefined }, /input is not valid/],
  [{ tools: [{ type: "function" }] }, /tools\[0\].name/],
])("%j is refused", async (fields, message) => {
  const { openai } = await serve(scripted());
  const error = await openai.responses.create({ ...ASK, ...fields }).catch((error) => error);
  expect(error).toBeInstanceOf(OpenAI.BadRequestError);
  expect(error.message).toMatch(message);
});
