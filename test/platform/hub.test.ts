import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { sideFileKind } from "../../src/platform/file-names.js";
import { readJson } from "../../src/platform/files.js";
import { filesUnder } from "../../src/platform/folders.js";
import { homeFolder } from "../../src/platform/home.js";
import { removeDownload } from "../../src/platform/hub/remove.js";
import { fixture } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { downloaded, freshMachine, LAYOUTS, mockHub, named, pull, under } from "./mock-hub.js";

const WEIGHTS = Buffer.from(Array.from({ length: 5000 }, (_, i) => i % 251));
const ONE_GGUF = { "m-Q8_0.gguf": WEIGHTS };
const QUANTS = named(
  "m-Q4_K_M.gguf",
  "m-Q4_K.gguf",
  "m-BF16.gguf",
  "m-UD-Q2_K_XL.gguf",
  "imatrix_unsloth.gguf",
  "README.md",
);

const repoFolder = () => homeFolder("models", "owner", "repo");
const starts = (hub) => hub.downloads.map(({ start }) => start);
const startWith = (files) => vi.stubEnv("TIERWISE_HOME", folderWith(under("models/owner/repo", files)));

beforeEach(freshMachine);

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

test("downloads the shards in the index, with their settings, tokenizer and pooling", async () => {
  const needed = {
    ...named("config.json", "tokenizer.json", "chat_template.jinja", "a.safetensors", "b.safetensors"),
    ...named("modules.json", "1_Pooling/config.json"),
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
  expect([starts(hub), hub.requests]).toEqual([[0], 2]);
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

describe("side files", () => {
  const sidesOf = async (files, quant) => {
    const hub = await mockHub(files);
    const path = await pull(hub, quant);
    const beside = [...filesUnder(dirname(path)).keys()].filter(sideFileKind);
    return { model: basename(path), fetched: downloaded(hub).filter(sideFileKind), beside };
  };

  test("of a model in a folder of its own are put beside it", async () => {
    expect(await sidesOf(LAYOUTS.flashNext, ":UD-Q4_K_XL")).toEqual({
      model: "Qwen3.8-Flash-Next-UD-Q4_K_XL-00001-of-00002.gguf",
      fetched: ["MTP/mtp-Qwen3.8-Flash-Next-shared-Q4_K_M.gguf", "mmproj-F16.gguf"],
      beside: ["MTP/mtp-Qwen3.8-Flash-Next-shared-Q4_K_M.gguf", "mmproj-F16.gguf"],
    });
  });

  test.each([
    [LAYOUTS.gptOss, "", "gpt-oss-20b-MXFP4.gguf", []],
    [named("m-MTP-IQ4_XS.gguf", "mtp-m-IQ4_XS.gguf"), ":IQ4_XS", "m-MTP-IQ4_XS.gguf", ["mtp-m-IQ4_XS.gguf"]],
    [named("m.Q8_0.gguf", "m.mmproj-f16.gguf"), "", "m.Q8_0.gguf", ["mmproj-m.mmproj-f16.gguf"]],
    [
      named("m-2B-Q8_0.gguf", "m-9B-Q4_0.gguf", "mmproj-m-2B-F16.gguf", "mmproj-m-9B-Q8_0.gguf"),
      ":Q8_0",
      "m-2B-Q8_0.gguf",
      ["mmproj-m-2B-F16.gguf"],
    ],
    [named("a/m-Q8_0.gguf", "b/mtp-m-Q8_0.gguf"), "", "m-Q8_0.gguf", []],
  ])("are never the model, and only those that suit it come (%#)", async (files, quant, model, beside) => {
    expect(await sidesOf(files, quant)).toMatchObject({ model, beside });
  });

  test.each([
    [LAYOUTS.gptOss, ":Q8_0", /eagle3-gpt-oss-20b-Q8_0.gguf is only a draft model.*one of: MXFP4\.$/],
    [LAYOUTS.flashNext, "", /has no Q4_K_M model.*one of: Q8_0, UD-Q4_K_XL\.$/],
    [{ "m.Q8_0.gguf.part1of2": "a", "m.Q8_0.gguf.part2of2": "b" }, ":Q8_0", /2 pieces that must be joined/],
  ])("are never offered (%#)", async (files, quant, message) => {
    await expect(pull(await mockHub(files), quant)).rejects.toThrow(message);
  });

  test("that two quantisations share are downloaded once", async () => {
    const hub = await mockHub(LAYOUTS.flashNext);
    await pull(hub, ":UD-Q4_K_XL");
    const folder = dirname(await pull(hub, ":Q8_0"));
    expect(hub.downloads.filter(({ path }) => path.startsWith("mmproj"))).toHaveLength(1);
    expect(readdirSync(join(folder, "MTP"))).toEqual(["mtp-Qwen3.8-Flash-Next-shared-Q8_0.gguf"]);
    expect(readFileSync(join(folder, "mmproj-F16.gguf"), "utf8")).toBe("content of mmproj-F16.gguf");
  });

  test("that fail leave the model usable, and come with the next pull", async () => {
    const hub = await mockHub({ ...ONE_GGUF, ...named("mmproj-F16.gguf") });
    hub.faults.push(undefined, ...Array(6).fill((response) => response.writeHead(500).end()));
    const notices = [];
    const path = await pull(hub, "", { onNotice: (text) => notices.push(text) });
    expect(notices).toEqual([expect.stringMatching(/can be used.*mmproj-F16.gguf.*status 500/)]);
    expect(await pull(hub, "", { completes: true })).toBe(path);
    expect(existsSync(join(repoFolder(), "mmproj-F16.gguf"))).toBe(true);
    hub.requests = 0;
    await pull(hub, "", { completes: true });
    expect(hub.requests).toBe(0);
  });

  test("are added to a download of the first release", async () => {
    const hub = await mockHub({ "m-Q8_0.gguf": "12345", ...named("mtp-m-Q8_0.gguf") });
    startWith({ ".pulled.json": readFileSync(fixture("pulls", "v1.json")), "m-Q8_0.gguf": "12345" });
    await pull(hub, "", { completes: true });
    expect(downloaded(hub)).toEqual(["mtp-m-Q8_0.gguf"]);
    expect(readJson(join(repoFolder(), ".pulled.json"))).toEqual(readJson(fixture("pulls", "v1-side-files.json")));
  });

  test("that the first release took for the model give way to it", async () => {
    const draft = "eagle3-m-Q8_0.gguf";
    startWith({
      ".pulled-q8_0.json": JSON.stringify({ version: 1, model: draft, sizes: { [draft]: 1 } }),
      [draft]: "1",
    });
    expect(basename(await pull(await mockHub(ONE_GGUF), ":Q8_0"))).toBe("m-Q8_0.gguf");
    expect(await removeDownload({ repo: "owner/repo", quant: draft })).toMatchObject({ freedBytes: 1 });
  });
});
