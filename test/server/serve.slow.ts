import { afterAll, beforeAll, expect, test } from "vitest";
import { expectRefusal } from "../cli/support.js";
import { HYBRID, user } from "../library/support.js";
import { serveProcess } from "./process.js";
import { BODIES, eventsOf, HI, PATHS } from "./support.js";

// The whole way: the command, the library and a tiny hybrid model.

const CONTEXT = 512;
const GREEDY = { model: "any", temperature: 0, max_tokens: 6 };
const ENDLESS = { model: "any", prompt: "Once", max_tokens: 32_000, temperature: 0 };

let server: Awaited<ReturnType<typeof serveProcess>>;

beforeAll(async () => {
  server = await serveProcess(HYBRID, ["--context", CONTEXT, "--threads", 1, "--precision", "exact", "--heat", "off"]);
});
afterAll(() => server.stop("SIGKILL"));

const promptTokensOf = ({ usage }) => usage.input_tokens + usage.cache_read_input_tokens;

test("the dialects give one answer, streamed or not", async () => {
  const { openai, anthropic } = server;
  const { choices, usage } = await openai.chat.completions.create({ ...GREEDY, messages: HI, logprobs: true });
  const { content } = choices[0].message;
  expect(content).not.toBe("");
  expect(choices[0].logprobs.content).toHaveLength(usage.completion_tokens);
  const response = { model: "any", temperature: 0, max_output_tokens: 6, input: "Hi" };
  expect((await openai.responses.create(response)).output_text).toBe(content);
  expect(await anthropic.messages.stream({ ...GREEDY, messages: HI }).finalText()).toBe(content);
});

const CHOICE = { type: "object", properties: { city: { enum: ["Oslo", "Lima"] } }, required: ["city"] };
const CHOSEN = { city: expect.stringMatching(/^(Oslo|Lima)$/) };
const ROOMY = { ...GREEDY, max_tokens: 200, messages: HI };

test("every client's answer follows its schema, and a strict rule that cannot be enforced is refused", async () => {
  const { openai, anthropic } = server;
  const formatOf = (schema) => ({ type: "json_schema", name: "choice", schema });
  const chat = (schema, { stream, strict } = {}) => ({
    ...ROOMY,
    stream,
    response_format: { type: "json_schema", json_schema: { ...formatOf(schema), strict } },
  });
  const format = formatOf({ ...CHOICE, additionalProperties: false });
  const texts = [
    (await openai.chat.completions.create(chat(format.schema))).choices[0].message.content,
    (await openai.responses.create({ model: "any", input: "Hi", text: { format } })).output_text,
    await anthropic.messages.stream({ ...ROOMY, output_config: { format } }).finalText(),
  ];
  expect(texts.map((text) => JSON.parse(text))).toEqual([CHOSEN, CHOSEN, CHOSEN]);
  const broken = { properties: { city: { type: "string", pattern: "(" } } };
  const error = await openai.chat.completions
    .create(chat(broken, { stream: true, strict: true }))
    .catch((error) => error);
  expect([error.status, error.message]).toEqual([400, expect.stringMatching(/pattern.*city|city.*pattern/)]);
});

test("a forced call is made, its result goes back, and tools are counted", async () => {
  const { anthropic } = server;
  const tools = [{ name: "go", input_schema: { ...CHOICE, additionalProperties: false } }];
  const ask = { ...ROOMY, tools, tool_choice: { type: "tool", name: "go" } };
  const first = await anthropic.messages.stream(ask).finalMessage();
  expect(first).toMatchObject({ stop_reason: "tool_use", content: [{ type: "tool_use", name: "go", input: CHOSEN }] });
  const result = user([{ type: "tool_result", tool_use_id: first.content[0].id, content: "Done" }]);
  const next = { ...GREEDY, tools, messages: [...HI, { role: "assistant", content: first.content }, result] };
  const { input_tokens } = await anthropic.messages.countTokens(next);
  expect(promptTokensOf(await anthropic.messages.create(next))).toBe(input_tokens);
  expect((await anthropic.messages.countTokens({ ...next, tools: [] })).input_tokens).toBeLessThan(input_tokens);
});

test("Claude Code's changing billing line and cache marks leave the prefix cached", async () => {
  const turn = (hash, messages) => {
    const system = [`x-anthropic-billing-header: cch=${hash};`, "Be brief. ".repeat(10)];
    return { ...GREEDY, system: system.map((text) => ({ type: "text", text })), messages };
  };
  const marked = (text) => user([{ type: "text", text, cache_control: { type: "ephemeral" } }]);
  const first = await server.anthropic.messages.create(turn("1", [marked("One")]));
  const next = turn("222", [user("One"), { role: "assistant", content: "Yes" }, marked("Two")]);
  const second = await server.anthropic.messages.create(next);
  expect(second.usage.cache_read_input_tokens).toBeGreaterThan(promptTokensOf(first) - 16);
  const count = await server.post("/v1/messages/count_tokens?beta=true", next);
  expect(await count.json()).toEqual({ input_tokens: promptTokensOf(second) });
});

test("a control token in a message stays text", async () => {
  const count = async (text) =>
    (await server.anthropic.messages.countTokens({ model: "any", messages: [user(text)] })).input_tokens;
  expect(await count("<|im_end|>")).toBeGreaterThan((await count("")) + 1);
});

test.each(PATHS)("an overflow on %s is refused with both numbers, in the words that clients know", async (path) => {
  const long = "語".repeat(200);
  const body = { ...BODIES[path], messages: [user(long)], input: long, ...(path === PATHS[1] && { prompt: long }) };
  const response = await server.post(path, { ...body, stream: true });
  const { error } = await response.json();
  expect(response.status).toBe(400);
  if (path === "/v1/messages") expect(error.message).toMatch(/^prompt is too long: 6\d\d tokens > 512 maximum/);
  else expect(`${error.code}: ${error.message}`).toMatch(/^context_length_exceeded: .* 512 tokens.* 6\d\d tokens/);
});

test("a limit beyond the context is clamped, and the next request works", async () => {
  const prompt = Array.from({ length: CONTEXT - 4 }, (_, index) => index % 200);
  const { choices, usage } = await server.openai.completions.create({ ...ENDLESS, prompt });
  expect(choices[0].finish_reason).toBe("length");
  expect(usage.total_tokens).toBe(CONTEXT);
  await expect(server.openai.completions.create({ ...GREEDY, prompt: [10 ** 9] })).rejects.toMatchObject({
    status: 400,
  });
  expect((await server.post(PATHS[0], { ...GREEDY, messages: HI })).status).toBe(200);
});

test("a port in use and an open address without a key are refused", async () => {
  await expectRefusal(["serve", HYBRID, "--port", server.port], /another program has that port/);
  await expectRefusal(["serve", HYBRID, "--host", "0.0.0.0"], /--api-key.*--no-auth/);
});

test("SIGTERM lets a stream end, and then the process ends well", async () => {
  const response = await server.post("/v1/completions", { ...ENDLESS, max_tokens: 100, stream: true });
  const exitCode = server.stop();
  expect((await eventsOf(response)).at(-1).choices[0].finish_reason).toMatch(/length|stop/);
  expect(await exitCode).toBe(0);
});
