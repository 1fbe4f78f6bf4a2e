import { connect } from "node:net";
import { setTimeout } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { HYBRID, user } from "../library/support.js";
import { serveProcess } from "./process.js";
import { HI, PATHS, WEATHER } from "./support.js";

const CLIENTS = 6;
const ODD_VALUES = [null, -1, 1e308, 0.5, "", "\ud800", true, [], [null], [[]], {}, { type: "x" }, { type: {} }];

const random = seededRandom(8);
const below = (count) => Math.floor(random() * count);
const pick = (items) => items[below(items.length)];
const words = (count) =>
  Array.from({ length: count }, () => pick(["tier", "語", "🌿", "<|im_end|>", "a", "\n"])).join(" ");

/** A good request, for one of a few conversations that take turns. */
function goodRequest() {
  const path = pick(PATHS);
  const messages = [user(`Topic ${below(8)}. ${"Some more of it. ".repeat(4)}`)];
  for (let turn = below(3); turn > 0; turn--)
    messages.push({ role: "assistant", content: "Yes" }, user(words(below(8))));
  const [limit, hasTools, hasSchema] = [1 + below(12), below(4) === 0, below(5) === 0];
  const schema = { ...WEATHER, properties: { ...WEATHER.properties, [`field${below(1000)}`]: { type: "integer" } } };
  const format = { type: "json_schema", name: "w", schema };
  const tool = { name: "weather", parameters: schema };
  const [tools, own] = {
    "/v1/chat/completions": [
      [{ type: "function", function: tool }],
      { messages, top_logprobs: below(3), ...(hasSchema && { response_format: { ...format, json_schema: format } }) },
    ],
    "/v1/completions": [[], { prompt: pick([words(20), [1, 2, 3]]), n: 1 + below(2), stop: ["e"] }],
    "/v1/responses": [[{ type: "function", ...tool }], { input: messages, ...(hasSchema && { text: { format } }) }],
    "/v1/messages": [
      [{ ...tool, input_schema: schema }],
      { messages, ...(hasSchema && { output_config: { format } }) },
    ],
  }[path];
  const limits = { max_tokens: limit, max_output_tokens: limit };
  return {
    path,
    body: { model: "any", stream: below(2) === 0, seed: below(99), ...limits, ...own, ...(hasTools && { tools }) },
  };
}

/** Puts an odd value in one place, at any depth. */
function spoil(value) {
  const keys = typeof value === "object" && value ? Object.keys(value) : [];
  if (keys.length === 0 || below(6) === 0) return pick(ODD_VALUES);
  const key = pick(keys.filter((key) => !key.startsWith("max_")));
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: spoil(value[key]) });
}

/** Each kind of request, with the statuses that it may get. A client that leaves gets none. */
function kindsFor({ url, port, post }) {
  const finished = async (pending) => {
    const response = await pending;
    const text = await response.text();
    if (response.ok) expect(text).not.toMatch(/"error":\{/);
    else expect(JSON.parse(text).error.message).toBeTypeOf("string");
    return response.status;
  };
  const left = (pending) =>
    pending
      .then((response) => response.text())
      .then(
        () => undefined,
        () => {},
      );
  const good = ({ path, body }) => finished(post(path, body));
  return [
    ...Array(5).fill(["good", [200], good]),
    ...Array(2).fill(["spoilt", [200, 400], ({ path, body }) => finished(post(path, JSON.stringify(spoil(body))))]),
    ["cut", [400], ({ path, body }) => finished(post(path, JSON.stringify(body).slice(0, below(60))))],
    ["deep", [400], ({ path }) => finished(post(path, "[".repeat(20_000)))],
    ["long", [400], () => finished(post(PATHS[0], { messages: [user(words(2000))] }))],
    ["count", [200], () => finished(post("/v1/messages/count_tokens", { messages: HI }))],
    [
      "read",
      [200, 404],
      () => finished(fetch(url + pick(["/", "/health", "/metrics", "/status", "/v1/models", "/x"]))),
    ],
    ...Array(2).fill([
      "leaving",
      [undefined],
      ({ path, body }) => {
        const endless = { ...body, max_tokens: 900, max_output_tokens: 900 };
        return left(post(path, endless, { signal: AbortSignal.timeout(below(40)) }));
      },
    ]),
    [
      "half sent",
      [undefined],
      async ({ path }) => {
        const socket = connect(port, "127.0.0.1").on("error", () => {});
        socket.write(`POST ${path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${pick([99, 2 ** 30])}\r\n\r\n{"a":`);
        await setTimeout(5);
        socket.destroy();
      },
    ],
  ];
}

async function metricsOf(url) {
  const text = await (await fetch(`${url}/metrics`)).text();
  return { text, read: (name) => Number(new RegExp(`^${name} (.*)`, "m").exec(text)[1]) };
}

test("2,000 mixed requests bring no crash, no 500 and no growth", async () => {
  const server = await serveProcess(HYBRID, ["--context", 1024, "--threads", 1]);
  onTestFinished(() => server.stop("SIGKILL"));
  const kinds = kindsFor(server);
  const rssAfter = async (count) => {
    const plan = Array.from({ length: count }, () => [pick(kinds), goodRequest()]);
    const client = async () => {
      while (plan.length > 0) {
        const [[name, statuses, send], request] = plan.pop();
        expect(statuses, `${name} ${JSON.stringify(request)}\n${server.log().slice(-2000)}`).toContain(
          await send(request),
        );
      }
    };
    await Promise.all(Array.from({ length: CLIENTS }, client));
    await expect
      .poll(async () => (await metricsOf(server.url)).read("tierwise_answers_running"), { timeout: 30_000 })
      .toBe(0);
    return (await metricsOf(server.url)).read("process_resident_memory_bytes");
  };
  const [early, late] = [await rssAfter(500), await rssAfter(1500)];
  console.log(`RSS: ${(early / 2 ** 20).toFixed(1)} MiB after 500, ${(late / 2 ** 20).toFixed(1)} MiB after 2,000`);
  const { text } = await metricsOf(server.url);
  expect(text).toMatch(/status="499"/);
  expect(text).not.toMatch(/status="5\d\d"/);
  expect(late / early).toBeLessThan(1.05);
  expect(await server.stop()).toBe(0);
});
