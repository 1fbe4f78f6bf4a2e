import OpenAI from "openai";
import { expect, test } from "vitest";
import { call, eventsOf, finish, HI, say, scripted, serve, think, token, WEATHER } from "./support.js";

const ASK = { model: "gpt-anything", messages: HI };
const TOOLS = [{ type: "function", function: { name: "weather", parameters: WEATHER } }];
const USAGE = {
  prompt_tokens: 20,
  completion_tokens: 5,
  total_tokens: 25,
  prompt_tokens_details: { cached_tokens: 12 },
  completion_tokens_details: { reasoning_tokens: 2 },
};

test("an answer has its text, reasoning and usage", async () => {
  const { openai } = await serve(scripted([think("Let's see"), say("Hel"), say("lo 🌿"), finish()]));
  expect(await openai.chat.completions.create(ASK)).toEqual({
    id: expect.stringMatching(/^chatcmpl-/),
    object: "chat.completion",
    created: expect.any(Number),
    model: "gpt-anything",
    choices: [
      {
        index: 0,
        message: { role: "assistant", content: "Hello 🌿", reasoning_content: "Let's see", refusal: null },
        logprobs: null,
        finish_reason: "stop",
      },
    ],
    usage: USAGE,
  });
});

test("a stream gives the role, the deltas, the reason, the usage and [DONE], in that order", async () => {
  const { post } = await serve(scripted([think("Let's see"), say("a\n\ndata: b"), finish("length")]));
  const body = { ...ASK, stream: true, stream_options: { include_usage: true } };
  const response = await post("/v1/chat/completions", body);
  expect(response.headers.get("content-type")).toMatch(/^text\/event-stream/);
  expect(await response.clone().text()).toMatch(/\n\ndata: \[DONE\]\n\n$/);
  const chunks = await eventsOf(response);
  expect(chunks.map(({ choices: [choice], usage }) => [choice?.delta, choice?.finish_reason, usage])).toEqual([
    [{ role: "assistant", content: "" }, null, null],
    [{ reasoning_content: "Let's see" }, null, null],
    [{ content: "a\n\ndata: b" }, null, null],
    [{}, "length", null],
    [undefined, undefined, USAGE],
  ]);
  expect(new Set(chunks.map(({ id, object }) => `${id} ${object}`)).size).toBe(1);
});

test.each([false, true])("the client runs two tools and sends their results back (stream: %s)", async (stream) => {
  const calls = [call("a", "weather", { city: "Oslo" }), call("b", "weather", { city: "Lima" })];
  const { openai, asked } = await serve(scripted([...calls, finish("toolCalls")], [say("Both mild."), finish()]));
  const weather = { ...TOOLS[0].function, parse: JSON.parse, function: ({ city }) => `Mild in ${city}` };
  const runner = openai.chat.completions.runTools({ ...ASK, stream, tools: [{ type: "function", function: weather }] });
  expect(await runner.finalContent()).toBe("Both mild.");
  expect(runner.allChatCompletions()[0].choices[0]).toMatchObject({ finish_reason: "tool_calls" });
  expect(asked[0].options.tools).toMatchObject(TOOLS);
  expect(asked[1].prompt.slice(1)).toMatchObject([
    {
      role: "assistant",
      tool_calls: calls.map(({ id, name, arguments: input }) => ({ id, function: { name, arguments: input } })),
    },
    { role: "tool", tool_call_id: "a", content: "Mild in Oslo" },
    { role: "tool", tool_call_id: "b", content: "Mild in Lima" },
  ]);
});

test.each([
  [
    { max_tokens: 9, max_completion_tokens: 7, top_p: 0.5, top_k: -1 },
    { maxTokens: 7, topP: 0.5, topK: 0 },
  ],
  [
    { stop: "END", temperature: null, seed: 2 ** 62 },
    { stop: ["END"], seed: 0 },
  ],
  [{ response_format: { type: "json_object" } }, { schema: { type: "object" } }],
  [{ response_format: { type: "json_schema", json_schema: { name: "w", schema: WEATHER } } }, { schema: WEATHER }],
  [{ tools: TOOLS, tool_choice: "required" }, { toolChoice: "required" }],
  [
    { tools: TOOLS, tool_choice: TOOLS[0], parallel_tool_calls: false },
    { toolChoice: { name: "weather" }, parallelToolCalls: false },
  ],
  [{ tools: TOOLS, tool_choice: { type: "allowed_tools", allowed_tools: { mode: "auto", tools: [] } } }, { tools: [] }],
  [{ reasoning_effort: "none" }, { think: false }],
  [{ reasoning_effort: "xhigh" }, { reasoningEffort: "high" }],
  [{ chat_template_kwargs: { enable_thinking: false }, logit_bias: {}, store: true }, { think: false }],
])("%j reaches the model", async (fields, options) => {
  const { openai, asked } = await serve(scripted());
  await openai.chat.completions.create({ ...ASK, ...fields });
  expect(asked[0].options).toMatchObject(options);
});

