// What the official SDKs' types allow in a conversation, and the tools that providers define for clients to run.
import { expect, test } from "vitest";
import { call, eventsOf, finish, HI, say, scripted, serve, think, WEATHER } from "./support.js";

const ASK = { model: "any", max_tokens: 99 };
const NOTE = "[The tool returned a picture, which this model cannot read.]";
const base64 = (text) => Buffer.from(text).toString("base64");
const delta = (id, name, json) => ({ type: "toolCallDelta", id, name, arguments: json });

/** Each message as its role, its text and its calls. */
const brief = ({ prompt }) =>
  prompt.map(({ role, content, tool_calls = [] }) => [role, content, ...tool_calls.map((one) => one.function)]);

test("text parts are joined alike on every route", async () => {
  const { openai, anthropic, asked } = await serve(scripted());
  const turns = (type) => [
    { role: "user", content: ["First line.", "", "Second line."].map((text) => ({ type, text })) },
  ];
  await openai.chat.completions.create({ ...ASK, messages: turns("text") });
  await openai.responses.create({ model: "any", input: turns("input_text") });
  await anthropic.messages.create({ ...ASK, messages: turns("text") });
  expect(asked.map(brief)).toEqual(Array(3).fill([["user", "First line.\n\nSecond line."]]));
});

test("a text file is read, and any other file is refused", async () => {
  const { openai, asked } = await serve(scripted());
  const file = { filename: "a.txt", file_data: `data:text/plain;base64,${base64("Grüße")}` };
  const chat = (file) =>
    openai.chat.completions.create({ ...ASK, messages: [{ role: "user", content: [{ type: "file", file }] }] });
  await chat(file);
  await openai.responses.create({ input: [{ role: "user", content: [{ type: "input_file", ...file }] }] });
  expect(asked.map(brief)).toEqual(Array(2).fill([["user", "a.txt\n\nGrüße"]]));
  for (const other of [{ file_data: base64("%PDF-1.4") }, { file_data: "iVBORw0KGgo=" }, { file_id: "f" }]) {
    await expect(chat(other)).rejects.toThrow(/reads only text/);
  }
});

test.each([false, true])("the first form of functions works both ways (stream: %s)", async (stream) => {
  const made = call("c", "weather", { city: "Oslo" });
  const pieces = [delta("c", "weather", '{"city"'), delta("c", "weather", ':"Oslo"}')];
  const { openai, asked } = await serve(scripted([...pieces, made, finish("toolCalls")]));
  const body = {
    ...ASK,
    messages: HI,
    functions: [{ name: "weather", parameters: WEATHER }],
    function_call: { name: "weather" },
  };
  const { completions } = openai.chat;
  const [{ message, finish_reason }] = (
    await (stream ? completions.stream(body).finalChatCompletion() : completions.create(body))
  ).choices;
  const function_call = { name: "weather", arguments: made.arguments };
  expect([finish_reason, message.function_call, message.tool_calls]).toEqual([
    "function_call",
    function_call,
    undefined,
  ]);
  expect(asked[0].options).toMatchObject({ toolChoice: { name: "weather" }, parallelToolCalls: false });
  await completions.create({
    ...body,
    messages: [...HI, message, { role: "function", name: "weather", content: "Mild" }],
  });
  expect(asked[1].prompt.slice(1)).toMatchObject([
    { tool_calls: [{ function: function_call }] },
    { role: "tool", content: "Mild" },
  ]);
});

