import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { printable } from "../../src/cli/output.js";
import { fixture, scratchFolder } from "../support/files.js";
import { expectRefusal, json, start, tierwise } from "./support.js";

const MODEL = fixture("models", "qwen3_5_moe", "model.gguf");
const RUN = ["run", MODEL, "--temperature", 0, "--max-tokens", 6];

test("takes its prompt from an argument, a file or a pipe, and prints only the answer", async () => {
  const file = join(scratchFolder(), "prompt");
  writeFileSync(file, "Hello");
  const answer = await json([...RUN, "Hello"]);
  expect(answer).toMatchObject({ finishReason: "length", thinking: "", tokens: { length: 6 } });
  expect((await json([...RUN, "--prompt-file", file])).tokens).toEqual(answer.tokens);
  const { stdout, stderr } = await tierwise(RUN, "Hello");
  expect(stdout).toBe(printable(answer.text).replace(/\n?$/, "\n"));
  expect(stderr).toMatch(/Answer: 6 tokens at/);
});

test("a schema's file keeps every digit, and its keys in their order", async () => {
  const [file, value] = [join(scratchFolder(), "schema"), '{"2":9007199254740993,"1":1.0}'];
  writeFileSync(file, `{"const":${value}}`);
  const answer = await json(["run", MODEL, "--raw", "Hello", "--schema", file]);
  expect(answer.text.replace(/\s/g, "")).toBe(value);
});

test("a prompt file from Windows gives the same prompt", async () => {
  const file = join(scratchFolder(), "prompt");
  writeFileSync(file, "\ufeffHello\r\nworld", "utf16le");
  const [fromFile, typed] = [await json([...RUN, "--prompt-file", file]), await json([...RUN, "Hello\nworld"])];
  expect([fromFile.usage.promptTokens, fromFile.tokens]).toEqual([typed.usage.promptTokens, typed.tokens]);
});

test.each([[[]], [["--raw"]]])("a session continues in a second run, with %j", async (mode) => {
  const flags = [...RUN, ...mode, "--session", join(scratchFolder(), "chat")];
  const first = await json([...flags, "Hello"]);
  const { usage } = await json([...flags, " again"]);
  expect(usage.promptTokens).toBeGreaterThan(first.usage.promptTokens + 6);
  expect(usage.cachedTokens).toBeGreaterThan(0);
});

test("a file that is no session is refused and kept", async () => {
  const file = join(scratchFolder(), "notes");
  writeFileSync(file, "My notes");
  await expectRefusal([...RUN, "Hello", "--session", file], /not a tierwise session/);
  expect(readFileSync(file, "utf8")).toBe("My notes");
});

test.each([
  [RUN, /There is no prompt/],
  [[...RUN, "Hi", "--top-p", 2], /--top-p must be a number from 0 to 1, not 2/],
  [[...RUN, "Hi", "--raw", "--system", "Be brief."], /--raw.*cannot be used with.*--system/],
  [[...RUN, "Hi", "--session", join("absent", "chat")], /Cannot write absent.chat/],
  [[...RUN, "", "--raw"], /The prompt is empty/],
])("refusal %# names its cause", (args, message) => expectRefusal(args, message));

test("a closed pipe ends it quietly", async () => {
  const child = start([...RUN, "Hello"]);
  child.stdin.end();
  child.stdout.destroy();
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, "exit")]);
  expect(stderr).not.toMatch(/EPIPE|error/i);
  expect(code).toBe(0);
});

test("a model's text cannot command the terminal", () => {
  expect(printable("a\x1b]52;c;x\x07\x9b2J\r\n\tb語")).toBe("a␛]52;c;x␇\ufffd2J\n\tb語");
});
