import OpenAI from "openai";
import { expect, test, vi } from "vitest";
import { TierwiseError } from "../../src/errors.js";
import { BODIES, eventsOf, finish, gate, PATHS, say, scripted, serve } from "./support.js";

const CHAT = "/v1/chat/completions";
const MODES = PATHS.flatMap((path) => [false, true].map((stream) => [path, stream]));

const until = (check) => vi.waitFor(check, { timeout: 30_000, interval: 5 });

async function healthOf(url) {
  const response = await fetch(`${url}/health`);
  return [response.status, (await response.json()).status];
}

test("beyond the queue comes 429, and a place that is freed can be taken", async () => {
  const { wait, open } = gate();
  const { openai, post, asked } = await serve(scripted([wait, say("Hi"), finish()]), { queue: 1 });
  const admitted = [post(CHAT, BODIES[CHAT]), post(CHAT, BODIES[CHAT])];
  await until(() => expect(asked).toHaveLength(2));
  await expect(openai.chat.completions.create(BODIES[CHAT])).rejects.toThrow(OpenAI.RateLimitError);
  const refused = await post("/v1/messages", { ...BODIES["/v1/messages"], stream: true });
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([429, "2"]);
  expect((await refused.json()).error.type).toBe("rate_limit_error");
  expect((await post("/v1/messages/count_tokens", BODIES[CHAT])).status).toBe(200);
  open();
  for (const response of await Promise.all(admitted)) expect(response.status).toBe(200);
  expect((await post(CHAT, BODIES[CHAT])).status).toBe(200);
});

test("the requests that wait are bounded together", async () => {
  const { wait, open } = gate();
  const { post, asked } = await serve(scripted([wait, finish()]), { memory: { requestBytes: 80_000, replyBytes: 0 } });
  const send = () => post("/v1/completions", { prompt: "x".repeat(900) });
  const admitted = [send(), send()];
  await until(() => expect(asked).toHaveLength(2));
  expect((await send()).status).toBe(429);
  open();
  await Promise.all(admitted);
  expect((await send()).status).toBe(200);
});

test.each(MODES)("a client that leaves %s stops the work and frees its place (stream: %s)", async (path, stream) => {
  const { post, asked, lines } = await serve(scripted([say("Hi"), gate().wait], [finish()]), { queue: 0 });
  const leaving = new AbortController();
  const read = post(path, { ...BODIES[path], stream }, { signal: leaving.signal }).then((response) => response.text());
  await until(() => expect(asked).toHaveLength(1));
  leaving.abort();
  await expect(read).rejects.toThrow();
  await until(() => expect(lines).toEqual([expect.stringContaining(": 499 in")]));
  expect(asked[0].options.signal.aborted).toBe(true);
  expect((await post(path, BODIES[path])).status).toBe(200);
});

test.each([
  [CHAT, true, /(: keep-alive\n\n){3}/],
  ["/v1/responses", true, /(event: response.in_progress\n.*\n\n){3}/],
  ["/v1/messages", true, /(event: ping\n.*\n\n){3}/],
  [CHAT, false, /^\n\n/],
])("a long prompt on %s is kept alive (stream: %s)", async (path, stream, signs) => {
  const { wait, open } = gate();
  const { post } = await serve(scripted([wait, say("Late"), finish()]), { keepAliveMs: 2 });
  const response = await post(path, { ...BODIES[path], stream });
  let text = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    text += chunk;
    if (signs.test(text)) open();
  }
  expect(stream ? text : JSON.parse(text).choices[0].message.content).toContain("Late");
});

const failWith = (error) => () => Promise.reject(error);

test.each(MODES)("the model's refusal on %s is a 400 (stream: %s)", async (path, stream) => {
  const { post } = await serve(scripted([failWith(new TierwiseError("The pattern ( cannot be enforced."))]));
  const response = await post(path, { ...BODIES[path], stream });
  expect([response.status, (await response.json()).error.message]).toEqual([400, "The pattern ( cannot be enforced."]);
});

test("a fault within a stream ends it with the dialect's error, and only the log has the cause", async () => {
  const { openai, anthropic, post, lines } = await serve(scripted([say("Hi"), failWith(new Error("secret cause"))]));
  await expect(openai.chat.completions.stream(BODIES[CHAT]).done()).rejects.toThrow(/failed to answer/);
  await expect(anthropic.messages.stream(BODIES["/v1/messages"]).done()).rejects.toThrow(/api_error/);
  const events = await eventsOf(await post("/v1/responses", { input: "Hi", stream: true }));
  expect(events.at(-1)).toMatchObject({ type: "response.failed", response: { error: { code: "server_error" } } });
  expect(JSON.stringify(events)).not.toContain("secret cause");
  expect(lines.filter((line) => line.includes("secret cause"))).toHaveLength(3);
});

test("health follows loading, a busy engine and a dead one", async () => {
  const { url, post, serve: attach } = await serve(undefined);
  expect(await healthOf(url)).toEqual([503, "loading"]);
  expect((await post(CHAT, BODIES[CHAT])).status).toBe(503);
  const served = scripted();
  await attach(served);
  served.status = () => new Promise(() => {});
  expect(await healthOf(url)).toEqual([200, "ok"]);
  expect(await (await fetch(`${url}/metrics`)).text()).toContain("tierwise_generated_tokens_total 30");
  served.trouble = "failed";
  expect(await healthOf(url)).toEqual([503, "failed"]);
  expect((await post(CHAT, BODIES[CHAT])).status).toBe(503);
});

test("draining lets an answer end, and takes no new one", async () => {
  const { wait, open } = gate();
  const { post, drain } = await serve(scripted([say("Early"), wait, say("Late"), finish()]));
  const response = await post(CHAT, { ...BODIES[CHAT], stream: true });
  const drained = drain();
  await expect(post(CHAT, BODIES[CHAT])).rejects.toThrow();
  open();
  expect(await response.text()).toMatch(/Early.*Late.*\[DONE\]/s);
  await drained;
});

test("metrics are in Prometheus's text format", async () => {
  const { url, post } = await serve(scripted());
  await post(CHAT, BODIES[CHAT]);
  await post(CHAT, {});
  const lines = (await (await fetch(`${url}/metrics`)).text()).trimEnd().split("\n");
  const sample = /^[a-z_]+(\{(\w+="[^"\\]*",?)+\})? [\d.]+$/;
  expect(lines.filter((line) => !/^# (HELP|TYPE) \w+ \S/.test(line) && !sample.test(line))).toEqual([]);
  expect(lines).toEqual(
    expect.arrayContaining([
      `tierwise_requests_total{path="${CHAT}",status="200"} 1`,
      `tierwise_requests_total{path="${CHAT}",status="400"} 1`,
      'tierwise_first_token_seconds_bucket{le="0.1"} 0',
      'tierwise_first_token_seconds_bucket{le="0.25"} 1',
      'tierwise_prefix_lookups_total{found="ram"} 2',
    ]),
  );
});
