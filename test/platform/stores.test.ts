import { existsSync, readdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { filesUnder } from "../../src/platform/folders.js";
import { homeFolder } from "../../src/platform/home.js";
import { parseHubName } from "../../src/platform/hub/name.js";
import { pullModel } from "../../src/platform/hub/pull.js";
import { removeDownload } from "../../src/platform/hub/remove.js";
import { findModel, listModels } from "../../src/platform/stores/catalogue.js";
import { fixture } from "../support/files.js";
import {
  cacheFiles,
  downloaded,
  freshMachine,
  LAYOUTS,
  mockHub,
  named,
  pull,
  storeInOllama,
  under,
  writeFiles,
} from "./mock-hub.js";

const QUANTS = named("m-Q4_K_M.gguf", "m-Q8_0.gguf", "m-UD-Q2_K_XL.gguf");
const only = (name) => ({ [name]: QUANTS[name] });
const RELEASE = named("config.json", "model.safetensors", "tokenizer.json", "chat_template.jinja");
const PARTS = named("Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf");
const OTHER_COMMIT = "abcdef01".repeat(5);
const LIBRARY = "registry.ollama.ai/library";

const inLmStudio = (repo, files) => writeFiles(process.env.HOME, under(`.lmstudio/models/${repo}`, files));
const foreignFiles = () => readdirSync(process.env.HOME, { recursive: true }).sort();
const remove = (name) => removeDownload(parseHubName(name));

beforeEach(freshMachine);

describe("what is already here", () => {
  test.each([
    [RELEASE, "", ""],
    [only("m-Q8_0.gguf"), ":q8_0", "m-Q8_0.gguf"],
    [PARTS, ":Q6_K", "Q6_K/m-Q6_K-00001-of-00002.gguf"],
    [RELEASE, "@12fd25f", ""],
  ])("is used in the Hugging Face cache, with no request and no write (%#)", async (files, suffix, entry) => {
    const hub = await mockHub(files);
    const snapshot = cacheFiles(files, { repo: "Owner/Repo" });
    const before = foreignFiles();
    expect(await pull(hub, suffix, { completes: true })).toBe(join(snapshot, entry));
    expect([hub.requests, foreignFiles(), readdirSync(homeFolder())]).toEqual([0, before, []]);
  });

  test("is used in LM Studio's folder, which drops the repository's own folders", async () => {
    const hub = await mockHub(PARTS);
    inLmStudio("owner/repo", Object.fromEntries(Object.entries(PARTS).map(([name, text]) => [name.slice(5), text])));
    expect(await pull(hub)).toMatch(/lmstudio.*repo.m-Q6_K-00001-of-00002.gguf$/);
    expect(downloaded(hub)).toEqual([]);
  });

  test.each([
    "hf:owner/repo",
    "hf:OWNER/Repo:q4_k_m",
    "hf:owner/repo@main:m-Q4_K_M.gguf",
    "https://huggingface.co/owner/repo/resolve/main/m-Q4_K_M.gguf",
  ])("is found as %s, after another spelling", async (name) => {
    const hub = await mockHub(QUANTS);
    const path = await pull(hub, ":Q4_K_M");
    hub.requests = 0;
    expect([(await pullModel(parseHubName(name))).path, hub.requests]).toEqual([path, 0]);
  });

  test("stands in for the default only when the hub cannot be asked", async () => {
    const hub = await mockHub(QUANTS);
    const path = await pull(hub, ":UD-Q2_K_XL");
    const notices = [];
    hub.intercept = (_, response) => response.writeHead(503).end();
    hub.requests = 0;
    expect(await pull(hub, "", { onNotice: (text) => notices.push(text) })).toBe(path);
    expect([notices, hub.requests]).toEqual([[expect.stringMatching(/^Using hf:owner\/repo:UD-Q2_K_XL.*503/)], 1]);
    expect(await pull(hub, ":Q2_K_XL")).toBe(path);
    hub.intercept = () => false;
    expect(await pull(hub)).toMatch(/m-Q4_K_M.gguf$/);
  });

  test.each([
    ["weights without a template", () => cacheFiles(named("config.json", "model.safetensors", "tokenizer.json"))],
    ["an older snapshot", () => cacheFiles(RELEASE, { commit: OTHER_COMMIT, ref: "" })],
    ["a blob of Ollama's", () => storeInOllama("hf.co/owner/repo/latest", { model: RELEASE["model.safetensors"] })],
  ])("is linked, and only small files are fetched, for %s", async (_, arrange) => {
    const hub = await mockHub({ ...RELEASE, "chat_template.jinja": "a newer template" });
    arrange();
    const before = foreignFiles();
    const folder = await pull(hub);
    expect(downloaded(hub)).toEqual(["chat_template.jinja", "config.json", "tokenizer.json"]);
    expect(readFileSync(join(folder, "model.safetensors"), "utf8")).toBe(RELEASE["model.safetensors"]);
    await remove("hf:owner/repo");
    expect([foreignFiles(), existsSync(folder)]).toEqual([before, false]);
  });

  test("is not linked when only its name and size agree", async () => {
    const hub = await mockHub({ "m.gguf": "new" });
    cacheFiles({ "m.gguf": "old" }, { commit: OTHER_COMMIT, ref: "" });
    expect(readFileSync(await pull(hub), "utf8")).toBe("new");
  });

  test("is downloaded after all when its owner removes it", async () => {
    const hub = await mockHub({ "m.gguf": "weights" });
    const blob = storeInOllama(`${LIBRARY}/m/latest`, { model: "weights" });
    await pull(hub);
    rmSync(blob);
    expect([readFileSync(await pull(hub), "utf8"), existsSync(blob)]).toEqual(["weights", false]);
  });
});

describe("the list", () => {
  test("has every whole model of every store, under a name that finds it", async () => {
    writeFiles(homeFolder("models", "old", "release"), {
      ".pulled.json": readFileSync(fixture("pulls", "v1.json")),
      "m-Q8_0.gguf": "12345",
    });
    const hub = await mockHub({ ...QUANTS, ...named("mmproj-F16.gguf") });
    await pull(hub, ":Q4_K_M");
    await pull(hub, "@v1:Q8_0");
    cacheFiles({ ...only("m-Q4_K_M.gguf"), ...PARTS, ...named("mtp-m-Q8_0.gguf", "half-00001-of-00002.gguf") });
    cacheFiles({ ...PARTS, ...named("a-Q5_0.gguf", "b-Q5_0.gguf") }, { commit: OTHER_COMMIT, ref: "" });
    cacheFiles(RELEASE, { repo: "meta/whole" });
    cacheFiles(named("config.json", "tokenizer.json"), { repo: "meta/tokenizer-only" });
    inLmStudio("pub/My Model", named("m-Q8_0.gguf", "mmproj-F16.gguf", "downloading_m-Q6_K.gguf.part"));
    storeInOllama(`${LIBRARY}/qwen3/8b`, { model: "8b", template: "{{ .Prompt }}", projector: "eyes" });
    storeInOllama("registry.ollama.ai/me/tuned/latest", { model: "tuned" });
    storeInOllama("hf.co/owner/repo/Q8_0", { model: "from the hub" });
    storeInOllama(`${LIBRARY}/kimi/cloud`, {});

    const models = listModels();
    expect(models.map(({ source, name }) => `${source} ${name}`)).toEqual([
      "tierwise hf:old/release:Q8_0",
      "tierwise hf:owner/repo:Q4_K_M",
      "tierwise hf:owner/repo@v1:Q8_0",
      "huggingface hf:meta/whole",
      "huggingface hf:owner/repo:Q6_K",
      "huggingface hf:owner/repo@12fd25f:Q4_K_M",
      "huggingface hf:owner/repo@abcdef0:a-Q5_0.gguf",
      "huggingface hf:owner/repo@abcdef0:b-Q5_0.gguf",
      "lmstudio lmstudio:pub/My Model:Q8_0",
      "ollama ollama:hf.co/owner/repo:Q8_0",
      "ollama ollama:qwen3:8b",
      "ollama ollama:me/tuned:latest",
    ]);
    for (const { name, path } of models) expect(findModel(name).path).toBe(path);
    expect(models[4].bytes).toBe(Object.values(PARTS).join("").length);
  });

  test("is empty, and makes no folder, on a new machine", () => {
    expect([listModels(), foreignFiles(), readdirSync(homeFolder())]).toEqual([[], [], []]);
  });

  test("names a damaged entry, and goes on", () => {
    storeInOllama(`${LIBRARY}/good/latest`, { model: "good" });
    writeFiles(process.env.OLLAMA_MODELS, { [`manifests/${LIBRARY}/bad/latest`]: "{" });
    writeFiles(homeFolder("models"), { "a/b/.pulled.json": '{"version":2}', ".DS_Store": "" });
    rmSync(realpathSync(join(cacheFiles(only("m-Q8_0.gguf")), "m-Q8_0.gguf")));
    const notices = [];
    expect(listModels((text) => notices.push(text)).map(({ name }) => name)).toEqual(["ollama:good:latest"]);
    expect(notices).toEqual([expect.stringContaining("newer tierwise"), expect.stringContaining("not valid JSON")]);
  });

  test("follows LM Studio to the folders that its user chose", () => {
    const { HOME } = process.env;
    writeFiles(HOME, {
      ".lmstudio-home-pointer": `${join(HOME, "moved")}\r\n`,
      "moved/settings.json": JSON.stringify({ downloadsFolder: join(HOME, "big disk") }),
      ...under("big disk/pub/one", only("m-Q8_0.gguf")),
      ...under("big disk/pub/many", QUANTS),
    });
    expect(findModel("lmstudio:pub/one").path).toBe(join(HOME, "big disk", "pub", "one", "m-Q8_0.gguf"));
    expect(() => findModel("lmstudio:pub/many")).toThrow("one of them: lmstudio:pub/many:Q4_K_M, ");
    expect(() => findModel("lmstudio:pub/none")).toThrow("LM Studio has no model pub/none");
  });
});

describe("an ollama: name", () => {
  test.each(["qwen3", "Qwen3:latest", "library/qwen3", `${LIBRARY}/qwen3:latest`])("%s is found", (name) => {
    const path = storeInOllama(`${LIBRARY}/qwen3/latest`, { model: "weights" });
    vi.stubEnv("OLLAMA_MODELS", `"${process.env.OLLAMA_MODELS}"`);
    expect(findModel(`ollama:${name}`)).toMatchObject({ path, title: "qwen3:latest", bytes: 7 });
  });

  test.each([
    ["m", { model: "weights" }, "It has ollama:m:tag."],
    ["other", { model: "weights" }, "fetch it with `ollama pull`"],
    ["m:tag", { tensor: "mlx" }, "has no GGUF"],
    ["m:tag", { model: "weights", adapter: "lora" }, "LoRA adapter"],
  ])("%s is refused with the reason (%#)", (name, layers, message) => {
    storeInOllama(`${LIBRARY}/m/tag`, layers);
    expect(() => findModel(`ollama:${name}`)).toThrow(message);
  });

  test("says that a Modelfile's system prompt is not used", () => {
    storeInOllama(`${LIBRARY}/m/latest`, { model: "weights", system: "Be a pirate." });
    const notices = [];
    findModel("ollama:m", (text) => notices.push(text));
    expect(notices).toEqual([expect.stringContaining("not the system prompt")]);
  });
});

describe("removing", () => {
  const left = () => [...filesUnder(homeFolder("models", "owner", "repo")).keys()];

  test("takes one model, and the side files when the last that uses them goes", async () => {
    const hub = await mockHub({ ...QUANTS, ...named("mmproj-F16.gguf") });
    await pull(hub, ":Q8_0");
    await pull(hub, ":Q2_K_XL");
    await expect(remove("hf:owner/repo")).rejects.toThrow("hf:owner/repo:Q8_0, hf:owner/repo:UD-Q2_K_XL.");
    expect(await remove("hf:Owner/repo:q8_0")).toEqual({ name: "hf:Owner/repo:Q8_0", freedBytes: 22 });
    expect(left()).toEqual(["m-UD-Q2_K_XL.gguf", "mmproj-F16.gguf"]);
    expect(await remove("hf:owner/repo:Q8_0")).toBeUndefined();
    await remove("hf:owner/repo");
    expect(readdirSync(homeFolder("models"))).toEqual([]);
  });

  test("spares what the user put there, and what another model links to", async () => {
    const hub = await mockHub(LAYOUTS.flashNext);
    writeFiles(dirname(await pull(hub, ":UD-Q4_K_XL")), { "notes.txt": "mine", "mine-Q2_K.gguf": "mine" });
    const other = dirname(await pull(hub, ":Q8_0"));
    await remove("hf:owner/repo:UD-Q4_K_XL");
    expect(left().filter((name) => name.startsWith("UD-"))).toEqual([
      "UD-Q4_K_XL/mine-Q2_K.gguf",
      "UD-Q4_K_XL/notes.txt",
    ]);
    expect(readFileSync(join(other, "mmproj-F16.gguf"), "utf8")).toBe("content of mmproj-F16.gguf");
  });

  test.each([
    [{ ".pulled.json": readFileSync(fixture("pulls", "v1.json")), "m-Q8_0.gguf": "12345" }, ":Q8_0"],
    [named("Q6_K/m-Q6_K-00001-of-00003.gguf", "Q6_K/m-Q6_K-00002-of-00003.gguf.partial"), ":Q6_K"],
    [named("config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors.partial"), ""],
  ])("takes a download of the first release, or an unfinished one (%#)", async (files, quant) => {
    writeFiles(homeFolder("models", "owner", "repo"), files);
    expect((await remove(`hf:owner/repo${quant}`)).freedBytes).toBeGreaterThan(0);
    expect(readdirSync(homeFolder("models"))).toEqual([]);
  });

  test("never follows a receipt out of its folder", async () => {
    const receipt = { version: 1, model: "m.gguf", sizes: { "m.gguf": 1 }, sideFiles: ["../../mine"] };
    writeFiles(homeFolder("models"), { mine: "mine", "owner/repo/.pulled.json": JSON.stringify(receipt) });
    await remove("hf:owner/repo");
    expect(readdirSync(homeFolder("models"))).toEqual(["mine"]);
  });
});