test("the server's choice of thinking yields to the request's", async () => {
  const { openai, asked } = await serve(scripted(), { think: false });
  await openai.chat.completions.create(ASK);
  await openai.chat.completions.create({ ...ASK, chat_template_kwargs: { enable_thinking: true } });
  expect(asked.map(({ options }) => options.think)).toEqual([false, true]);
});

test("log probabilities cover the text alone, streamed or not", async () => {
  const thought = [token("<think>"), token("Hm"), think("Hm"), token("</think>")];
  const { openai } = await serve(scripted([...thought, token("Y", -1), say("Y"), token("es"), say("es"), finish()]));
  const ask = { ...ASK, logprobs: true, top_logprobs: 2 };
  const { content } = (await openai.chat.completions.create(ask)).choices[0].logprobs;
  expect(content.map(({ token }) => token)).toEqual(["Y", "es"]);
  const first = { token: "Y", logprob: -1, bytes: [89] };
  expect(content[0]).toMatchObject({ ...first, top_logprobs: [first, { token: "never", logprob: -9999 }] });
  const streamed = await openai.chat.completions.stream(ask).finalChatCompletion();
  expect(streamed.choices[0].logprobs.content).toEqual(content);
});

test("n choices have their own seeds, and share the prompt's count", async () => {
  const { openai, asked } = await serve(scripted([say("A"), finish()], [say("B"), finish()]));
  const ask = { ...ASK, n: 2, seed: 5, stream_options: { include_usage: true } };
  const { choices, usage } = await openai.chat.completions.stream(ask).finalChatCompletion();
  expect(choices.map(({ message }) => message.content)).toEqual(["A", "B"]);
  expect(usage).toMatchObject({ prompt_tokens: 20, completion_tokens: 10 });
  expect(asked.map(({ options }) => options.seed)).toEqual([5, 6]);
});

test.each([
  [{ messages: [] }, "messages", />=1/],
  [{ messages: [{ role: "robot", content: "" }] }, "messages[0].role", /"user"/],
  [{ messages: [{ role: "user" }] }, "messages[0].content", /a string or a list/],
  [
    { messages: [{ role: "user", content: [{ type: "image_url" }] }] },
    "messages[0].content[0].image_url",
    /expected object/,
  ],
  [{ max_tokens: -3 }, "max_tokens", />=-2/],
  [{ temperature: "hot" }, "temperature", /expected number/],
  [{ top_logprobs: 21 }, "top_logprobs", /<=20/],
  [{ logit_bias: 5 }, "logit_bias", /from token ids to numbers/],
])("%j is refused by name", async (fields, param, message) => {
  const { openai } = await serve(scripted());
  const error = await openai.chat.completions.create({ ...ASK, ...fields }).catch((error) => error);
  expect(error).toBeInstanceOf(OpenAI.BadRequestError);
  expect(error).toMatchObject({ type: "invalid_request_error", param, message: expect.stringMatching(message) });
});

test("a plain completion takes text, ids and batches", async () => {
  const { openai, asked } = await serve(scripted([token("a"), say("a"), token("bc"), say("bc"), finish("length")]));
  const { object, choices } = await openai.completions.create({ model: "m", prompt: [7, 8], logprobs: 1 });
  expect(object).toBe("text_completion");
  expect(choices).toMatchObject([{ index: 0, text: "abc", finish_reason: "length" }]);
  expect(choices[0].logprobs).toEqual({
    tokens: ["a", "bc"],
    token_logprobs: [-0.5, -0.5],
    top_logprobs: [
      { a: -0.5, never: -9999 },
      { bc: -0.5, never: -9999 },
    ],
    text_offset: [0, 1],
  });
  const texts = ["", ""];
  for await (const chunk of await openai.completions.create({
    model: "m",
    prompt: ["x", "y"],
    echo: true,
    stream: true,
  })) {
    texts[chunk.choices[0].index] += chunk.choices[0].text;
  }
  expect(texts).toEqual(["xabc", "yabc"]);
  expect(asked.map(({ prompt, options }) => [prompt, options.maxTokens])).toEqual([
    [[7, 8], 16],
    ["x", 16],
    ["y", 16],
  ]);
});

test("both providers' clients list the model, and find it under any name", async () => {
  const { openai, anthropic } = await serve(scripted());
  expect((await openai.models.list()).data).toMatchObject([{ id: "scripted", object: "model", owned_by: "tierwise" }]);
  expect((await anthropic.models.list()).data).toMatchObject([
    {
      type: "model",
      max_input_tokens: 65_536,
      max_tokens: 65_536,
      lifecycle: "active",
      capabilities: { thinking: { supported: true } },
    },
  ]);
  expect(await openai.models.retrieve("owner/name")).toMatchObject({ id: "owner/name" });
});
