import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { expectRefusal, json, MAIN, start } from "../cli/support.js";
import { contentsOf, gaussianModel, newFolder, pack } from "../convert/support.js";
import { GREEDY, HYBRID, open, read, user } from "../library/support.js";
import { fileWith } from "../support/folders.js";

const RUN = ["run", HYBRID, "--temperature", 0, "--max-tokens", 4, "--threads", 1];
const summary = ({ tokens, usage }) => [tokens, usage.promptTokens];

test("a pipe, a file and an argument are all used, in that order", async () => {
  const file = fileWith("prompt", "Filed\n");
  const expected = summary(await json([...RUN, "Piped\n\nFiled\n\nAsked"]));
  expect(summary(await json([...RUN, "Asked", "--prompt-file", file], "Piped\n"))).toEqual(expected);
  expect(summary(await json([...RUN, "Asked", "--prompt-file", "-"], "Piped\n\nFiled"))).toEqual(expected);
  const slow = [
    "-c",
    '(sleep 4; printf "Piped\n\nFiled") | "$@"',
    "sh",
    process.execPath,
    MAIN,
    ...RUN,
    "Asked",
    "--json",
  ];
  expect(summary(JSON.parse(spawnSync("sh", slow.map(String)).stdout))).toEqual(expected);
});

test("an input that a parent leaves open and silent is left out, with a notice", async () => {
  const child = start([...RUN, "Asked"]);
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, "exit")]);
  expect([code, stderr]).toEqual([0, expect.stringContaining("Standard input gave nothing")]);
});

test.each(["", "\ufeff\r\n"])("a prompt file of %j is refused", (content) =>
  expectRefusal([...RUN, "--prompt-file", fileWith("prompt", content)], /prompt is empty\. Write/),
);

test.each([24, 40, 64, 100])("with only %i files it answers, or says so without a stack trace", (files) => {
  const limited = ["-c", `ulimit -n ${files}; exec "$@"`, "sh", process.execPath, MAIN, ...RUN.map(String), "Hi"];
  const { status, stderr } = spawnSync("sh", limited, { encoding: "utf8" });
  expect([status, stderr]).toEqual(
    status === 0 ? [0, stderr] : [1, expect.stringMatching(/^error: .*open.*files.*\n$/)],
  );
});

test("a suspended conversion keeps its lock, however old the file", async () => {
  const [source, out] = [gaussianModel({ experts: 16, layers: 4 }), newFolder()];
  const args = ["convert", source, out, "--experts", "vq3r", "--threads", 1];
  const first = start(args);
  onTestFinished(() => first.kill("SIGKILL"));
  while (!existsSync(out) || readdirSync(out).length < 2) await sleep(1);
  first.kill("SIGSTOP");
  await sleep(100);
  utimesSync(join(out, ".lock"), 0, 0);
  const before = contentsOf(out);
  const second = start(args);
  expect(String(await once(second.stderr, "data"))).toContain("Waiting for another conversion");
  await sleep(500);
  expect(contentsOf(out)).toEqual(before);
  first.kill("SIGKILL");
  expect(await once(second, "exit")).toEqual([0, null]);
  expect(contentsOf(out)).toEqual(contentsOf(await pack(source, { experts: "vq3r" })));
});

test("the library takes proxies and stray functions, and refuses a huge message before it copies it", async () => {
  const model = await open(HYBRID);
  const expected = await read(model.chat([user("Hello")], GREEDY));
  const wrapped = new Proxy([new Proxy({ ...user("Hello"), render() {} }, {})], {});
  expect((await read(model.chat(wrapped, GREEDY))).tokens).toEqual(expected.tokens);
  const huge = "word ".repeat(20_000_000);
  for (const parts of [model.chat([user(huge)]), model.complete(huge), model.complete(Array(2e6).fill(1))]) {
    await expect(read(parts)).rejects.toMatchObject({ code: "context_overflow" });
  }
  const history = [user("Hi"), { role: "assistant", content: "", reasoning: huge }, user("More")];
  await expect(read(model.chat(history))).rejects.toMatchObject({ code: "too_large" });
});
