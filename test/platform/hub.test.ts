import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { hostname } from "node:os";
import { basename, join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { homeFolder } from "../../src/platform/home.js";
import { resolveModel } from "../../src/platform/hub/pull.js";
import { fixture } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { mockHub } from "./mock-hub.js";

const WEIGHTS = Buffer.from(Array.from({ length: 5000 }, (_, i) => i % 251));
const ONE_GGUF = { "m-Q8_0.gguf": WEIGHTS };
const named = (...names) => Object.fromEntries(names.map((name) => [name, `content of ${name}`]));
const QUANTS = named(
  "m-Q4_K_M.gguf",
  "m-Q4_K.gguf",
  "m-BF16.gguf",
  "m-UD-Q2_K_XL.gguf",
  "mmproj-F16.gguf",
  "README.md",
);

const repoFolder = () => homeFolder("models", "owner", "repo");
const pull = (hub, quant = "", options = {}) =>
  resolveModel(`hf:owner/repo${quant}`, { hubUrl: hub.url, firstRetryMs: 1, ...options });
const downloaded = (hub) => hub.downloads.map(({ path }) => path).sort();
const starts = (hub) => hub.downloads.map(({ start }) => start);
const startWith = (files) =>
  vi.stubEnv(
    "TIERWISE_HOME",
    folderWith(
      Object.fromEntries(Object.entries(files).map(([name, content]) => [`models/owner/repo/${name}`, content])),
    ),
  );

beforeEach(() => {
  startWith({});
  vi.stubEnv("HF_TOKEN", "");
});
afterEach(() => vi.unstubAllEnvs());

test("a local path is returned as it is", async () => {
  expect(await resolveModel("some/model.gguf")).toBe("some/model.gguf");
});

test.each(["hf:", "hf:repo", "hf:../repo", "hf:owner/..", "hf:a/b/c", "hf:a/b:"])(
  "refuses the name %s",
  async (name) => {
    await expect(resolveModel(name, { hubUrl: (await mockHub({})).url })).rejects.toThrow("Write hf:owner/repo");
  },
);

test.each([
  ["", "m-Q4_K_M.gguf"],
  [":q4_k", "m-Q4_K.gguf"],
  [":Q2_K_XL", "m-UD-Q2_K_XL.gguf"],
  [":m-BF16.gguf", "m-BF16.gguf"],
])("'%s' downloads %s alone", async (quant, name) => {
  const hub = await mockHub(QUANTS);
  expect(await pull(hub, quant)).toBe(join(repoFolder(), name));
  expect(downloaded(hub)).toEqual([name]);
});

test.each([
  [QUANTS, ":F16", "one of: BF16, Q4_K, Q4_K_M, UD-Q2_K_XL."],
  [named("m-Q8_0.gguf", "m-Q6_K.gguf"), "", "one of: Q6_K, Q8_0."],
  [named("a-Q4_K_M.gguf", "b-Q4_K_M.gguf"), "", "one of: a-Q4_K_M.gguf, b-Q4_K_M.gguf."],
  [named("config.json", "model.safetensors"), ":Q8_0", "holds no GGUF"],
  [named("config.json", "pytorch_model.bin"), "", "holds neither"],
  [named("m-00001-of-00002.gguf"), "", 'lacks the model\'s file "m-00002-of-00002.gguf"'],
  [named("../../m.gguf"), "", "unsafe name"],
  [named("a\\..\\..\\m.gguf"), "", "unsafe name"],
])("refuses before downloading when there is no clear, safe model (%#)", async (files, quant, message) => {
  const hub = await mockHub(files);
  await expect(pull(hub, quant)).rejects.toThrow(message);
  expect(downloaded(hub)).toEqual([]);
});

test("downloads every part from a subfolder", async () => {
  const parts = ["Q8_0/m 模型-00001-of-00002.gguf", "Q8_0/m 模型-00002-of-00002.gguf"];
  const hub = await mockHub({ ...QUANTS, ...named(...parts) });
  expect(await pull(hub, ":Q8_0")).toBe(join(repoFolder(), parts[0]));
  expect(downloaded(hub)).toEqual(parts);
});

test("downloads the shards in the index, with their settings and tokenizer", async () => {
  const needed = {
    ...named("config.json", "tokenizer.json", "chat_template.jinja", "a.safetensors", "b.safetensors"),
    "model.safetensors.index.json": JSON.stringify({ weight_map: { x: "a.safetensors", y: "b.safetensors" } }),
  };
  const hub = await mockHub({ ...needed, ...QUANTS, ...named("consolidated.safetensors", "vocab.json", "model.py") });
  expect(await pull(hub)).toBe(repoFolder());
  expect(downloaded(hub)).toEqual(Object.keys(needed).sort());
});

test("a complete model needs no network, and a deleted file is fetched again", async () => {
  const hub = await mockHub(ONE_GGUF);
  const path = await pull(hub);
  hub.requests = 0;
  expect(await pull(hub)).toBe(path);
  expect(hub.requests).toBe(0);
  rmSync(path);
  expect(readFileSync(await pull(hub))).toEqual(WEIGHTS);
});

test("another name for the same file downloads nothing", async () => {
  const hub = await mockHub(ONE_GGUF);
  expect(await pull(hub)).toBe(await pull(hub, ":Q8_0"));
  expect(starts(hub)).toEqual([0]);
});

test("a version 1 receipt is read, and a newer one refused", async () => {
  const hub = await mockHub({});
  startWith({ ".pulled.json": readFileSync(fixture("pulls", "v1.json")), "m-Q8_0.gguf": "12345" });
  expect(basename(await pull(hub))).toBe("m-Q8_0.gguf");
  startWith({ ".pulled.json": '{"version":2}' });
  await expect(pull(hub)).rejects.toThrow("newer tierwise");
});

test("survives a busy server, an answer that ends early, and one that ignores the range", async () => {
  const hub = await mockHub(ONE_GGUF);
  hub.faults.push(
    (response) => response.writeHead(503).end(),
    (response, content) => response.end(content.subarray(0, 1000)),
    (response) => response.destroy(),
    (response, content) => response.end(content),
  );
  expect(readFileSync(await pull(hub))).toEqual(WEIGHTS);
  expect(starts(hub)).toEqual([0, 0, 1000, 1000]);
});

test("gives up on a server that keeps failing", async () => {
  const hub = await mockHub(ONE_GGUF);
  hub.faults.push(...Array(6).fill((response) => response.writeHead(500).end()));
  await expect(pull(hub)).rejects.toThrow(/Cannot download m-Q8_0.gguf .*status 500/);
});

test("a cancelled download leaves no model, and resumes", async () => {
  const hub = await mockHub(ONE_GGUF);
  const stop = new AbortController();
  hub.faults.push((response, content) => response.write(content.subarray(0, 1000)));
  const onProgress = ({ doneBytes }) => doneBytes === 1000 && stop.abort();
  await expect(pull(hub, "", { signal: stop.signal, onProgress })).rejects.toMatchObject({ name: "AbortError" });
  expect(readdirSync(repoFolder())).toEqual(["m-Q8_0.gguf.partial"]);

  const progress = [];
  expect(readFileSync(await pull(hub, "", { onProgress: (step) => progress.push(step) }))).toEqual(WEIGHTS);
  expect(starts(hub)).toEqual([0, 1000]);
  expect(progress.at(-1)).toEqual({ file: "m-Q8_0.gguf", doneBytes: 5000, totalBytes: 5000 });
});

test.each([100, 6000])("a leftover of %i wrong bytes is replaced", async (size) => {
  startWith({ "m-Q8_0.gguf.partial": Buffer.alloc(size) });
  expect(readFileSync(await pull(await mockHub(ONE_GGUF)))).toEqual(WEIGHTS);
});

test("bytes with the wrong checksum are never kept", async () => {
  const hub = await mockHub(ONE_GGUF);
  hub.faults.push(...Array(2).fill((response) => response.end(Buffer.alloc(5000))));
  await expect(pull(hub)).rejects.toThrow("wrong checksum");
  expect(readdirSync(repoFolder())).toEqual([]);
});

test("checks the disk's space first", async () => {
  const hub = await mockHub(ONE_GGUF);
  hub.listing[0].size = 2 ** 52;
  await expect(pull(hub)).rejects.toThrow(/needs 4096.0 TiB more disk space.*TIERWISE_HOME/);
  expect(downloaded(hub)).toEqual([]);
});

test("two pulls at once download once", async () => {
  const hub = await mockHub(ONE_GGUF);
  for (const path of await Promise.all([pull(hub), pull(hub)])) expect(readFileSync(path)).toEqual(WEIGHTS);
  expect(starts(hub)).toEqual([0]);
});

test("the lock of a killed pull is taken over, here or from another machine", async () => {
  const hub = await mockHub(ONE_GGUF);
  const options = { signal: AbortSignal.timeout(20_000) };
  startWith({ ".lock": `${spawnSync(process.execPath, ["--version"]).pid}\n${hostname()}` });
  expect(existsSync(await pull(hub, "", options))).toBe(true);
  startWith({ ".lock": "1\nelsewhere" });
  utimesSync(join(repoFolder(), ".lock"), 0, 0);
  expect(existsSync(await pull(hub, "", options))).toBe(true);
});

test.each([
  [401, { "x-error-code": "GatedRepo" }, /is gated.*HF_TOKEN/],
  [404, {}, /not found.*Check the name/],
])("status %i is explained, and not retried", async (status, headers, message) => {
  const hub = await mockHub(ONE_GGUF);
  hub.faults.push((response) => response.writeHead(status, headers).end());
  await expect(pull(hub)).rejects.toThrow(message);
});

test("the token reaches the hub, but not the server that it redirects to", async () => {
  vi.stubEnv("HF_TOKEN", "hf_example");
  const [hub, storage] = [await mockHub(ONE_GGUF), await mockHub(ONE_GGUF)];
  hub.faults.push((response, _, request) => response.writeHead(302, { location: storage.url + request.url }).end());
  expect(readFileSync(await pull(hub))).toEqual(WEIGHTS);
  expect([hub, storage].map(({ downloads }) => downloads[0].authorization)).toEqual(["Bearer hf_example", undefined]);
});
