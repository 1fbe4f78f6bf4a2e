// Several models in one real server. MODELS=PATH,PATH,PATH tries others than the tiny fixtures, and REQUESTS=N more.
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { expectRefusal, json, tierwise } from "../cli/support.js";
import { HYBRID, PLAIN, user } from "../library/support.js";
import { fixture } from "../support/files.js";
import { serveProcess } from "./process.js";

const TINY = [HYBRID, PLAIN, fixture("models", "llama", "model.gguf")];
const MODELS = process.env.MODELS?.split(",") ?? TINY;
const TURNS = Number(process.env.REQUESTS ?? 48) / 4;
const NAMES = ["a", "b", "c"];
const ALIASES = NAMES.flatMap((name) => ["--alias", name]);
const FLAGS = ["--context", 512, "--threads", 1, "--gpu", "off"];
const PROMPTS = ["Hello there", "Name a river."];

async function serving([first, ...others], flags) {
  const server = await serveProcess(first, [...others, ...FLAGS, ...flags]);
  onTestFinished(() => server.stop("SIGKILL"));
  const ask = (model, content, rest = {}) =>
    server.openai.chat.completions.create({ model, messages: [user(content)], max_tokens: 8, ...rest });
  const peakMib = () => /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.child.pid}/status`, "utf8"))[1] / 1024;
  return { ...server, ask, peakMib };
}

test("requests from four clients get each model's own answers, within the smallest budget", async () => {
  const { stderr } = await tierwise(["serve", ...MODELS, ...ALIASES, ...FLAGS, "--port", 0, "--ram", "1M"]);
  const budgetMib = Number(/--ram (\d+)M/.exec(stderr)?.[1]);
  const alone = new Map();
  for (const [index, model] of MODELS.entries()) {
    for (const prompt of PROMPTS) {
      const flags = [...FLAGS, "--trunk", "keep", "--temperature", 0, "--max-tokens", 8];
      const { text, thinking } = await json(["run", model, prompt, ...flags]);
      alone.set(NAMES[index] + prompt, thinking + text);
    }
  }
  expect(new Set(alone.values()).size).toBe(alone.size);

  const server = await serving(MODELS, [...ALIASES, "--ram", `${budgetMib}M`, "--temperature", 0]);
  const peaks = [];
  const client = async (_, first) => {
    for (let turn = 0; turn < TURNS; turn++) {
      const [name, prompt] = [NAMES[(first + turn) % 3], PROMPTS[turn % 2]];
      const { message } = (await server.ask(name, prompt)).choices[0];
      expect((message.reasoning_content ?? "") + message.content).toBe(alone.get(name + prompt));
      if (first === 0 && turn % 10 === 9) peaks.push(server.peakMib().toFixed(0));
    }
  };
  await Promise.all(Array.from({ length: 4 }, client));
  const loads = server.log().match(/^Loaded /gm).length;
  console.log(
    `${loads} loads; the peak went through ${peaks.join(", ")} to ${server.peakMib().toFixed(0)} MiB of ${budgetMib}`,
  );
  expect(loads).toBeGreaterThanOrEqual(TURNS - 1);
  expect(server.peakMib()).toBeLessThan(budgetMib);
  expect(await server.stop()).toBe(0);
}, 1_800_000);

test("a model's prefixes and heat survive a swap", async () => {
  const server = await serving([HYBRID, PLAIN], []);
  expect(server.models).toEqual(["model", "qwen3_moe"]);
  const long = "A long start. ".repeat(20);
  const heat = async () => Buffer.from((await (await fetch(`${server.url}/status`)).json()).heat, "base64");
  await server.ask("model", long);
  const before = await heat();
  await server.ask("qwen3_moe", long);
  await server.anthropic.messages.countTokens({ model: HYBRID, messages: [user("Hi")] });
  expect(new Set(before).size).toBeGreaterThan(2);
  expect(await heat()).toEqual(before);
  const { usage } = await server.ask("model", long);
  expect(usage.prompt_tokens_details.cached_tokens).toBeGreaterThan(usage.prompt_tokens * 0.8);
});

test("an embedding model stays loaded through swaps, inside the smallest budget", async () => {
  const flags = [...ALIASES.slice(0, 4), "--embedding-model", process.env.EMBEDDER ?? TINY[1]];
  const { stderr } = await tierwise(["serve", ...MODELS.slice(0, 2), ...flags, ...FLAGS, "--port", 0, "--ram", "1M"]);
  expect(stderr).toContain("beside the embedding model's");
  const budgetMib = Number(/--ram (\d+)M/.exec(stderr)?.[1]);
  const server = await serving(MODELS.slice(0, 2), [...flags, "--ram", `${budgetMib}M`]);
  const embed = async (input) => (await server.openai.embeddings.create({ model: server.models[2], input })).data;
  const texts = ["A long text. ".repeat(100), "Hi"];
  const [before] = await Promise.all([embed(texts), server.ask("a", "Hi"), server.ask("b", "Hi")]);
  expect((await embed(texts.toReversed()))[0].embedding).toEqual(before[1].embedding);
  await expect(embed("word ".repeat(3000))).rejects.toThrow(/context holds 2048.*--embedding-context/);
  expect(server.log().match(/^Loaded \S+/gm)).toEqual(["Loaded b"]);
  console.log(`The peak was ${server.peakMib().toFixed(0)} MiB of ${budgetMib}`);
  expect(server.peakMib()).toBeLessThan(budgetMib);
  expect(await server.stop()).toBe(0);
}, 900_000);

test("an embedding model can be served alone", async () => {
  const server = await serving([`--embedding-model=${PLAIN}`], []);
  expect((await server.openai.embeddings.create({ model: "any", input: "Hi" })).data).toHaveLength(1);
  await expect(server.ask("any", "Hi")).rejects.toThrow("can only give embeddings");
});

test("what could not be served later is refused at the start", async () => {
  const refused = (args, message) => expectRefusal(["serve", "--port", 0, ...args], message);
  await refused([HYBRID, "missing.gguf"], /missing\.gguf/);
  await refused([HYBRID, HYBRID], /Two models are called/);
  await refused([HYBRID, "--alias", "a", "--alias", "b"], /more aliases than models/);
  await refused([HYBRID, PLAIN, "--heat", "file"], /--heat file is one model's/);
  await refused([HYBRID, "--top-p", 2], /--top-p must be a number from 0 to 1/);
});
