// The commands, against a hub on the loopback address. `.ci/run hub` installs Python's huggingface_hub for it.
import { execFile } from "node:child_process";
import { existsSync, lstatSync, readdirSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { beforeEach, expect, test, vi } from "vitest";
import { homeFolder } from "../../src/platform/home.js";
import { encodedBytes } from "../../src/quant/encoding.js";
import { ggmlEncoding } from "../../src/quant/encodings.js";
import { freshMachine, mockHub, named, releaseOf, storeInOllama, under, writeFiles } from "../platform/mock-hub.js";
import { fixture } from "../support/files.js";
import { fileWith } from "../support/folders.js";
import { ggufBytes, u32, u64 } from "../support/gguf.js";
import { expectRefusal, json, tierwise } from "./support.js";

const PYTHON = fileURLToPath(new URL("../../.cache/tools/bin/python", import.meta.url));
const GGUF = fixture("models", "llama", "model.gguf");
const ANSWER = ["Hello", "--raw", "--temperature", 0, "--max-tokens", 8];
const VOCABULARY = 248_320;

function wordList(wordOf) {
  const words = Array.from({ length: VOCABULARY }, (_, id) => Buffer.from(wordOf(id.toString(36).padStart(6, "_"))));
  return {
    type: 9,
    bytes: Buffer.concat([u32(8), u64(VOCABULARY), ...words.flatMap((word) => [u64(word.length), word])]),
  };
}
/** 11 MB, as Qwen3.6's is. */
const TOKENIZER = {
  "tokenizer.ggml.tokens": wordList((id) => `token ${id}`),
  "tokenizer.ggml.token_type": {
    type: 9,
    bytes: Buffer.concat([u32(5), u64(VOCABULARY), Buffer.alloc(4 * VOCABULARY, u32(1))]),
  },
  "tokenizer.ggml.merges": wordList((id) => `left ${id} end`),
};

/** The header of a model of Qwen3-30B-A3B's shapes, with experts of this GGUF type. */
function bigModel(name, expertType) {
  const [layers, hidden, experts, width, Q8_0] = [48, 2048, 128, 768, 8];
  const tensors = [];
  let end = 0;
  const add = (tensor, type, ...shape) => {
    tensors.push({ name: `${tensor}.weight`, shape, type, offset: end, data: Buffer.alloc(0) });
    end += encodedBytes(
      ggmlEncoding(type) ?? ggmlEncoding(Q8_0),
      shape.reduce((a, b) => a * b),
    );
  };
  for (const tensor of ["token_embd", "output"]) add(tensor, Q8_0, VOCABULARY, hidden);
  add("output_norm", 0, hidden);
  for (let i = 0; i < layers; i++) {
    for (const tensor of ["attn_norm", "ffn_norm"]) add(`blk.${i}.${tensor}`, 0, hidden);
    for (const tensor of ["attn_q_norm", "attn_k_norm"]) add(`blk.${i}.${tensor}`, 0, 128);
    for (const tensor of ["attn_k", "attn_v"]) add(`blk.${i}.${tensor}`, Q8_0, 512, hidden);
    add(`blk.${i}.attn_q`, Q8_0, 4096, hidden);
    add(`blk.${i}.attn_output`, Q8_0, hidden, 4096);
    add(`blk.${i}.ffn_gate_inp`, 0, experts, hidden);
    for (const tensor of ["gate", "up"]) add(`blk.${i}.ffn_${tensor}_exps`, expertType, experts, width, hidden);
    add(`blk.${i}.ffn_down_exps`, expertType, experts, hidden, width);
  }
  const settings = {
    block_count: layers,
    embedding_length: hidden,
    context_length: 262144,
    "attention.head_count": 32,
    "attention.head_count_kv": 4,
    "attention.key_length": 128,
    expert_count: experts,
    expert_used_count: 8,
    expert_feed_forward_length: width,
  };
  const own = Object.fromEntries(Object.entries(settings).map(([key, value]) => [`qwen3moe.${key}`, value]));
  const head = ggufBytes({ "general.architecture": "qwen3moe", "general.name": name, ...own, ...TOKENIZER }, tensors);
  return { head, size: head.length + end };
}

/** The labels of an Unsloth repository, with their experts' types. No one defines 999. */
const QUANTS = {
  ...{
    BF16: 30,
    MXFP4_MOE: 39,
    Q8_0: 8,
    "UD-IQ1_M": 29,
    "UD-IQ2_M": 22,
    "UD-IQ2_XXS": 16,
    "UD-IQ3_S": 21,
    "UD-IQ3_XXS": 18,
  },
  ...{
    "UD-IQ4_NL": 20,
    "UD-IQ4_XS": 23,
    "UD-Q2_K_XL": 10,
    "UD-Q3_K_M": 11,
    "UD-Q3_K_XL": 11,
    "UD-Q4_K_M": 3,
    "UD-Q4_K_S": 12,
  },
  ...{
    "UD-Q4_K_XL": 12,
    "UD-Q5_K_M": 13,
    "UD-Q5_K_XL": 13,
    "UD-Q6_K": 14,
    "UD-Q6_K_XL": 14,
    "UD-Q8_K_XL": 8,
    "UD-TQ1_0": 999,
  },
};
const BIG_REPOSITORY = {
  ...named("README.md", "imatrix_unsloth.gguf", "mmproj-F16.gguf", "MTP/mtp-Big-Q8_0.gguf"),
  ...Object.fromEntries(Object.entries(QUANTS).map(([label, type]) => [`Big-${label}.gguf`, bigModel(label, type)])),
};

/** Every entry under the user's home, with what would show a write to it. */
const stamps = () =>
  readdirSync(process.env.HOME, { recursive: true }).map((name) => {
    const { size, mtimeMs, ctimeMs } = lstatSync(join(process.env.HOME, name));
    return [name, size, mtimeMs, ctimeMs];
  });

beforeEach(freshMachine);

test("plan on a 20 GB model and its 21 siblings transfers under 50 MB, and agrees with the files", async () => {
  const hub = await mockHub(BIG_REPOSITORY, { cdn: true });
  const { quantisations, estimate, gpu, ...remote } = await json(["plan", "hf:unsloth/Big-GGUF", "--ram", "8G"]);
  console.log(`plan transferred ${(hub.sentBytes / 1e6).toFixed(1)} MB`);
  expect(hub.sentBytes).toBeLessThan(50e6);
  expect(remote.downloadBytes).toBeGreaterThan(20e9);
  expect(readdirSync(homeFolder())).toEqual([]);

  const row = (label) => quantisations.find(({ name }) => name === `hf:unsloth/Big-GGUF:${label}`);
  expect(quantisations).toHaveLength(Object.keys(QUANTS).length);
  expect(row("UD-TQ1_0")).toMatchObject({ fits: false, problem: expect.stringContaining("unsupported") });
  expect(row("UD-Q4_K_M").decodeTokensPerSecond).toBe(estimate.decodeTokensPerSecond);
  expect(row("UD-IQ1_M").decodeTokensPerSecond).toBeGreaterThan(row("BF16").decodeTokensPerSecond);
  for (const label of ["UD-Q4_K_M", "UD-IQ2_M"]) {
    const { head, size } = BIG_REPOSITORY[`Big-${label}.gguf`];
    const path = fileWith("sparse.gguf", head);
    truncateSync(path, size);
    const local = await json(["plan", path, "--ram", "8G"]);
    expect(row(label)).toMatchObject({
      bytes: size,
      minimumBytes: local.minimumBytes,
      residentShare: local.residentShare,
    });
    if (label === "UD-Q4_K_M") expect(local).toMatchObject({ ...remote, downloadBytes: 0 });
  }
});

test("plan's figures agree with each other, for any budget", async () => {
  const hub = await mockHub(BIG_REPOSITORY);
  const name = "hf:unsloth/Big-GGUF:Q4_K_M";
  const roomy = await json(["plan", name, "--ram", "4096G"]);
  expect([roomy.budgetBytes, roomy.residentShare, roomy.context]).toEqual([2 ** 42, 1, 32768]);
  expect(hub.sentBytes).toBeLessThan(20e6);
  const { stdout } = await tierwise(["plan", name, "--ram", roomy.minimumBytes]);
  expect(stdout).toMatch(
    new RegExp(`Context +${roomy.minimumContext} tokens[^]*with a context of ${roomy.minimumContext} tokens`),
  );
  const [, keptMib, percent, allGib] = /Experts kept +([\d.]+) MiB, ([\d.]+) % of ([\d.]+) GiB/
    .exec(stdout)
    .map(Number);
  expect((100 * keptMib) / 1024 / allGib).toBeCloseTo(percent, 1);
  expect(Number(/expert cache +([\d.]+) MiB/.exec(stdout)[1])).toBeGreaterThanOrEqual(keptMib);
  await expectRefusal(["run", GGUF, "Hello", "--ram", "4096G"], /this machine allows/);
});

test("plan lists the quantisations when the default is missing or does not fit", async () => {
  const pick = (...labels) =>
    Object.fromEntries(labels.map((label) => [`Big-${label}.gguf`, BIG_REPOSITORY[`Big-${label}.gguf`]]));
  await mockHub(pick("Q8_0", "UD-IQ1_M"));
  expect((await tierwise(["plan", "hf:a/b", "--ram", "16G"])).stdout).toMatch(
    /^Name.*\nhf:a\/b:UD-IQ1_M .* wholly .*\nhf:a\/b:Q8_0 .*% of the experts/,
  );
  await mockHub(pick("Q8_0", "UD-Q4_K_M"));
  expect(await tierwise(["plan", "hf:a/b", "--ram", "1G"])).toEqual({
    code: 1,
    stdout: expect.stringMatching(/Q8_0 .*no: needs/),
    stderr: expect.stringContaining("needs at least"),
  });
});

test("plan without a model suggests some, with no network", async () => {
  const fitting = async (ram) => (await json(["plan", "--ram", ram])).suggestions.filter(({ fits }) => fits);
  expect((await fitting("1G")).map(({ name }) => name)).toEqual([expect.stringContaining("granite")]);
  expect((await fitting("128G")).map(({ residentShare }) => residentShare)).toEqual([1, 1, 1, 1]);
});

test("info, tokenize, pull, plan, list and rm follow one model", async () => {
  const hub = await mockHub({ "m-Q8_0.gguf": readFileSync(GGUF), "m-F16.gguf": readFileSync(GGUF) }, { cdn: true });
  const name = `${hub.url}/owner/repo/blob/main/m-Q8_0.gguf`;
  const before = await json(["info", name]);
  expect(await json(["tokenize", name, "Hello"])).toEqual(await json(["tokenize", GGUF, "Hello"]));
  expect([before.architecture, before.fingerprint, existsSync(before.path)]).toEqual(["llama", null, false]);

  const { path } = await json(["pull", name]);
  expect(await json(["info", name])).toMatchObject({
    path: before.path,
    downloadBytes: 0,
    fingerprint: expect.any(String),
  });
  const { quantisations } = await json(["plan", "hf:owner/repo"]);
  expect(quantisations.filter(({ downloaded }) => downloaded).map((row) => row.name)).toEqual(["hf:owner/repo:Q8_0"]);
  hub.stop();
  expect(await json(["plan", "hf:owner/repo"])).toMatchObject({ architecture: "llama", downloadBytes: 0 });
  const listed = { name: "hf:owner/repo:Q8_0", path, bytes: before.downloadBytes, source: "tierwise" };
  expect(await json(["list"])).toEqual({ models: [listed] });
  expect(await json(["rm", path])).toEqual({ name: listed.name, freedBytes: listed.bytes });
  expect(await json(["ls"])).toEqual({ models: [] });
  await expectRefusal(["rm", listed.name], /did not download/);
});

test("what huggingface_hub, Ollama and LM Studio hold runs offline, with no copy and no write", async () => {
  const hub = await mockHub(releaseOf("llama"));
  const script = "from huggingface_hub import snapshot_download; snapshot_download('owner/Tiny')";
  await promisify(execFile)(PYTHON, ["-c", script], { env: { ...process.env, HF_HUB_DISABLE_TELEMETRY: "1" } });
  storeInOllama("registry.ollama.ai/library/tiny/1b", { model: readFileSync(GGUF) });
  storeInOllama("registry.ollama.ai/library/other/1b", { model: ggufBytes({ "general.architecture": "mamba9" }) });
  writeFiles(process.env.HOME, under(".lmstudio/models/pub/Tiny-GGUF", { "tiny-F32.gguf": readFileSync(GGUF) }));
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  hub.requests = 0;
  const before = stamps();

  const { models } = await json(["list"]);
  expect(models.map(({ name, problem }) => [name, problem])).toEqual([
    ["hf:owner/Tiny", undefined],
    ["lmstudio:pub/Tiny-GGUF:F32", undefined],
    ["ollama:other:1b", expect.stringMatching(/^other:1b has the architecture "mamba9"/)],
    ["ollama:tiny:1b", undefined],
  ]);
  const { tokens } = await json(["run", GGUF, ...ANSWER]);
  for (const { name, path } of models.filter(({ problem }) => !problem)) {
    expect((await json(["run", name, ...ANSWER])).tokens).toEqual(tokens);
    for (const spelling of [name, path]) await expectRefusal(["rm", spelling], /removes only what it downloaded/);
  }
  expect((await json(["pull", "hf:owner/Tiny"])).path).toBe(models[0].path);
  await expectRefusal(["rm", GGUF], /did not download/);
  expect([stamps(), hub.requests, existsSync(homeFolder("models"))]).toEqual([before, 0, false]);
});
