import { cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PrefixCache } from "../../src/engine/prefix/cache.js";
import { embedTokens } from "../../src/engine/scheduler/embedding.js";
import { readPooling } from "../../src/formats/embedding-settings.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { pack } from "../convert/support.js";
import { hostCard } from "../gpu/host-device.js";
import { fixture, readFloats } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { relativeError } from "../support/numbers.js";
import { withRuntime } from "../support/runtime.js";
import { GREEDY, HYBRID, open, PLAIN, read, user } from "./support.js";

const QWEN = fixture("models", "qwen3");
const [HIDDEN, VOCABULARY] = [64, 384];
const json = (name) => JSON.parse(readFileSync(join(QWEN, name), "utf8"));
const { tokens: TOKENS } = json("expected.json");

const unit = (values) => Array.from(values, (value: number) => value / Math.hypot(...values));
const modules = (...kinds) =>
  kinds.map((kind) => ({ type: `sentence_transformers.models.${kind}`, path: kind === "Pooling" ? "1_Pooling" : "" }));

/** The fixture with more or other JSON files. */
function qwenWith(files, source = QWEN) {
  const folder = folderWith(
    Object.fromEntries(Object.entries(files).map(([name, value]) => [name, JSON.stringify(value)])),
  );
  cpSync(source, folder, { recursive: true, force: false });
  rmSync(join(folder, "model.gguf"));
  return folder;
}

/** What the fixture's output matrix, which is its bfloat16 embeddings, makes of a hidden state. */
function logitsFrom(hidden) {
  const { file, offset, bytes } = openCheckpoint(QWEN).tensors.get("model.embed_tokens.weight");
  const halves = new Uint16Array(new Uint8Array(readFileSync(file).subarray(offset, offset + bytes)).buffer);
  const matrix = new Float32Array(Uint32Array.from(halves, (half) => half << 16).buffer);
  return Array.from({ length: VOCABULARY }, (_, row) =>
    hidden.reduce((sum, value, i) => sum + value * matrix[row * HIDDEN + i], 0),
  );
}

async function embedWith(options, pooling, tokens = TOKENS, path = QWEN) {
  return withRuntime(path, { precision: "exact", threads: 1, chunk: 20, ...options }, (runtime) => {
    const request = { tokens: Int32Array.from(tokens), pooling, dimensions: runtime.facts.hidden };
    return embedTokens(runtime, new PrefixCache(runtime), request, () => false);
  });
}

// The output matrix is linear and has full rank, so transformers' logits say what its hidden states were.
test.each([
  ["last", (position) => Number(position === TOKENS.length - 1)],
  ["first", (position) => Number(position === 0)],
  ["mean", () => 1],
  ["weightedMean", (position) => position + 1],
])("%s pooling gives transformers' hidden states, across chunks and on a card", async (pooling, weightOf) => {
  const logits = readFloats(join(QWEN, "logits.f32"));
  const expected = Array.from({ length: VOCABULARY }, (_, id) =>
    TOKENS.reduce((sum, _, position) => sum + weightOf(position) * logits[position * VOCABULARY + id], 0),
  );
  for (const options of [{}, { gpu: [hostCard()], place: "all" }]) {
    const vector = await embedWith(options, pooling);
    expect(Math.hypot(...vector)).toBeCloseTo(1, 6);
    expect(relativeError(unit(logitsFrom(vector)), unit(expected))).toBeLessThan(1e-4);
  }
});

test("max pooling takes each dimension's largest value", async () => {
  const rows = [];
  await withRuntime(QWEN, { precision: "exact", threads: 1 }, (runtime) => {
    const segment = { kind: "prefill", tokens: TOKENS, state: runtime.createSequence(), logitsWanted: "all" };
    return runtime.forward([{ ...segment, skipsHead: true, onLogits: (row) => rows.push(Array.from(row)) }]);
  });
  const largest = rows[0].map((_, i) => Math.max(...rows.map((row) => row[i])));
  expect(relativeError(await embedWith({}, "max"), unit(largest))).toBeLessThan(1e-6);
});