test("a chat's custom tool takes free text", async () => {
  const pieces = [delta("c", "code", '{"input":"12'), delta("c", "code", '3"}')];
  const { openai, post, asked } = await serve(
    scripted([...pieces, call("c", "code", { input: "123" }), finish("toolCalls")]),
  );
  const format = { type: "grammar", grammar: { syntax: "regex", definition: "\\d+" } };
  const tool_choice = { type: "custom", custom: { name: "code" } };
  const body = { ...ASK, messages: HI, tools: [{ type: "custom", custom: { name: "code", format } }], tool_choice };
  const { message } = (await openai.chat.completions.create(body)).choices[0];
  expect(message.tool_calls).toEqual([{ id: "c", type: "custom", custom: { name: "code", input: "123" } }]);
  expect(asked[0].options.tools[0].function).toMatchObject({
    strict: true,
    parameters: { properties: { input: { pattern: "^(?:\\d+)$" } } },
  });

  const result = { role: "tool", tool_call_id: "c", content: [{ type: "image_url", image_url: { url: "data:," } }] };
  const chunks = await eventsOf(
    await post("/v1/chat/completions", { ...body, messages: [...HI, message, result], stream: true }),
  );
  expect(chunks.map(({ choices }) => choices[0].delta.tool_calls?.[0].custom.input ?? "").join("")).toBe("123");
  expect(brief(asked[1]).slice(1)).toEqual([
    ["assistant", undefined, { name: "code", arguments: { input: "123" } }],
    ["tool", NOTE],
  ]);
});

test.each([
  [
    { type: "local_shell" },
    { command: ["ls"] },
    { action: { type: "exec", command: ["ls"], env: {} } },
    { id: "c", output: "a" },
    "a",
  ],
  [
    { type: "shell" },
    { commands: ["ls"] },
    { action: { commands: ["ls"], timeout_ms: null, max_output_length: null } },
    { call_id: "c", output: [{ stdout: "a", stderr: "", outcome: { type: "exit", exit_code: 0 } }] },
    "a\n\nExit code: 0",
  ],
  [
    { type: "apply_patch" },
    { type: "delete_file", path: "a" },
    { operation: { type: "delete_file", path: "a" } },
    { call_id: "c", status: "failed", output: "No file" },
    "The patch failed.\n\nNo file",
  ],
])("Responses' tool %j is called, and comes back with its result", async (tool, values, fields, result, text) => {
  const { openai, asked } = await serve(
    scripted([delta("c", tool.type, "{"), call("c", tool.type, values), finish("toolCalls")]),
  );
  const { output } = await openai.responses.stream({ input: "Hi", tools: [tool], tool_choice: tool }).finalResponse();
  expect(output).toMatchObject([{ type: `${tool.type}_call`, call_id: "c", status: "completed", ...fields }]);
  expect(asked[0].options).toMatchObject({ toolChoice: { name: tool.type }, tools: [{ function: { strict: true } }] });
  await openai.responses.create({ input: [...HI, ...output, { type: `${tool.type}_call_output`, ...result }] });
  expect(brief(asked[1]).slice(1)).toEqual([
    ["assistant", "", { name: tool.type, arguments: values }],
    ["tool", text],
  ]);
});

test("Responses' other items are read, or left out and named", async () => {
  const { openai, asked, lines } = await serve(scripted());
  const input = [
    ...HI,
    ...["compaction", "image_generation_call", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response"].map(
      (type) => ({ type }),
    ),
    { type: "mcp_call", id: "m", name: "sum", arguments: "{}", server_label: "s", output: "3" },
    { type: "code_interpreter_call", id: "i", code: "1+1", outputs: [{ type: "logs", logs: "2" }] },
    { type: "computer_call", call_id: "s", action: { type: "screenshot" } },
    { type: "computer_call_output", call_id: "s", output: { type: "computer_screenshot", file_id: "f" } },
    { type: "program", call_id: "p", code: "go()" },
    { type: "program_output", call_id: "p", result: "Gone" },
    { type: "tool_search_call", call_id: "t", execution: "client", arguments: { query: "sky" } },
    { type: "tool_search_output", call_id: "t", tools: [{ type: "function", name: "weather", parameters: WEATHER }] },
  ];
  await openai.responses.create({
    input,
    tools: [{ type: "tool_search", execution: "client" }, { type: "web_search" }],
  });
  const results = asked[0].prompt.filter(({ role }) => role === "tool");
  expect(results.map(({ content }) => content)).toEqual(["3", "2", NOTE, "Gone", "Found: weather"]);
  expect(asked[0].options.tools.map((tool) => tool.function.name)).toEqual(["tool_search", "weather"]);
  expect(lines.join()).toMatch(/the tool web_search.*the item compaction/);
});

