// Files and folders as people have them, through the real command. It needs Linux, for `setpriv` and /dev/full.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { mockHub } from "../platform/mock-hub.js";
import { fixture, scratchFolder } from "../support/files.js";
import { fileWith, folderWith } from "../support/folders.js";
import { json, MAIN, tierwise } from "./support.js";

const MODEL = fixture("models", "qwen3_moe");
const GREEDY = ["--temperature", 0, "--max-tokens", 4, "--threads", 1, "--gpu", "off"];
const PROMPT = "Hé\n語";
const answerOf = async (args, input) => {
  const { tokens, usage } = await json(["run", ...args, ...GREEDY], input);
  return { tokens, promptTokens: usage.promptTokens };
};
const expected = await answerOf([MODEL, PROMPT]);

const withCrlf = (content) => `\ufeff${content.replaceAll("\n", "\r\n")}`;
const SAVED_AS = {
  "UTF-8": (content) => Buffer.from(withCrlf(content)),
  "UTF-16LE": (content) => Buffer.from(withCrlf(content), "utf16le"),
  "UTF-16BE": (content) => Buffer.from(withCrlf(content), "utf16le").swap16(),
};

test.each(Object.keys(SAVED_AS))(
  "a model's settings and a piped prompt may be %s, with a BOM and CRLF",
  async (name) => {
    const texts = ["config", "generation_config", "tokenizer", "tokenizer_config"].map((stem) => [
      `${stem}.json`,
      JSON.stringify(JSON.parse(readFileSync(join(MODEL, `${stem}.json`))), null, 1),
    ]);
    texts.push(["chat_template.jinja", JSON.parse(texts.at(-1)[1]).chat_template]);
    const folder = folderWith(Object.fromEntries(texts.map(([file, content]) => [file, SAVED_AS[name](content)])));
    cpSync(join(MODEL, "model.safetensors"), join(folder, "model.safetensors"));
    expect(await answerOf([folder], SAVED_AS[name](PROMPT))).toEqual(expected);
  },
);

test("tokenize reads UTF-16 as text, and run says when a prompt is in a code page", async () => {
  const file = fileWith("text", Buffer.from(`\ufeff${PROMPT}`, "utf16le"));
  expect(await json(["tokenize", MODEL, "--file", file])).toEqual(await json(["tokenize", MODEL, PROMPT]));
  const { stderr } = await tierwise(["run", MODEL, ...GREEDY], Buffer.from("café", "latin1"));
  expect(stderr).toMatch(/not plain UTF-8/);
});

test("a hub's cache of links into hash-named blobs runs, and converts, under odd names", async () => {
  const root = join(scratchFolder(), "Modèles 模型 2 #100%");
  const snapshot = join(root, "snapshots", "main");
  mkdirSync(snapshot, { recursive: true });
  for (const [i, name] of readdirSync(MODEL).entries()) {
    cpSync(join(MODEL, name), join(root, "blobs", `abc${i}`));
    symlinkSync(join("..", "..", "blobs", `abc${i}`), join(snapshot, name));
  }
  const files = ["--session", join(root, "é 語.session"), "--heat", join(root, "é 語.heat")];
  expect(await answerOf([join(snapshot, "model.safetensors"), PROMPT, "--expert-cache", 0, ...files])).toEqual(
    expected,
  );
  expect([files[1], files[3]].map(existsSync)).toEqual([true, true]);
  expect((await tierwise(["convert", snapshot, join(root, "packed é")])).code).toBe(0);
  expect(await answerOf([join(root, "packed é"), PROMPT])).toEqual(expected);
});

async function node(script, args, home) {
  const env = { ...process.env, TIERWISE_HOME: home, HF_TOKEN: "" };
  const child = spawn("sh", ["-c", script, "sh", process.execPath, ...args.map(String)], { env });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  expect(stderr).not.toMatch(/^\s+at /m);
  return { stdout, stderr, code };
}

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true }).flatMap((entry) => (entry.isFile() ? entry.name : []));

describe.each([
  {
    trouble: "is read-only",
    // Root obeys permissions once it has given up the right not to.
    script: `exec ${process.getuid() === 0 ? "setpriv --inh-caps=-dac_override --bounding-set=-dac_override" : ""} "$@"`,
    mode: 0o555,
    cause: "permission is denied",
  },
  { trouble: "takes no more bytes", script: 'ulimit -f 0; exec "$@"', mode: 0o755, cause: "it would be larger" },
])("a folder that $trouble", ({ script, mode, cause }) => {
  function troubled(folder = scratchFolder()) {
    chmodSync(folder, mode);
    onTestFinished(() => chmodSync(folder, 0o755));
    return folder;
  }
  const command = (args, home = scratchFolder()) => node(script, [MAIN, ...args], home);

  test("as the home costs the heat and the saved prefixes, with a notice each, and not the answer", async () => {
    const home = troubled();
    const args = ["run", MODEL, "語 ".repeat(80), ...GREEDY, "--context", 512, "--prefix-disk", "1G", "--json"];
    const { stdout, stderr, code } = await command(args, home);
    expect([code, JSON.parse(stdout).tokens.length]).toEqual([0, 4]);
    expect(stderr).toMatch(new RegExp(`Heat is not saved.*${cause}`));
    expect(stderr).toMatch(new RegExp(`state was not saved.*${cause}`));
    expect(filesIn(home)).toEqual([]);
  });

  test("keeps the session that it has", async () => {
    const folder = scratchFolder();
    const path = join(folder, "chat");
    await answerOf([MODEL, PROMPT, "--session", path]);
    const before = readFileSync(path);
    troubled(folder);
    const { stderr, code } = await command(["run", MODEL, "More", ...GREEDY, "--heat", "off", "--session", path]);
    expect([code, stderr]).toEqual([1, expect.stringContaining(`Cannot write ${path}: ${cause}`)]);
    expect([filesIn(folder), readFileSync(path)]).toEqual([["chat"], before]);
  });

  test("refuses a conversion, and leaves nothing in the way of the next", async () => {
    const folder = troubled();
    const { stderr, code } = await command(["convert", MODEL, join(folder, "out")]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(new RegExp(`Cannot write .*${cause}`))]);
    expect(filesIn(folder)).toEqual([]);
  });

  test("refuses a download, and serves one that is complete", async () => {
    const hub = await mockHub({ "m.gguf": "weights" });
    const source = `import { pullModel } from "${new URL("../../dist/platform/hub/pull.js", import.meta.url)}";
      console.log(await pullModel({ repo: "a/b" }, { hubUrl: "${hub.url}" }).then(({ path }) => path, String));`;
    const pull = async (how, home) => (await node(how, ["--input-type=module", "-e", source], home)).stdout.trim();
    const empty = troubled();
    expect(await pull(script, empty)).toMatch(new RegExp(`^TierwiseError: Cannot write .*${cause}`));
    expect(filesIn(empty)).toEqual([]);

    const home = scratchFolder();
    const path = await pull('exec "$@"', home);
    for (const folder of [home, join(path, "..")]) troubled(folder);
    expect([await pull(script, home), readFileSync(path, "utf8")]).toEqual([path, "weights"]);
  });
});

test("a full disk under the logits, or under standard output, is named", async () => {
  const home = scratchFolder();
  const logits = await node('exec "$@"', [MAIN, "eval", MODEL, "--tokens", "1,2", "--logits-out", "/dev/full"], home);
  const answer = await node('exec "$@" >/dev/full', [MAIN, "run", MODEL, PROMPT, ...GREEDY], home);
  for (const { code, stderr } of [logits, answer]) {
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^error: Cannot write .*(disk is full|no space left)/m)]);
  }
});
