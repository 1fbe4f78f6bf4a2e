import { execFile } from "node:child_process";
import { copyFileSync, cpSync, existsSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import * as library from "../../src/index.js";
import { scratchFolder } from "../support/files.js";
import { GREEDY, HYBRID, open, PLAIN, read, user } from "./support.js";

const { loadModel, TierwiseError } = library;
const HELLO = [user("Hello there")];

/** The fixture with other generation settings. */
function withSettings(settings) {
  const folder = scratchFolder();
  cpSync(PLAIN, folder, { recursive: true });
  writeFileSync(join(folder, "generation_config.json"), JSON.stringify(settings));
  return folder;
}

test("exports only what it promises", () => {
  expect(Object.keys(library).sort()).toEqual(["TierwiseError", "loadModel"]);
});

test("detokenize undoes tokenize, and refuses what are no ids", async () => {
  const model = await open(PLAIN);
  const text = "\ufeff <|im_start|>語 🌿\n";
  expect(model.detokenize(model.tokenize(text))).toBe(text);
  expect(model.detokenize(model.tokenize("語").slice(0, 1))).toBe("\ufffd");
  expect(() => model.detokenize([1, 2 ** 20])).toThrow("Token 1048576, at position 1");
  expect(() => model.detokenize("1")).toThrow("must be an array of ids");
});

describe.each([
  ["recurrent", HYBRID],
  ["attention-only", PLAIN],
])("a %s model", (_, path) => {
  const A = [user("Tell me about the sea, at length.")];
  const B = [user("Tell me a joke.")];
  const tokensOf = async (model, messages) => (await read(model.chat(messages, GREEDY))).tokens;

  test("answers as from a fresh start after another chat, or at the same time", async () => {
    const fresh = [await tokensOf(await open(path), A), await tokensOf(await open(path), B)];
    expect(fresh[0]).not.toEqual(fresh[1]);
    const model = await open(path);
    for (const turn of [0, 1, 0, 0]) expect(await tokensOf(model, [A, B][turn])).toEqual(fresh[turn]);
    expect(await Promise.all([A, B, A].map((chat) => tokensOf(model, chat)))).toEqual([...fresh, fresh[0]]);
  });

  test("reuses the first turn in the second, even if the reply was rewritten", async () => {
    const model = await open(path, { chunk: 7 });
    const { usage } = await read(model.chat(A, GREEDY));
    const next = [...A, { role: "assistant", content: "It is wet." }, user("Go on.")];
    const second = await read(model.chat(next, GREEDY));
    const opening = model.tokenize("<|im_start|>assistant\n").length;
    expect(second.usage.cachedTokens).toBeGreaterThanOrEqual(usage.promptTokens - opening);
    expect(second.tokens).toEqual(await tokensOf(await open(path), next));
  });

  test("answers rightly after being left or aborted", async () => {
    const model = await open(path);
    const expected = await tokensOf(model, A);
    for await (const _part of model.chat(A, { temperature: 0 })) break;
    expect(await tokensOf(model, A)).toEqual(expected);

    const stopper = new AbortController();
    const long = model.chat([user("word ".repeat(500))], { signal: stopper.signal, onProgress: () => stopper.abort() });
    await expect(read(long)).rejects.toMatchObject({ name: "AbortError" });
    expect(await tokensOf(model, A)).toEqual(expected);
  });
});

describe("the end of an answer", () => {
  test("a prompt beyond the context is refused with both numbers, and a full context is a length", async () => {
    const model = await open(PLAIN, { context: 32 });
    const long = "word ".repeat(40);
    const overflow = `has ${model.tokenize(long).length} tokens, but the context holds 32`;
    await expect(read(model.complete(long))).rejects.toThrow(overflow);
    const full = await read(model.complete("Once", { temperature: 0, maxTokens: 32_000 }));
    expect(full.finishReason).toBe("length");
    expect(full.usage.promptTokens + full.tokens.length).toBe(32);
    expect((await read(model.complete("Once", GREEDY))).tokens).toEqual(full.tokens.slice(0, 8));
  });

  test("any end token stops it, and is not given", async () => {
    const { tokens } = await read((await open(PLAIN)).complete("Once", GREEDY));
    const model = await open(withSettings({ eos_token_id: [379, tokens[3]] }));
    const before = tokens.slice(0, tokens.indexOf(tokens[3]));
    expect(await read(model.complete("Once", GREEDY))).toMatchObject({ finishReason: "stop", tokens: before });
  });

  test("a stop string cuts it", async () => {
    const model = await open(HYBRID);
    const { text } = await read(model.complete("Once", { ...GREEDY, maxTokens: 40 }));
    const [stop] = /[a-z]{2}/.exec(text.slice(4));
    const cut = await read(model.complete("Once", { temperature: 0, stop }));
    expect(cut).toMatchObject({ text: text.slice(0, text.indexOf(stop)), finishReason: "stop" });
  });
});

test("sampling follows the model's defaults, under the user's", async () => {
  const model = await open(withSettings({ temperature: 5, top_k: 1 }));
  const tokensOf = async (options) => (await read(model.chat(HELLO, { maxTokens: 8, ...options }))).tokens;
  const greedy = await tokensOf({ temperature: 0 });
  expect(await tokensOf({ topK: undefined })).toEqual(greedy);
  const sampled = await tokensOf({ topK: 0, seed: 3 });
  expect(sampled).not.toEqual(greedy);
  expect(await tokensOf({ topK: 0, seed: 3 })).toEqual(sampled);
});

test("a read error fails one answer only", async () => {
  const path = join(scratchFolder(), "model.gguf");
  copyFileSync(HYBRID, path);
  const model = await open(path, { expertCache: 0 });
  const { tokens } = await read(model.chat(HELLO, GREEDY));
  truncateSync(path, 4096);
  await expect(read(model.chat(HELLO, GREEDY))).rejects.toThrow(TierwiseError);
  copyFileSync(HYBRID, path);
  expect((await read(model.chat(HELLO, GREEDY))).tokens).toEqual(tokens);
});

describe("a model's life", () => {
  test("closing stops an answer, saves heat, and can be repeated", async () => {
    const heat = join(scratchFolder(), "heat");
    const model = await open(HYBRID, { heat });
    await read(model.chat(HELLO, GREEDY));
    const interrupted = expect(read(model.chat(HELLO, { temperature: 0 }))).rejects.toThrow(/has been closed/);
    await Promise.all([model.close(), model.close(), interrupted]);
    expect(existsSync(heat)).toBe(true);
    await expect(read(model.chat(HELLO))).rejects.toThrow(/has been closed/);
  });

  test("a refused or aborted load rejects", async () => {
    await expect(loadModel(HYBRID, { ram: "1M" })).rejects.toThrow(TierwiseError);
    await expect(loadModel(HYBRID, { signal: AbortSignal.abort() })).rejects.toMatchObject({ name: "AbortError" });
  });

  test("an inline script can use it, and ends without closing it", async () => {
    const script = `
      import { loadModel } from ${JSON.stringify(new URL("../../dist/index.js", import.meta.url).href)};
      const model = await loadModel(${JSON.stringify(HYBRID)});
      for await (const part of model.complete("Once", { maxTokens: 2 })) if (part.type === "finish") console.log("done");`;
    const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script]);
    expect(stdout).toBe("done\n");
  });
});

test("a prompt's progress is reported within its one pass", async () => {
  const model = await open(HYBRID, { context: 256, chunk: 256 });
  const steps = [];
  const onProgress = ({ done, total }) => steps.push(done / total);
  await read(model.complete(Array(200).fill(5), { maxTokens: 1, onProgress }));
  expect(steps).toEqual(steps.toSorted((a, b) => a - b));
  expect([steps[0], steps.at(-1)]).toEqual([0, 1]);
  expect(steps.filter((share) => share > 0.1 && share < 0.9).length).toBeGreaterThan(2);
});
