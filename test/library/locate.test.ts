import { existsSync, readdirSync, readFileSync } from "node:fs";
import { beforeEach, expect, test, vi } from "vitest";
import { describeModel, planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { RemoteHeaders } from "../../src/formats/remote-headers.js";
import { loadTokenizer, tokenizerBytes } from "../../src/formats/tokenizer/vocabulary.js";
import { inspectFound, inspectModel } from "../../src/library/inspect.js";
import { locateModel } from "../../src/library/locate.js";
import { homeFolder } from "../../src/platform/home.js";
import { HubRepository } from "../../src/platform/hub/repository.js";
import { cacheFiles, downloaded, freshMachine, mockHub, releaseOf, storeInOllama } from "../platform/mock-hub.js";
import { fixture, scratchFolder } from "../support/files.js";
import { ggufBytes } from "../support/gguf.js";

const NAME = "hf:owner/repo";
const GGUF = fixture("models", "llama", "model.gguf");
const GB = 1e9;
const huge = (head, size = 600 * GB) => ({ head, size });

/** The same model, with each file of weights grown to 20 GB by bytes that belong to no tensor. */
const grown = (files) =>
  Object.fromEntries(
    Object.entries(files).map(([name, bytes]) => [
      name,
      /\.(gguf|safetensors)$/.test(name) ? huge(bytes, 20 * GB) : bytes,
    ]),
  );

async function planOf(checkpoint) {
  const { plan } = await planRuntime(checkpoint, {
    heat: "off",
    ramBytes: 2 ** 30,
    reservedBytes: tokenizerBytes(checkpoint),
  });
  return { plan, facts: describeModel(checkpoint) };
}

beforeEach(freshMachine);

test.each([
  ["a GGUF", GGUF, { "m-F32.gguf": readFileSync(GGUF) }],
  ["safetensors", fixture("models", "llama"), releaseOf("llama")],
  ["FP8 safetensors", fixture("models", "qwen3_5_moe_fp8"), releaseOf("qwen3_5_moe_fp8")],
  ["safetensors with settings among their tensors", fixture("models", "qwen4_exp"), releaseOf("qwen4_exp")],
])("the headers of %s on the hub give the plan of the whole files, and nothing stays", async (_, path, files) => {
  const temporary = scratchFolder();
  for (const name of ["TMPDIR", "TEMP"]) vi.stubEnv(name, temporary);
  const hub = await mockHub(grown(files), { cdn: true });
  const remote = await inspectModel(NAME, "tensors", {}, ({ checkpoint }) => planOf(checkpoint));
  expect(remote).toEqual(await planOf(openCheckpoint(path)));
  expect(hub.sentBytes).toBeLessThan(200_000);
  expect(downloaded(hub)).not.toContain("tokenizer.json");
  expect([readdirSync(temporary), existsSync(homeFolder("models"))]).toEqual([[], false]);
});

test.each([
  [GGUF, { "m.gguf": readFileSync(GGUF) }],
  [fixture("models", "llama"), releaseOf("llama")],
])("a tokenizer on the hub needs no weights (%#)", async (path, files) => {
  const hub = await mockHub(grown(files));
  const tokenizer = await inspectModel(NAME, "tokenizer", {}, ({ checkpoint }) => loadTokenizer(checkpoint));
  expect(tokenizer.encode("Hello, wörld")).toEqual(loadTokenizer(openCheckpoint(path)).encode("Hello, wörld"));
  expect(downloaded(hub)).not.toContain("model.safetensors");
  expect(hub.sentBytes).toBeLessThan(200_000);
});

test("a server that ignores ranges is left after the header", async () => {
  const hub = await mockHub(grown({ "m.gguf": readFileSync(GGUF) }));
  hub.intercept = (request) => !delete request.headers.range;
  expect(await inspectModel(NAME, "tensors", {}, ({ download }) => download.bytes)).toBe(20 * GB);
  expect(hub.sentBytes).toBeLessThan(50e6);
});

const settings = (changes) => JSON.stringify({ ...JSON.parse(releaseOf("llama")["config.json"]), ...changes });
const tensor = { name: "token_embd.weight", shape: [1, 256] };

test.each([
  [{ "m.gguf": huge(ggufBytes({ "general.architecture": "mamba9" }, [tensor])) }, /"mamba9", which is unsupported/],
  [
    { "m.gguf": huge(ggufBytes({ "general.architecture": "llama" }, [{ ...tensor, type: 999 }])) },
    /in hf:owner\/repo.m.gguf has type/,
  ],
  [{ "m.gguf": huge(ggufBytes({ "general.architecture": "clip" })) }, /vision projector/],
  [
    { "m.gguf": readFileSync(GGUF).subarray(0, 90_000) },
    /^hf:owner\/repo.m.gguf is incomplete.*The hub's copy is at fault/,
  ],
  [{ "m.gguf": readFileSync(GGUF).subarray(0, 100) }, /is incomplete/],
  [
    { "config.json": settings({ model_type: "mamba9" }), "model.safetensors": huge(Buffer.alloc(0)) },
    /^repo has the architecture "mamba9"/,
  ],
  [
    {
      "config.json": settings({ quantization_config: { quant_method: "awq" } }),
      "model.safetensors": huge(Buffer.alloc(0)),
    },
    /^hf:owner\/repo is quantised with "awq"/,
  ],
  [{ ...grown(releaseOf("llama")), "config.json": settings({ num_hidden_layers: 99 }) }, /cannot be run/],
])("a model that cannot run is refused before its download (%#)", async (files, message) => {
  const hub = await mockHub(files);
  await expect(locateModel(NAME, {})).rejects.toThrow(message);
  expect([hub.sentBytes < 200_000, existsSync(homeFolder("models"))]).toEqual([true, false]);
});

test("one that the disk has no room for is refused too", async () => {
  const hub = await mockHub({ "m.gguf": huge(readFileSync(GGUF), 2 ** 52) });
  await expect(locateModel(NAME, {})).rejects.toThrow("more disk space");
  expect(hub.sentBytes).toBeLessThan(200_000);
});

test("quantisations share one download of their vocabulary, unless it differs", async () => {
  const words = Array.from({ length: 20_000 }, (_, i) => `word ${i}`);
  const gguf = (name, tokens) =>
    ggufBytes(
      { "general.architecture": "llama", "general.name": name, "tokenizer.ggml.tokens": tokens, "llama.last": name },
      [tensor],
    );
  const files = {
    "a.gguf": gguf("a", words),
    "b.gguf": gguf("longer b", words),
    "c.gguf": gguf("c", words.with(9000, "x")),
  };
  const hub = await mockHub(grown(files));
  const [repository, headers] = [await HubRepository.open({ repo: "owner/repo" }, {}), new RemoteHeaders()];
  const read = async (quant) => {
    hub.sentBytes = 0;
    const { config } = await inspectFound(
      await repository.choose(quant),
      "tensors",
      (found) => found.checkpoint,
      headers,
    );
    return [config.last, hub.sentBytes > files[quant].length / 2];
  };
  expect([await read("a.gguf"), await read("b.gguf"), await read("c.gguf")]).toEqual([
    ["a", true],
    ["longer b", false],
    ["c", true],
  ]);
});

test("models in other stores have readable names, and a bare name gets its prefix", async () => {
  cacheFiles(releaseOf("llama"), { repo: "owner/Tiny-Llama" });
  storeInOllama("registry.ollama.ai/library/tiny/1b", { model: readFileSync(GGUF) });
  expect((await locateModel("hf:owner/tiny-llama", {})).name).toBe("Tiny-Llama");
  expect((await locateModel("ollama:tiny:1b", {})).name).toBe("tiny:1b");
  await expect(locateModel("tiny", {})).rejects.toThrow("Write ollama:tiny:1b.");
  await expect(locateModel("tin", {})).rejects.toThrow("Cannot read tin");
});
