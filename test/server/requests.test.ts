// Requests that real clients send, to a server with a tiny model.
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { THINKING_TEMPLATE } from "../chat/thinking-template.js";
import { fixture, readFloats } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { serveProcess } from "./process.js";
import { eventsOf } from "./support.js";

const ROUTES = {
  chat: "/v1/chat/completions",
  completions: "/v1/completions",
  responses: "/v1/responses",
  messages: "/v1/messages",
};
const [VOCABULARY, CONTEXT, END] = [384, 1024, 379];
const modelFile = (name) => fixture("models", "qwen3_5_moe", name);
const REFERENCE = JSON.parse(readFileSync(modelFile("expected.json"), "utf8"));

let server: Awaited<ReturnType<typeof serveProcess>>;
beforeAll(async () => {
  const names = ["config.json", "generation_config.json", "model.safetensors", "tokenizer_config.json"];
  const folder = folderWith({
    ...Object.fromEntries(names.map((name) => [name, readFileSync(modelFile(name))])),
    "chat_template.jinja": THINKING_TEMPLATE,
    "tokenizer.json": readFileSync(modelFile("tokenizer.json"), "utf8")
      .replace("vision_start", "fim_prefix")
      .replace("vision_end", "fim_suffix")
      .replace("image_pad", "fim_middle"),
  });
  const flags = ["--precision", "exact", "--threads", 1, "--context", CONTEXT, "--chunk", 32, "--heat", "off"];
  server = await serveProcess(folder, flags);
});
afterAll(() => server?.stop());

async function ask(path, body, status = 200) {
  const response = await server.post(path, body);
  const reply = await response.json();
  expect(response.status, JSON.stringify(reply)).toBe(status);
  return reply;
}

const bodyOf = (name) => JSON.parse(readFileSync(fixture("requests", `${name}.json`), "utf8"));
const send = (name, more = {}, status = 200) => ask(ROUTES[name.split(".")[1]], { ...bodyOf(name), ...more }, status);
const complete = (body, status = 200) =>
  ask(ROUTES.completions, { prompt: "one two", temperature: 0, ...body }, status);
const textOf = async (body) => (await complete(body)).choices[0].text;
const tokenize = async (content) => (await ask("/tokenize", { content })).tokens;
const detokenize = async (tokens) => (await ask("/detokenize", { tokens })).content;

test.each([
  "max-tokens-minus-one.chat",
  "no-user-turn.chat",
  "system-only.chat",
  "chat-custom-tool.chat",
  "compaction-item.responses",
  "responses-shell-history.responses",
  "responses-instructions-only.responses",
  "image-in-tool-result-responses.responses",
  "image-in-tool-result-messages.messages",
  "messages-web-fetch-history.messages",
  "messages-bash-tool-forced.messages",
])("%s is answered", async (name) => {
  const { usage } = await send(name, { enable_thinking: false });
  expect(usage.completion_tokens ?? usage.output_tokens).toBeGreaterThan(0);
});

test.each(["guided-json.chat", "structured-outputs.chat", "schema-unwrapped.chat"])("%s is enforced", async (name) => {
  const { choices } = await send(name, { max_tokens: 60 });
  expect(JSON.parse(choices[0].message.content)).toEqual({ ok: expect.any(Boolean) });
});

test.each(["reasoning-object.chat", "thinking-object.chat", "top-level-enable-thinking.chat"])(
  "%s does not think",
  async (name) => {
    const { message } = (await send(name)).choices[0];
    expect([message.reasoning_content, message.content.length > 0]).toEqual([undefined, true]);
  },
);

test("a grammar is refused by name", async () => {
  expect((await send("grammar.chat", {}, 400)).error.param).toBe("grammar");
});

test("repeat_penalty is obeyed", async () => {
  const text = async (more) => (await send("repeat-penalty.completions", { max_tokens: 50, ...more })).choices[0].text;
  expect(await text()).toBe(await text({ repeat_penalty: null, repetition_penalty: 5 }));
  expect(await text()).not.toBe(await text({ repeat_last_n: 0 }));
});

