import { Ollama } from "ollama";
import { expect, test } from "vitest";
import { ContextOverflow } from "../../src/errors.js";
import {
  call,
  finish,
  gate,
  HI,
  rawRequest,
  routerOf,
  say,
  scripted,
  serve,
  think,
  token,
  WEATHER,
} from "./support.js";

const CHAT = { model: "any", messages: HI };
const TOOLS = [{ type: "function", function: { name: "weather", parameters: WEATHER } }];

async function serveOllama(served, settings = {}) {
  const server = await serve(served, settings);
  return { ...server, ollama: new Ollama({ host: server.url }) };
}

async function collect(stream) {
  const lines = [];
  for await (const line of await stream) lines.push(line);
  return lines;
}

test("a chat gives thinking, text and calls, whole or as a stream", async () => {
  const calls = [call("c1", "weather", { city: "Oslo" }), call("c2", "weather", { city: "Lima" })];
  const delta = { ...calls[0], type: "toolCallDelta", arguments: "{" };
  const { ollama, asked } = await serveOllama(
    scripted([think("Hm"), say("Let me"), say(" look"), delta, ...calls, finish("toolCalls")]),
  );
  const tool_calls = ["Oslo", "Lima"].map((city, index) => ({
    id: `c${index + 1}`,
    function: { index, name: "weather", arguments: { city } },
  }));
  const ending = {
    model: "any",
    done: true,
    done_reason: "stop",
    prompt_eval_count: 20,
    eval_count: 5,
    eval_duration: 1e8,
  };
  const request = { ...CHAT, tools: TOOLS, think: true };
  expect(await ollama.chat(request)).toMatchObject({
    ...ending,
    message: { role: "assistant", content: "Let me look", thinking: "Hm", tool_calls },
  });
  expect(asked[0].options).toMatchObject({ tools: TOOLS, think: true });

  const lines = await collect(ollama.chat({ ...request, stream: true }));
  expect(lines.map(({ message }) => message.thinking ?? message.content).join("|")).toBe("Hm|Let me| look|||");
  expect(lines.flatMap(({ message }) => message.tool_calls ?? [])).toEqual(tool_calls);
  expect(lines.filter(({ done }) => done)).toMatchObject([ending]);
});

test("a request streams unless it says not to, and empty pieces keep it alive", async () => {
  const { wait, open } = gate();
  const { post } = await serve(scripted([wait, say("Late"), finish("length")]), { keepAliveMs: 10 });
  const response = await post("/api/generate", { prompt: "Hi" });
  expect(response.headers.get("content-type")).toBe("application/x-ndjson");
  let text = "";
  for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
    text += piece;
    open();
  }
  const lines = text
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines[0]).toMatchObject({ model: "scripted", response: "", done: false });
  expect(lines.slice(-2)).toMatchObject([{ response: "Late" }, { done: true, done_reason: "length" }]);
});

test("results without ids find their calls, and a last message from the assistant is continued", async () => {
  const { ollama, asked } = await serveOllama(scripted());
  const tool_calls = ["time", "weather"].map((name) => ({ function: { name, arguments: { city: "Oslo" } } }));
  const results = [
    { role: "tool", content: "Rain", tool_name: "weather" },
    { role: "tool", content: "Noon" },
  ];
  await ollama.chat({
    ...CHAT,
    messages: [...HI, { role: "assistant", content: "", thinking: "Hm", tool_calls }, ...results],
  });
  const [, turn, ...answers] = asked[0].prompt;
  expect(turn).toMatchObject({ reasoning: "Hm", tool_calls });
  expect(answers).toMatchObject([
    { name: "weather", tool_call_id: turn.tool_calls[1].id },
    { name: "time", tool_call_id: turn.tool_calls[0].id },
  ]);
  await ollama.chat({ ...CHAT, messages: [...HI, { role: "assistant", content: "Well" }] });
  expect(asked.map(({ options }) => options.continueFinalMessage)).toEqual([false, true]);
});

test("options, format and think are obeyed, and the log names once what is not", async () => {
  const { ollama, asked, lines } = await serveOllama(scripted([token("Hi"), say("Hi"), finish()]));
  const options = {
    temperature: 0,
    top_k: 3,
    num_predict: 9,
    seed: 4,
    stop: ["x"],
    repeat_penalty: 1.1,
    num_ctx: 4096,
  };
  const reply = await ollama.chat({
    ...CHAT,
    options,
    format: WEATHER,
    think: "low",
    keep_alive: "5m",
    logprobs: true,
    top_logprobs: 2,
  });
  await ollama.chat({ ...CHAT, options: { num_predict: -1, num_ctx: 4096 }, format: "json", think: false });
  expect(asked.map(({ options }) => options)).toMatchObject([
    {
      temperature: 0,
      topK: 3,
      maxTokens: 9,
      seed: 4,
      stop: ["x"],
      repetitionPenalty: 1.1,
      schema: WEATHER,
      reasoningEffort: "low",
      logprobs: 2,
    },
    { schema: { type: "object" }, think: false },
  ]);
  expect(reply.logprobs).toMatchObject([
    { token: "Hi", logprob: -0.5, top_logprobs: [{ token: "Hi" }, { token: "never" }] },
  ]);
  expect(lines.filter((line) => line.includes("without"))).toEqual([expect.stringContaining("num_ctx")]);
});

