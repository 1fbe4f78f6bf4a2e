import { request } from "node:http";
import { text } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { onTestFinished } from "vitest";
import { ModelRouter } from "../../src/server/models/router.js";
import { startServer } from "../../src/server/server.js";
import { RequestService } from "../../src/server/text-thread/service.js";

export const HI = [{ role: "user", content: "Hi" }];
export const WEATHER = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const USAGE = {
  promptTokens: 20,
  cachedTokens: 12,
  generatedTokens: 5,
  draftedTokens: 3,
  acceptedTokens: 2,
  promptSeconds: 0.2,
  decodeSeconds: 0.1,
};

/** The smallest body for each route that answers. */
export const BODIES = {
  "/v1/chat/completions": { model: "any", messages: HI },
  "/v1/completions": { model: "any", prompt: "Hi" },
  "/v1/responses": { model: "any", input: "Hi" },
  "/v1/messages": { model: "any", messages: HI, max_tokens: 16 },
};
export const PATHS = Object.keys(BODIES);

export const say = (text) => ({ type: "text", text });
export const think = (text) => ({ type: "thinking", text });
export const call = (id, name, input) => ({ type: "toolCall", id, name, arguments: JSON.stringify(input) });
export const finish = (finishReason = "stop", rest = {}) => ({ type: "finish", finishReason, usage: USAGE, ...rest });

export function token(text, logprob = -0.5) {
  const rated = (text, logprob) => ({ id: 1, text, bytes: [...Buffer.from(text)], logprob });
  return { type: "token", ...rated(text, logprob), top: [rated(text, logprob), rated("never", -Infinity)] };
}

export const STATUS = {
  running: 1,
  waiting: 2,
  tokens: { prompt: 100, cached: 60, generated: 30, drafted: 12, accepted: 9 },
  prefixes: { ramBytes: 10, diskBytes: 20, hits: 3, diskHits: 1, misses: 2 },
  plan: { trunkBytes: 2 ** 30, stateBytes: 2 ** 28, runtimeBytes: 2 ** 27, scratchBytes: 2 ** 27 },
  counters: { expertHits: 90, expertMisses: 10, diskBytes: 4096 },
  tiers: {
    memory: [
      { tier: "disk", name: "Disk", usedBytes: 2 ** 30, capacityBytes: 2 ** 32 },
      { tier: "ram", name: "RAM", usedBytes: 2 ** 31, capacityBytes: 2 ** 32 },
      { tier: "vram", name: 'A "card"', usedBytes: 2 ** 29, capacityBytes: 2 ** 30 },
    ],
    layers: [1, 2],
    lentBytes: 0,
    homes: Uint8Array.of(0, 1, 2, 2, 1, 0),
    heat: Float32Array.of(0.25, 0.25, 0.25, 1, 0.5, 0),
  },
};

/**
 * A model that gives these answers in turn, and then the last again. An answer is a list of parts, among which a
 * function is awaited with the request's options. `asked` collects the requests.
 */
export function scripted(...answers) {
  const asked = [];
  // A prompt's place among these is its one boundary, which is how `answer` finds what it was made from.
  const inputs = [];
  const service = new RequestService({
    prompt: (input, options) => ({
      tokens: Array(USAGE.promptTokens).fill(0),
      boundaries: [inputs.push([input, options]) - 1],
    }),
    grammar: () => undefined,
    steering: (request) => request,
    encode: (text) => [...Buffer.from(text)],
  });
  async function* answer({ prompt, steering }, options) {
    const [input, { schema }] = inputs[prompt.boundaries[0]];
    asked.push({ prompt: input.messages ?? input.raw, options: { ...options, schema }, steering });
    let thinkingTokens = 0;
    for (const step of answers[Math.min(asked.length, answers.length) - 1] ?? [say("Hello"), finish()]) {
      if (step.type === "thinking") thinkingTokens += step.text.split(" ").length;
      if (typeof step === "function") await step(options);
      else yield step.type === "finish" ? { ...step, thinkingTokens } : step;
    }
  }
  const jobOf = (body) => ({ ...body, modelName: "scripted", bounds: { model: { sight: { kind: "none" } } } });
  return {
    asked,
    facts: { name: "scripted", backend: "none", context: 65_536, parallel: 1 },
    prepare: async (body) => ({ request: structuredClone(service.prepare(jobOf(body))), answer }),
    prepareEmbeddings: async (body) => ({
      request: service.prepareEmbeddings({ ...jobOf(body), bounds: { model: { plan: { context: 65_536 } } } }),
      lengthFor: (dimensions = 4) => dimensions,
      embed: async (tokens, length) => new Float32Array(length).fill(1 / (2 + asked.push({ tokens }))),
    }),
    query: async (body) => service.query(jobOf(body)),
    status: async () => STATUS,
    close: async () => {},
  };
}