test("Messages thinks only when asked, within its budget, and may omit that", async () => {
  expect((await send("messages-no-thinking-field.messages")).content.map(({ type }) => type)).toEqual(["text"]);
  expect((await send("messages-thinking-omitted-display.messages")).content).toMatchObject([
    { type: "thinking", thinking: "" },
  ]);
  const thinking = { type: "enabled", budget_tokens: 4 };
  const { content } = await send("messages-no-thinking-field.messages", { thinking, max_tokens: 24, ignore_eos: true });
  expect(content.map(({ type }) => type)).toEqual(["thinking", "text"]);
});

test("a full context has its own stop reason", async () => {
  const messages = [{ role: "user", content: "~".repeat(CONTEXT - 40) }];
  const { stop_reason } = await ask(ROUTES.messages, { messages, max_tokens: 99, ignore_eos: true });
  expect(stop_reason).toBe("model_context_window_exceeded");
});

test("a continued message gets what the same text gets as a raw prompt", async () => {
  const raw = (question, start) =>
    textOf({
      prompt: `<|im_start|>user:${question}<|im_end|><|im_start|>assistant:<think></think>${start}`,
      max_tokens: 6,
    });
  expect((await send("continue-final.chat")).choices[0].message.content).toBe(await raw("Count to five.", "One, two,"));
  expect((await send("messages-prefill.messages", { temperature: 0 })).content[0].text).toBe(await raw("hi", "{"));
});

test("truncation drops the oldest items, and counting agrees", async () => {
  const name = "responses-truncation-auto.responses";
  const { inputTokens } = server.openai.responses;
  const kept = await inputTokens.count({ input: bodyOf(name).input.slice(1) });
  expect(await send(name)).toMatchObject({ truncation: "auto", usage: { input_tokens: kept.input_tokens } });
  expect((await send(name, { truncation: "disabled" }, 400)).error.code).toBe("context_length_exceeded");
  expect((await inputTokens.count({ input: bodyOf(name).input })).input_tokens).toBeGreaterThan(CONTEXT);
  await send(name, { input: bodyOf(name).input.slice(0, 1) }, 400);
});

test("logit_bias forces and bans, and ids are checked", async () => {
  const [forced] = await tokenize("z");
  expect(await textOf({ logit_bias: { [forced]: 100 }, max_tokens: 3 })).toBe("zzz");
  expect(await textOf({ allowed_token_ids: [forced], max_tokens: 2 })).toBe("zz");
  const first = async (more) =>
    (await complete({ prompt: REFERENCE.tokens, max_tokens: 1, logprobs: 2, ...more })).choices[0].logprobs;
  const [, second] = Object.values((await first()).top_logprobs[0]).sort((a, b) => b - a);
  expect((await first({ logit_bias: [[REFERENCE.greedy[0], false]] })).token_logprobs).toEqual([second]);
  for (const id of [-1, VOCABULARY])
    expect((await complete({ logit_bias: { [id]: 1 } }, 400)).error.message).toMatch(/logit_bias/);
});

test("the limits on an answer's end are obeyed", async () => {
  const [z] = await tokenize("z");
  const length = async (more) =>
    (await complete({ logit_bias: { [END]: 100 }, max_tokens: 9, ...more })).usage.completion_tokens;
  expect([await length(), await length({ min_tokens: 4 }), await length({ ignore_eos: true })]).toEqual([1, 5, 9]);
  const stopped = await complete({ logit_bias: { [z]: 100 }, stop_token_ids: [z] });
  expect(stopped.choices[0]).toMatchObject({ text: "", finish_reason: "stop" });
  expect(await textOf({ logit_bias: { [z]: 100 }, stop: "zz", include_stop_str_in_output: true })).toBe("zz");
  expect((await complete({ ignore_eos: true, json_schema: {} }, 400)).error.message).toMatch(/ignore_eos/);
});