test("Anthropic's tools for clients are declared, and its own tools' results are read", async () => {
  const { anthropic, asked } = await serve(scripted());
  const tools = [
    { type: "bash_20250124", name: "bash" },
    { type: "text_editor_20250728", name: "str_replace_based_edit_tool" },
    { type: "memory_20250818", name: "memory" },
    { type: "web_fetch_20250910", name: "web_fetch" },
  ];
  const page = { type: "document", title: "T", source: { type: "content", content: "Page" } };
  const content = [
    { type: "server_tool_use", id: "s", name: "web_search", input: {} },
    { type: "web_search_tool_result", tool_use_id: "s", content: [] },
    { type: "server_tool_use", id: "f", name: "web_fetch", input: { url: "u" } },
    { type: "web_fetch_tool_result", tool_use_id: "f", content: { type: "web_fetch_result", url: "u", content: page } },
    { type: "mcp_tool_use", id: "m", name: "sum", server_name: "s", input: {} },
    { type: "mcp_tool_result", tool_use_id: "m", content: "3" },
    { type: "text", text: "Done." },
  ];
  await anthropic.beta.messages.create({ ...ASK, tools, messages: [...HI, { role: "assistant", content }, ...HI] });
  const declared = asked[0].options.tools.map((tool) => tool.function);
  expect(declared.map(({ name }) => name)).toEqual(tools.slice(0, 3).map(({ name }) => name));
  for (const { parameters } of declared) expect(parameters.properties).toHaveProperty("command");
  expect(brief(asked[0]).slice(1, -1)).toEqual([
    ["assistant", "", { name: "web_fetch", arguments: { url: "u" } }],
    ["tool", "T\n\nPage"],
    ["assistant", "", { name: "sum", arguments: {} }],
    ["tool", "3"],
    ["assistant", "Done."],
  ]);
});

test("a compaction block takes the place of all before it", async () => {
  const { anthropic, asked } = await serve(scripted());
  const summary = { role: "assistant", content: [{ type: "compaction", content: "So far" }] };
  await anthropic.beta.messages.create({ ...ASK, messages: [{ role: "user", content: "Old" }, summary, ...HI] });
  expect(brief(asked[0])).toEqual([["user", "So far\n\nHi"]]);
});

test.each([false, true])(
  "omitted thinking is not shown, and still reaches the next turn (stream: %s)",
  async (stream) => {
    const { anthropic, asked } = await serve(scripted([think("Hm, "), think("größer"), say("Yes"), finish()]));
    const body = { ...ASK, messages: HI, thinking: { type: "adaptive", display: "omitted" } };
    const { content } = await (stream
      ? anthropic.messages.stream(body).finalMessage()
      : anthropic.messages.create(body));
    expect(content).toMatchObject([{ type: "thinking", thinking: "" }, { text: "Yes" }]);
    await anthropic.messages.create({ ...body, messages: [...HI, { role: "assistant", content }, ...HI] });
    expect(asked[1].prompt[1].reasoning).toBe("Hm, größer");
  },
);

test.each([
  [undefined, false],
  [true, true],
])("with --think %s, Messages thinks unasked: %s", async (flag, expected) => {
  const { anthropic, asked } = await serve(scripted(), { think: flag });
  await anthropic.messages.create({ ...ASK, messages: HI });
  expect(asked[0].options.think).toBe(expected);
});

test("each route has its way to continue a message", async () => {
  const { openai, anthropic, asked } = await serve(scripted());
  const ending = (more) => [...HI, { role: "assistant", content: "One,", ...more }];
  await openai.chat.completions.create({ ...ASK, messages: ending() });
  await openai.responses.create({ input: ending({ status: "completed" }) });
  await openai.chat.completions.create({ ...ASK, messages: ending({ prefix: true }) });
  await openai.responses.create({ input: ending({ status: "incomplete" }) });
  await openai.responses.create({ input: ending(), continue_final_message: true });
  await anthropic.messages.create({ ...ASK, messages: ending() });
  const echoed = await openai.chat.completions.create({
    ...ASK,
    messages: ending(),
    continue_final_message: true,
    echo: true,
  });
  expect(asked.map(({ options }) => options.continueFinalMessage)).toEqual([
    false,
    false,
    true,
    true,
    true,
    true,
    true,
  ]);
  expect(echoed.choices[0].message.content).toBe("One,Hello");
});