const DETAILS = {
  ...{ format: "gguf", architecture: "qwen3_moe", parameters: 30_532e6, encoding: "Q4_K", bytes: 1e9 },
  ...{ hidden: 4, layers: 2, modifiedAt: new Date(0), fingerprint: "f".repeat(64), thinks: true },
};

export const offerOf = (model) => ({
  facts: model.facts,
  otherNames: [],
  details: DETAILS,
  async load() {
    await model.onLoad?.();
    return model;
  },
});

/** The first of these scripted models is loaded. */
export const routerOf = (models, embedder) =>
  new ModelRouter(models.map(offerOf), models[0], embedder && { offer: offerOf(embedder), model: embedder });

/** A step that holds an answer until `open` is called, or its request is aborted. */
export function gate() {
  let open = () => {};
  const opened = new Promise((resolve) => (open = resolve));
  const wait = ({ signal }) =>
    new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason));
      opened.then(resolve);
    });
  return { wait, open };
}

/** A step of a scripted answer that reports progress through the prompt. */
export const read =
  (done, total) =>
  ({ onProgress }) =>
    onProgress({ phase: "prompt", done, total });

export function clientsOf(url, apiKey = "none") {
  return {
    openai: new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 }),
    anthropic: new Anthropic({ baseURL: url, apiKey, authToken: null, maxRetries: 0 }),
    post: (path, body, init = {}) =>
      fetch(url + path, { method: "POST", body: body.constructor === Object ? JSON.stringify(body) : body, ...init }),
  };
}

/** A server on loopback that ends with the test. Without `served` it is still loading. */
export async function serve(served, settings = {}) {
  const lines = [];
  const server = await startServer({
    ...{ host: "127.0.0.1", port: 0, allowedHosts: [], allowedOrigins: [] },
    ...{ queue: 4, maxBodyBytes: 2 ** 22, keepAliveMs: 60_000, log: (line) => lines.push(line) },
    memory: { requestBytes: 2 ** 24, replyBytes: 2 ** 25 },
    ...settings,
  });
  onTestFinished(() => {
    server.cut();
    return server.drain();
  });
  const attach = (model) => server.serve(model instanceof ModelRouter ? model : routerOf([model]));
  if (served) await attach(served);
  return { served, asked: served?.asked, ...server, serve: attach, ...clientsOf(server.url, settings.apiKey), lines };
}

/** The JSON events of a stream, each with the name that it was sent under. */
export async function eventsOf(response) {
  const blocks = (await response.text()).matchAll(/^(?:event: (.*)\n)?data: (\{.*)$/gm);
  return Array.from(blocks, ([, event, data]) => ({ event, ...JSON.parse(data) }));
}

/** For the headers that `fetch` keeps to itself. */
export function rawRequest(url, headers, method = "GET") {
  return new Promise((resolve, reject) => {
    const read = async (response) =>
      resolve({ status: response.statusCode, headers: response.headers, text: await text(response) });
    request(url, { headers, method }, read).on("error", reject).end();
  });
}