test("echo rates a prompt as transformers does, whatever is cached", async () => {
  const logits = readFloats(modelFile("logits.f32"));
  const expected = REFERENCE.tokens.slice(1).map((token, index) => {
    const row = logits.subarray(index * VOCABULARY, (index + 1) * VOCABULARY);
    return expect.closeTo(row[token] - Math.log(row.reduce((sum, logit) => sum + Math.exp(logit), 0)), 3);
  });
  await complete({ prompt: REFERENCE.tokens });
  for (const max_tokens of [0, 1]) {
    // The end token is rated too, since scorers drop the last rating.
    const body = { prompt: [REFERENCE.tokens, [5]], echo: true, logprobs: 1, max_tokens, logit_bias: { [END]: 100 } };
    const [{ logprobs, text }, single] = (await complete(body)).choices;
    expect(logprobs.token_logprobs).toEqual([null, ...expected, ...Array(max_tokens).fill(expect.any(Number))]);
    expect([logprobs.top_logprobs[0], text]).toEqual([null, await detokenize(REFERENCE.tokens)]);
    expect(single.logprobs.tokens).toHaveLength(1 + max_tokens);
  }
});

test("an echoed text has its tokens' offsets, streamed or not", async () => {
  const [{ text, logprobs }] = (await send("echo-logprobs.completions", { temperature: 0 })).choices;
  const tokens = logprobs.tokens.slice(0, -1);
  expect(tokens.join("")).toBe("one two");
  expect(tokens.map((token, index) => text.substr(logprobs.text_offset[index], token.length))).toEqual(tokens);
  const chunks = await eventsOf(
    await server.post(ROUTES.completions, { ...bodyOf("echo-logprobs.completions"), temperature: 0, stream: true }),
  );
  expect(chunks.flatMap(({ choices }) => choices[0].logprobs.token_logprobs)).toEqual(logprobs.token_logprobs);
});

test("suffix and /infill fill in the middle", async () => {
  const expected = await textOf({ prompt: "<|fim_prefix|>def f(<|fim_suffix|>):<|fim_middle|>", max_tokens: 4 });
  expect((await send("suffix.completions", { temperature: 0 })).choices[0].text).toBe(expected);
  const body = { input_prefix: "def f(", input_suffix: "):", n_predict: 4, temperature: 0 };
  expect(await ask("/infill", body)).toMatchObject({
    content: expected,
    stop: true,
    stop_type: "limit",
    tokens_predicted: 4,
  });
  const response_fields = ["content", "timings/predicted_n"];
  expect(await ask("/infill", { ...body, response_fields })).toEqual({ content: expected, "timings/predicted_n": 4 });
  const events = await eventsOf(await server.post("/infill", { ...body, stream: true }));
  expect([events.map(({ content }) => content).join(""), events.at(-1).stop]).toEqual([expected, true]);
});

test("/tokenize and /detokenize serve llama-server's and vLLM's clients", async () => {
  const text = "<|im_end|>Grüße";
  const tokens = await tokenize(text);
  expect([tokens[0], await ask("/detokenize", { tokens })]).toEqual([END, { content: text, prompt: text }]);
  expect(await ask("/tokenize", { prompt: text })).toEqual({ tokens, count: tokens.length, max_model_len: CONTEXT });
  expect((await ask("/tokenize", { content: text, parse_special: false })).tokens).not.toContain(END);
  const { tokens: pieces } = await ask("/tokenize", { content: "z語", with_pieces: true });
  expect(pieces.flatMap(({ piece }) => piece)).toEqual(["z", ...Buffer.from("語")]);
  const chat = await ask("/tokenize", { messages: [{ role: "user", content: "Hi" }] });
  expect(await detokenize(chat.tokens)).toBe("<|im_start|>user:Hi<|im_end|><|im_start|>assistant:<think>");
  expect((await tokenize("~".repeat(2 * CONTEXT))).length).toBe(2 * CONTEXT);
  await ask("/detokenize", { tokens: [VOCABULARY] }, 400);
});
