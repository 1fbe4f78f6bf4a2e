import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { HYBRID, user } from "../library/support.js";
import { folderWith } from "../support/folders.js";
import { serveProcess } from "./process.js";
import { BODIES, clientsOf, finish, gate, rawRequest, say, scripted, serve } from "./support.js";

const CHAT = "/v1/chat/completions";
const shipped = (name) => readFileSync(new URL(`../../deploy/nginx/${name}`, import.meta.url), "utf8");
const until = (check) => vi.waitFor(check, { timeout: 30_000 });

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

/** Runs nginx on the shipped files, with nothing changed but the ports. */
async function proxyTo(replicas) {
  const ports = { 8080: await freePort(), 8081: replicas[0].port, 8082: replicas[1].port };
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const folder = folderWith({
    "conf.d/tierwise.conf": shipped("tierwise.conf").replace(/:(808\d)/g, (_, port) => `:${ports[port]}`),
    "conf.d/tierwise.js": shipped("tierwise.js"),
    "nginx.conf": `load_module /usr/lib/nginx/modules/ngx_http_js_module.so;
      daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}
      http { access_log off; ${temporary.join(" ")} include conf.d/*.conf; }`,
  });
  const nginx = spawn("nginx", ["-e", "stderr", "-p", folder, "-c", join(folder, "nginx.conf")], { stdio: "inherit" });
  onTestFinished(() => nginx.kill());
  const url = `http://127.0.0.1:${ports[8080]}`;
  await until(async () => expect((await fetch(`${url}/health`)).status).toBe(200));
  return { url, ...clientsOf(url) };
}

const ANSWER = { role: "assistant", content: "Yes" };
const marked = (text) => user([{ type: "text", text, cache_control: { type: "ephemeral" } }]);
const system = (content) => ({ role: "system", content });
const LONG = "word ".repeat(20_000);

/** Two turns of the conversation about `topic`, as each kind of client would send them. */
const CONVERSATIONS = {
  [CHAT]: (topic) => [
    { messages: [system("It is 9:00"), user(topic)] },
    { messages: [system("It is 9:01"), user(topic), ANSWER, user(LONG)] },
  ],
  "/v1/messages?beta=true": (topic) => [
    { max_tokens: 1, system: "x-anthropic-billing-header: 1", messages: [marked(topic)] },
    { max_tokens: 1, system: "x-anthropic-billing-header: 2", messages: [user(topic), ANSWER, marked("More")] },
  ],
  "/v1/responses": (topic) => [
    { input: topic },
    { input: [user(topic), { type: "function_call", call_id: "c", name: "f", arguments: "{}" }, user("More")] },
  ],
  "/v1/completions": (topic) => [{ prompt: `${topic} ${LONG}` }, { prompt: `${topic} ${LONG} and more` }],
};

async function scriptedPair() {
  const replicas = await Promise.all(["one", "two"].map((name) => serve(scripted([say(`<${name}>`), finish()]))));
  const { post, url } = await proxyTo(replicas);
  const replicaOf = async (...request) => /<(one|two)>/.exec(await (await post(...request)).text())[1];
  return { replicas, replicaOf, url };
}

test.each(Object.entries(CONVERSATIONS))("conversations on %s spread, and each stays put", async (path, turnsAbout) => {
  const { replicaOf } = await scriptedPair();
  const used = new Set();
  for (let topic = 0; topic < 32; topic++) {
    const [first, second] = turnsAbout(`Topic 語 ${topic}`);
    const replica = await replicaOf(path, first);
    expect(await replicaOf(path, second)).toBe(replica);
    used.add(replica);
  }
  expect(used.size).toBe(2);
});

test("a client may name its conversation", async () => {
  const { replicaOf } = await scriptedPair();
  const [byHeader, byKey] = [new Set(), new Set()];
  for (let topic = 0; topic < 16; topic++) {
    const messages = [user(`Topic ${topic}`)];
    byHeader.add(await replicaOf(CHAT, { messages }, { headers: { "X-Conversation-Id": "mine" } }));
    byKey.add(await replicaOf(CHAT, { messages, prompt_cache_key: "mine" }));
  }
  expect([byHeader.size, byKey.size]).toEqual([1, 1]);
});

test("a failed replica's conversations move, and then a stopped one's", async () => {
  for (const stop of [(replica) => (replica.served.trouble = "failed"), (replica) => replica.drain()]) {
    const { replicas, replicaOf } = await scriptedPair();
    const before = await replicaOf(CHAT, BODIES[CHAT]);
    await stop(replicas[before === "one" ? 0 : 1]);
    expect(await replicaOf(CHAT, BODIES[CHAT])).not.toBe(before);
  }
});

test("events pass at once, a disconnect gets through, and the replicas' guards still hold", async () => {
  const served = scripted([say("Early"), gate().wait]);
  const { url, post, openai } = await proxyTo([await serve(served), await serve(served)]);
  for await (const chunk of await openai.chat.completions.create({ ...BODIES[CHAT], stream: true })) {
    if (chunk.choices[0].delta.content === "Early") break;
  }
  await until(() => expect(served.asked[0].options.signal.aborted).toBe(true));
  expect((await (await post(CHAT, "{")).json()).error.message).toMatch(/not valid JSON/);
  expect((await openai.models.list()).data).toHaveLength(1);
  expect((await rawRequest(`${url}/v1/models`, { host: "other.example" })).status).toBe(403);
  expect((await rawRequest(`${url}/status`, { origin: url })).status).toBe(200);
});

test("on two real servers, every later turn finds its prefix", async () => {
  const flags = ["--context", 512, "--threads", 1, "--heat", "off", "--prefix-disk", 0, "--parallel", 1];
  const replicas = await Promise.all([0, 1].map(() => serveProcess(HYBRID, flags)));
  onTestFinished(() => Promise.all(replicas.map((replica) => replica.stop("SIGKILL"))));
  const { openai } = await proxyTo(replicas);
  const usageOf = async (messages) =>
    (await openai.chat.completions.create({ model: "any", max_tokens: 2, messages })).usage;
  for (let topic = 0; topic < 24; topic++) {
    const opening = user(`${topic} is the topic. `.repeat(10));
    const first = await usageOf([opening]);
    const second = await usageOf([opening, ANSWER, user("More")]);
    expect(second.prompt_tokens_details.cached_tokens).toBeGreaterThan(first.prompt_tokens - 16);
  }
  for (const replica of replicas) expect(replica.log()).toContain(`${CHAT}: 200`);
});