test("generate takes a question or raw text, and only loads the model for no prompt", async () => {
  const { ollama, asked } = await serveOllama(scripted());
  expect(await ollama.generate({ model: "any", prompt: "Hi", system: "Be brief" })).toMatchObject({
    response: "Hello",
  });
  await ollama.generate({ model: "any", prompt: "Once", raw: true });
  expect(asked.map(({ prompt }) => prompt)).toEqual([[{ role: "system", content: "Be brief" }, ...HI], "Once"]);
  expect(await ollama.generate({ model: "any", prompt: "" })).toMatchObject({ done: true, done_reason: "load" });
  expect(await collect(ollama.chat({ model: "any", stream: true }))).toMatchObject([{ done_reason: "load" }]);
  expect(asked.slice(2).map(({ options }) => options.maxTokens)).toEqual([0, 0]);
});

test.each([
  ["/api/generate", { prompt: "Hi", template: "{{ .Prompt }}" }, /^template/],
  ["/api/generate", { prompt: "Hi", context: [1] }, /^context.*\/api\/chat/],
  ["/api/generate", { prompt: "Hi", raw: true, system: "Be brief" }, /^system/],
  ["/api/generate", { keep_alive: 0 }, /^keep_alive/],
  ["/api/chat", { messages: [{ ...HI[0], images: [1] }] }, /^messages\[0\]\.images/],
  ["/api/chat", { ...CHAT, format: "yaml" }, /^format/],
  ["/api/chat", { ...CHAT, options: { top_p: 7 } }, /^top_p/],
  ["/api/embed", { input: [1] }, /^input\[0\]/],
  ["/api/pull", {}, /tierwise pull/],
])("%s refuses %j in Ollama's shape", async (path, body, error) => {
  const response = await (await serve(scripted())).post(path, body);
  expect([response.ok, await response.json()]).toEqual([false, { error: expect.stringMatching(error) }]);
});

test("the client hears of an overflow with its numbers, and of a fault within a stream", async () => {
  const failWith = (error) => () => Promise.reject(error);
  const { ollama } = await serveOllama(
    scripted([failWith(new ContextOverflow("", 70, 64))], [say("Hi"), failWith(new Error("secret"))]),
  );
  await expect(ollama.chat(CHAT)).rejects.toMatchObject({
    status_code: 400,
    message: expect.stringMatching(/70 tokens.* 64/),
  });
  await expect(collect(ollama.chat({ ...CHAT, stream: true }))).rejects.toThrow("failed to answer");
});

test("the client lists and shows models without loading any, and embeds", async () => {
  const models = ["a:30b", "b", "embedder"].map((name) => {
    const model = scripted();
    Object.assign(model.facts, { name, ramBytes: 7, vramBytes: 2 });
    return model;
  });
  const { ollama, post } = await serveOllama(routerOf(models.slice(0, 2), models[2]));
  expect((await ollama.list()).models).toMatchObject([
    { name: "a:30b", model: "a:30b", size: 1e9, details: { parameter_size: "30.5B", quantization_level: "Q4_K" } },
    { name: "b" },
    { name: "embedder", capabilities: ["embedding"] },
  ]);
  expect(await ollama.show({ model: "b:latest" })).toMatchObject({
    capabilities: ["completion", "tools", "thinking"],
    model_info: { "general.basename": "b", "qwen3_moe.context_length": 65_536 },
  });
  expect(await (await post("/api/show", { name: "embedder" })).json()).toMatchObject({ capabilities: ["embedding"] });
  await expect(ollama.show({ model: "c" })).rejects.toMatchObject({ status_code: 404 });
  expect((await ollama.ps()).models).toMatchObject([{ name: "a:30b", size: 9, size_vram: 2 }, { name: "embedder" }]);
  expect((await ollama.version()).version).toMatch(/^\d+\.\d+\.\d+$/);

  const { embeddings, prompt_eval_count } = await ollama.embed({ model: "embedder", input: ["a", "b"], dimensions: 3 });
  expect([embeddings.map((vector) => vector.length), prompt_eval_count]).toEqual([[3, 3], 40]);
  expect((await ollama.embed({ model: "embedder", input: "" })).embeddings).toEqual([]);
  expect((await ollama.embeddings({ model: "embedder", prompt: "a" })).embedding).toHaveLength(4);
});

test.each([
  "GET /api/tags",
  "GET /api/ps",
  "GET /api/version",
  "POST /api/show",
  "POST /api/chat",
  "POST /api/generate",
  "POST /api/embed",
])("%s is behind the key, the Host and the Origin", async (route) => {
  const [method, path] = route.split(" ");
  const { url } = await serve(scripted(), { apiKey: "key" });
  const authorization = "Bearer key";
  const guarded = [{}, { authorization, host: "other.example" }, { authorization, origin: "https://other.example" }];
  const replies = await Promise.all(guarded.map((headers) => rawRequest(url + path, headers, method)));
  expect(replies.map(({ status, text }) => `${status} ${typeof JSON.parse(text).error}`)).toEqual([
    "401 string",
    "403 string",
    "403 string",
  ]);
});