describe("the pooling in a model's files", () => {
  const inGguf = (config) => readPooling({ name: "m", format: "gguf", config });
  const inFolder = (pooling, list = modules("Transformer", "Pooling", "Normalize")) =>
    readPooling(
      openCheckpoint(qwenWith({ "modules.json": list, ...(pooling && { "1_Pooling/config.json": pooling }) })),
    );

  test("is read from either format", () => {
    expect([undefined, 0, 1, 2, 3].map((pooling_type) => inGguf({ pooling_type })).join()).toBe(
      "last,last,mean,first,last",
    );
    expect(readPooling(openCheckpoint(QWEN))).toBe("last");
    expect(inFolder({ pooling_mode_mean_tokens: false, pooling_mode_lasttoken: true })).toBe("last");
    expect(inFolder({ pooling_mode: "weightedmean" })).toBe("weightedMean");
  });

  test("survives a conversion", async () => {
    const files = {
      "modules.json": modules("Transformer", "Pooling"),
      "1_Pooling/config.json": { pooling_mode: "max" },
    };
    expect(readPooling(openCheckpoint(await pack(qwenWith(files, PLAIN))))).toBe("max");
  });

  test("is refused where the vectors would be wrong", () => {
    expect(() => inGguf({ pooling_type: 4 })).toThrow("reranker");
    expect(() => inGguf({ "attention.causal": false })).toThrow("looks both ways");
    expect(() => inFolder({ pooling_mode: ["cls", "mean"] })).toThrow('"cls with mean", is unsupported');
    expect(() => inFolder({}, modules("Transformer", "Pooling", "Dense"))).toThrow('module "Dense"');
    expect(() => inFolder(undefined)).toThrow("has no 1_Pooling/config.json");
    expect(() => inFolder({}, [{ type: "Pooling", path: ".." }])).toThrow("not inside its folder");
    expect(() => inFolder({}, {})).toThrow("not a list of modules");
  });
});

test("a release like Qwen3-Embedding's gets its final token, keeps it when cut, and needs no output matrix", async () => {
  const end = "<|endoftext|>";
  const post_processor = {
    type: "TemplateProcessing",
    single: [{ Sequence: { id: "A" } }, { SpecialToken: { id: end } }],
    special_tokens: { [end]: { ids: [377] } },
  };
  const model = await open(
    qwenWith({
      "config.json": { ...json("config.json"), tie_word_embeddings: false },
      "tokenizer.json": { ...json("tokenizer.json"), post_processor },
      "modules.json": modules("Transformer", "Pooling"),
      "1_Pooling/config.json": { pooling_mode_lasttoken: true },
    }),
    { context: 32 },
  );
  const long = "Many words. ".repeat(30);
  const expected = async (tokens) => Array.from(await embedWith({}, "last", [...tokens, 377]));
  expect(await model.embed("Hello")).toEqual(await expected(model.tokenize("Hello")));
  expect(await model.embed([long], { truncate: true })).toEqual([await expected(model.tokenize(long).slice(0, 31))]);
  const message = `Input 1 has ${model.tokenize(long).length + 1} tokens, but the context holds 32.`;
  await expect(model.embed(["Hi", long])).rejects.toMatchObject({
    code: "context_overflow",
    message: expect.stringContaining(message),
  });
  await expect(read(model.complete("Hi"))).rejects.toThrow("can only give embeddings");
});

test("a chat model embeds between its answers, and neither changes the other", async () => {
  const model = await open(HYBRID, { parallel: 2 });
  const chat = async () => (await read(model.chat([user("Hello there")], { ...GREEDY, maxTokens: 40 }))).tokens;
  const [answer, vectors] = [await chat(), await model.embed(["One", "Two"])];
  expect(await Promise.all([chat(), chat(), model.embed(["One", "Two"]), chat()])).toEqual([
    answer,
    answer,
    vectors,
    answer,
  ]);
  expect(relativeError(await model.embed("Two", { dimensions: 8 }), unit(vectors[1].slice(0, 8)))).toBeLessThan(1e-6);
  expect(await model.embed([])).toEqual([]);
  await expect(model.embed("One", { dimensions: 4096 })).rejects.toThrow("4096 are too many");
  await expect(model.embed(["One", ""])).rejects.toThrow("Input 1 is empty");
  await expect(model.embed([1])).rejects.toThrow("must be a string");
  await expect(model.embed("One", { signal: AbortSignal.abort(new Error("Left")) })).rejects.toThrow("Left");
});
