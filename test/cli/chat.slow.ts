import { copyFileSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fixture, scratchFolder } from "../support/files.js";
import { fileWith } from "../support/folders.js";
import { KEYS, startChat } from "./terminal.js";

const { ctrlC, up } = KEYS;
/** Some text, and then the prompt. */
const then = (text) => new RegExp(`${text}.*\\n>$`, "s");
const ANSWERED = then("Answer: 3 tokens");

test("pasted, continued and quoted lines are one message, and a refusal does not end the chat", async () => {
  const { type, leave, saved } = await startChat("--max-tokens 3 --context 256 --session chat");
  await type("Hé 語\r", ANSWERED);
  await type(`${"語".repeat(90)}\r`, then("error: .*256"));
  await type("one\rtwo\\\r", /\n\.\.\.$/);
  await type("three\r", ANSWERED);
  await type('"""\r', /\n\.\.\.$/);
  await type("/a\\\r\r", /\n\.\.\.$/);
  await type('b"""\r', ANSWERED);
  await leave();
  const questions = ["Hé 語", "one\ntwo\nthree", "/a\\\n\nb"];
  expect(await saved("chat")).toEqual(questions.flatMap((text) => [text, "assistant"]));
});

test("the commands work, and a wrong one is not sent", async () => {
  const { type, leave, saved, folder } = await startChat("--max-tokens 3 --system Old");
  expect(await type("/help\r", then("Ctrl-C"))).toMatch(/\/save.*\/load.*\/system.*\/set.*\/file.*\/bye/s);
  await type("/sav x\r", then("error: There is no command /sav"));
  await type("/system\r", then("is: Old"));
  await type('/system """Be\rbrief"""\r', then("is: Be\nbrief"));
  await type("/set temperature hot\r", then("error: temperature must be"));
  await type("/set colour 1\r", then("error: There is no setting colour"));
  await type("/set max-tokens 2\r", then("\nmax-tokens 2"));
  await type("/set think off\r", then("\nthink off"));
  await type("/set\r", then("temperature 0\ntop-k default.*max-tokens 2\nthink off"));

  writeFileSync(join(folder, "my notes.txt"), "\ufeffa\r\nb\r\n", "utf16le");
  writeFileSync(join(folder, "binary"), Buffer.of(1, 0, 2));
  await type("/file missing\r", then("error: .*missing"));
  await type("/file binary\r", then("error: binary is not a text file"));
  await type("/file my\\ notes.txt\r", then("goes with your next message"));
  await type("/etc/hosts?\r", then("Answer: 2 tokens"));
  await type("/save\r", then("error: /save needs"));
  await type("/save binary\r", /Replace it\? \[y\/N\]$/);
  await type("\r", then("Nothing was saved"));
  await type("/save 'a b'\r", then("Saved to a b"));

  await type("/clear\r", then("new conversation"));
  await type("/save empty\r", then("Saved"));
  await type("other\r", then("Answer: 2 tokens"));
  await type("/load a b\r", /not saved. Replace it\? \[y\/N\]$/);
  await type("y\r", then("after turn 1:\n> File my notes.txt.*/etc/hosts"));
  await type("/load binary\r", then("error: .*session"));
  await type("more\r", then("Answer: 2 tokens"));
  await type("/save\r", then("Saved to a b"));
  await leave("/bye\r");
  const first = "File my notes.txt:\n\na\nb\n\n/etc/hosts?";
  expect(await saved("a b")).toEqual(["Be\nbrief", first, "assistant", "more", "assistant"]);
  expect(await saved("empty")).toEqual(["Be\nbrief"]);
  expect([...readFileSync(join(folder, "binary"))]).toEqual([1, 0, 2]);
});

test("history lasts between runs and recalls a paste whole, and a resumed session shows its last turn", async () => {
  const folder = scratchFolder();
  const history = join(folder, "history.json");
  copyFileSync(fixture("history", "v1.json"), history);
  const first = await startChat("--max-tokens 3 --session chat", folder);
  await first.type(up, /^> one↵two$/);
  await first.type("!\r", ANSWERED);
  await first.type("a\rb ↵\r", ANSWERED);
  await first.type(`${up}${up}`, /^> one↵two!$/);
  await first.leave(`${ctrlC}/exit\r`);
  expect(statSync(history).mode & 0o777).toBe(0o600);

  const second = await startChat("--max-tokens 3 --session chat", folder);
  expect(second.greeting).toMatch(/after turn 2:\n> a\nb ↵\n.+\n\/help/s);
  await second.type(`${up}${up}\r`, ANSWERED);
  await second.leave();
  expect(await second.saved("chat")).toEqual(["one\ntwo!", "a\nb ↵", "a\nb ↵"].flatMap((text) => [text, "assistant"]));
});

test("a context that fills up is announced, and the oldest turns can be saved and dropped", async () => {
  const { type, leave, saved, folder } = await startChat("--max-tokens 3 --context 256 --system S --no-history");
  const OFFER = /\[d\]rop the oldest \d+ turns? of \d+, .*\[C\]ancel\?$/;
  const message = (index) => `${index}${"語".repeat(6)}`;
  const screens = [];
  /** Sends messages until one does not fit. */
  const fill = async () => {
    do screens.push(await type(`${message(screens.length)}\r`, /Answer: 3 tokens.*\n>$|ancel\?$/s));
    while (!OFFER.test(screens.at(-1)));
  };
  await fill();
  const answered = screens.length - 1;
  expect(screens[0]).not.toMatch(/full/);
  expect(screens.at(-2)).toMatch(/The context of 256 tokens is \d+ % full/);
  await type(ctrlC, then("not sent"));
  await type(`${up}\r`, OFFER);
  await type("s\r", /which file\?$/);
  await type("whole\r", then("Saved to whole.*Answer: 3 tokens"));
  await type("/save rest\r", then("Saved"));
  await fill();
  await type("d\r", ANSWERED);
  await type("/drop 1\r", then("Dropped the oldest 1 turn"));
  await leave();

  const all = Array.from({ length: answered + 1 }, (_, index) => [message(index), "assistant"]).flat();
  expect(await saved("whole")).toEqual(["S", ...all.slice(0, -2)]);
  const [system, ...rest] = await saved("rest");
  expect([system, ...rest]).toEqual(["S", ...all.slice(-rest.length)]);
  expect(rest.length >= 4 && rest.length < all.length - 2).toBe(true);
  expect(existsSync(join(folder, "history.json"))).toBe(false);
});

test("Ctrl-C stops an answer, clears a line or a quote, and leaves only when it is pressed twice", async () => {
  // The baseline is slow, and a schema leaves the answer no early end.
  const schema = fileWith("schema.json", '{"type":"string","minLength":5000}');
  const { type, leave, saved } = await startChat(`--backend baseline --schema '${schema}' --session chat`);
  await type("Hello\r", /Hello.*"/s);
  await type(ctrlC, then("Stopped"));
  await type(ctrlC, then("Ctrl-C again"));
  await type('"""mistake\r', /\n\.\.\.$/);
  await type(ctrlC, /^>$/);
  await type("mistake", /mistake$/);
  await type(`${ctrlC}/set max-tokens 3\r`, then("\nmax-tokens 3"));
  await type("second\r", ANSWERED);
  await type(ctrlC, then("Ctrl-C again"));
  await leave(ctrlC);
  expect(await saved("chat")).toEqual(["Hello", "assistant", "second", "assistant"]);
});
