import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { History } from "../../src/cli/chat/history.js";
import { isQuoteOpen, parseEntry } from "../../src/cli/chat/syntax.js";
import { fixture, scratchFolder } from "../support/files.js";
import { fileWith } from "../support/folders.js";

test.each([
  ["/set  top-k 3 ", { command: "set", text: "top-k 3" }],
  ['/system """a\nb"""', { command: "system", text: "a\nb" }],
  ["/usr/bin is what?", { text: "/usr/bin is what?" }],
  ["// a comment\n/* another */", { text: "// a comment\n/* another */" }],
  ['"""\n  /bye \\\nx\n"""', { text: "  /bye \\\nx" }],
  ["  a\\\nb", { text: "  a\nb" }],
  ['"""A module."""\nimport os', { text: '"""A module."""\nimport os' }],
])("%j is read as %j", (typed, entry) => expect(parseEntry(typed)).toEqual(entry));

test.each([
  [['"""'], false, true],
  [['"""one line"""'], false, false],
  [['"""A module."""', "import os"], false, false],
  [['"""', "def f():", '  """Pasted."""'], true, true],
  [['"""', 'What is """ for?'], true, true],
  [['"""', 'What is """ for?', '"""'], true, false],
])("after %j, with a quote open before: %s, one is open: %s", (lines, wasOpen, isOpen) => {
  expect(isQuoteOpen(lines, wasOpen)).toBe(isOpen);
});

test("a history of version 1 opens, two chats share a file, and a huge message displaces nothing", () => {
  expect(new History(fixture("history", "v1.json")).messages).toEqual(["one\ntwo", "/set seed 7", "Hé 語"]);
  const path = join(scratchFolder(), "new", "history.json");
  const [first, second] = [new History(path), new History(path)];
  for (const text of ["a", "b", "a", "x".repeat(2 ** 20)]) (text === "b" ? second : first).add(text);
  expect(new History(path).messages).toEqual(["a", "b"]);
});

test.each([
  ['{"version":2}', /newer tierwise/],
  ['{"version":1,"messages":[1]}', /not a history/],
  ['{"version":1,', /not valid JSON/],
])("the history %s is left as it is, with one note", (content, note) => {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const path = fileWith("history.json", content);
  const history = new History(path);
  history.add("kept for this run");
  expect([history.messages, readFileSync(path, "utf8")]).toEqual([["kept for this run"], content]);
  expect(write.mock.calls).toEqual([[expect.stringMatching(note)]]);
});
