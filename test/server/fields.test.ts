import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { RULES } from "../../src/server/dialects/field-table.js";
import { BODIES, finish, PATHS, say, scripted, serve, think, WEATHER } from "./support.js";

const CHAT = "/v1/chat/completions";
const skippedIn = (lines) => lines.flatMap((line) => /answered without (.*), which/.exec(line)?.[1] ?? []);

test.each(PATHS)("%s obeys other servers' fields", async (path) => {
  const { post, asked, lines } = await serve(scripted());
  for (const [fields, options, steering = {}] of [
    [{ repeat_penalty: 1.2 }, { repetitionPenalty: 1.2 }, { repetitionWindow: 64 }],
    [{ repeat_penalty: 1.2, repeat_last_n: -1 }, { repetitionPenalty: 1.2 }, { repetitionWindow: undefined }],
    [
      { seed: -1, top_k: -1 },
      { seed: undefined, topK: 0 },
    ],
    [{ n_predict: 7 }, { maxTokens: 7 }],
    [{ max_tokens: 5, n_predict: -1 }, { maxTokens: 5 }],
    [{ stop: ["a"], stop_sequences: [] }, { stop: ["a"] }],
    [{ logit_bias: { 5: -100 } }, {}, { biases: [[5, -100]] }],
    [{ logit_bias: [["Hi", false]] }, {}, { biases: [["Hi", -Number.MAX_VALUE]] }],
    [{ min_tokens: 3, ignore_eos: true, stop_token_ids: [9] }, {}, { minTokens: 3, ignoresEnd: true, stopTokens: [9] }],
    [{ guided_json: JSON.stringify(WEATHER) }, { schema: WEATHER }],
    [{ json_schema: WEATHER, response_format: { type: "json_object" } }, { schema: WEATHER }],
    [{ response_format: { type: "json_schema", schema: WEATHER } }, { schema: WEATHER }],
    [{ structured_outputs: { json_object: true } }, { schema: { type: "object" } }],
    [{ thinking: { type: "enabled", budget_tokens: 9 } }, { think: true }, { thinkingBudget: 9 }],
    [{ reasoning: { effort: "low", max_tokens: 9 } }, { reasoningEffort: "low" }, { thinkingBudget: 9 }],
    [{ reasoning: "off", chat_template_kwargs: {} }, { think: false }],
    [{ documents: [{ text: "a" }], cache_prompt: false }, {}, { startsAfresh: true }],
  ]) {
    const response = await post(path, { ...BODIES[path], ...fields });
    expect(response.status, await response.text()).toBe(200);
    const { options: got, steering: steered } = asked.at(-1);
    for (const [key, value] of Object.entries(options)) expect(got[key], key).toEqual(value);
    expect(steered).toMatchObject(steering);
  }
  expect(skippedIn(lines)).toEqual([]);
});

test.each(PATHS)("%s refuses a constraint that it cannot keep, by name", async (path) => {
  const { post, asked } = await serve(scripted());
  for (const [name, fields = { [name]: ["a"] }] of [
    ...["grammar", "guided_regex", "guided_choice", "bad_words", "lora", "cache_salt", "modalities"].map((one) => [
      one,
    ]),
    ["truncate_prompt_tokens", { truncate_prompt_tokens: 5 }],
    ["best_of", { best_of: 2 }],
    ["use_beam_search", { use_beam_search: true }],
    ["add_generation_prompt", { add_generation_prompt: false }],
    ["structured_outputs.regex", { structured_outputs: { regex: "a" } }],
    ["response_format.type", { response_format: { type: "structural_tag" } }],
    ["guided_json", { json_schema: WEATHER, guided_json: { type: "string" } }],
  ]) {
    const response = await post(path, { ...BODIES[path], ...fields });
    expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringContaining(name)]);
  }
  expect(asked).toEqual([]);
});

test.each(PATHS)("%s passes neutral values quietly", async (path) => {
  const { post, lines } = await serve(scripted());
  const neutral = [...RULES].flatMap(([name, rule]) =>
    rule.neutral && !name.includes(".") ? [[name, rule.neutral[0]]] : [],
  );
  const absent = [...RULES.keys()].map((name) => [name, null]);
  const empty = { grammar: "", logit_bias: [], bad_words: [], stop_token_ids: [], structured_outputs: {}, lora: [] };
  const unset = {
    repeat_penalty: 0,
    min_tokens: -1,
    truncate_prompt_tokens: 20,
    lora: [{ id: 1, scale: 0 }],
    reasoning_effort: "default",
  };
  for (const fields of [Object.fromEntries(neutral), Object.fromEntries(absent), empty, unset]) {
    const response = await post(path, { ...fields, logprobs: null, ...BODIES[path] });
    expect(response.status, await response.text()).toBe(200);
  }
  expect(skippedIn(lines)).toEqual([]);
});

test("what is skipped is named once, and a client cannot write into the log", async () => {
  const { post, lines } = await serve(scripted());
  const body = { ...BODIES[CHAT], mirostat: 2, mirostat_tau: 5, user: "me", novel: 1, "a\nb": 1, conversation: "c" };
  for (let round = 0; round < 2; round++) expect((await post(CHAT, body)).status).toBe(200);
  expect(skippedIn(lines).sort()).toEqual(["a field with an unprintable name", "conversation", "mirostat", "novel"]);
});

test.each([{ include_reasoning: false }, { reasoning: { exclude: true } }])("%j hides the thinking", async (fields) => {
  const { openai } = await serve(scripted([think("Hm"), say("Yes"), finish()]));
  const { choices } = await openai.chat.completions.create({ ...BODIES[CHAT], ...fields });
  expect(choices[0].message).toEqual({ role: "assistant", content: "Yes", refusal: null });
});

test("the manual names every field that is obeyed, refused or skipped", () => {
  const manual = readFileSync(new URL("../../docs/requests.md", import.meta.url), "utf8");
  const isMissing = ([name, { kind }]) => kind !== "quiet" && !manual.includes(`\`${name}\``);
  expect([...RULES].filter(isMissing).map(([name]) => name)).toEqual([]);
});

test("both SDKs get a request's id, which the log has too", async () => {
  const { openai, anthropic, post, lines } = await serve(scripted());
  const ids = [
    (await openai.chat.completions.create(BODIES[CHAT]))._request_id,
    (await anthropic.messages.create(BODIES["/v1/messages"]))._request_id,
  ];
  const error = await anthropic.messages.create({ model: "m", max_tokens: 1 }).catch((error) => error);
  expect(error.error.request_id).toBe(error.requestID);
  for (const id of [...ids, error.requestID]) {
    expect(id).toMatch(/^req_/);
    await expect.poll(() => lines.filter((line) => line.endsWith(id))).toHaveLength(1);
  }
  const own = await post(CHAT, { ...BODIES[CHAT], stream: true }, { headers: { "X-Request-Id": "mine-1" } });
  expect(own.headers.get("x-request-id")).toBe("mine-1");
});
