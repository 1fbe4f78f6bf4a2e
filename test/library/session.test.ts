import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { describe, expect, test } from "vitest";
import { identityOf } from "../../src/formats/identity.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { fixture, scratchFolder } from "../support/files.js";
import { u32 } from "../support/gguf.js";
import { GREEDY, HYBRID, open, PLAIN, read, user } from "./support.js";

const SYSTEM = { role: "system", content: "Be brief." };
const newPath = () => join(scratchFolder(), "chat.session");

async function savedChat(model) {
  const session = model.createSession([SYSTEM]);
  await read(session.chat("Hello", GREEDY));
  const path = newPath();
  await session.save(path);
  return { session, path };
}

describe.each([
  ["recurrent", HYBRID],
  ["attention-only", PLAIN],
])("a %s model's session", (_, modelPath) => {
  test("goes on in another load as it would have, from its state", async () => {
    const { session, path } = await savedChat(await open(modelPath));
    const loaded = await (await open(modelPath, { context: 200 })).loadSession(path);
    expect(loaded.messages).toEqual(session.messages);
    const [expected, actual] = [await read(session.chat("More", GREEDY)), await read(loaded.chat("More", GREEDY))];
    expect(actual.tokens).toEqual(expected.tokens);
    expect(actual.usage.cachedTokens).toBe(expected.usage.cachedTokens);
    expect(actual.usage.cachedTokens).toBeGreaterThan(10);
  });

  test("continues raw text from the very tokens that were generated", async () => {
    const model = await open(modelPath);
    const whole = await read(model.complete("Once upon", { ...GREEDY, maxTokens: 16 }));
    const session = model.createSession();
    await read(session.complete("Once upon", GREEDY));
    const path = newPath();
    await session.save(path);
    const { tokens, usage } = await read((await (await open(modelPath)).loadSession(path)).complete("", GREEDY));
    expect(tokens).toEqual(whole.tokens.slice(8));
    expect(usage.cachedTokens).toBe(usage.promptTokens - 1);
  });

  test("is still right when another chat ran before it was saved", async () => {
    const model = await open(modelPath);
    const { session, path } = await savedChat(model);
    await read(model.chat([user("Something else")], GREEDY));
    await session.save(path);
    const loaded = await (await open(modelPath)).loadSession(path);
    expect((await read(loaded.chat("More", GREEDY))).tokens).toEqual((await read(session.chat("More", GREEDY))).tokens);
  });
});

test("keeps an answer as far as it was read, and forgets a turn without one", async () => {
  const session = (await open(HYBRID, { context: 100 })).createSession();
  await expect(read(session.chat("word ".repeat(200)))).rejects.toThrow(/context holds 100/);
  expect(session.messages).toEqual([]);
  let shown = "";
  for await (const part of session.chat("Hello", { temperature: 0 })) {
    shown = part.text;
    await expect(read(session.chat("Meanwhile"))).rejects.toThrow(/still answering/);
    break;
  }
  expect(session.messages).toEqual([user("Hello"), { role: "assistant", content: shown }]);
  await expect(read(session.complete("raw"))).rejects.toThrow(/holds a chat/);
});

test("with another precision the conversation is kept and computed again", async () => {
  const { session, path } = await savedChat(await open(HYBRID));
  const notices = [];
  const model = await open(HYBRID, { precision: "high", onNotice: (notice) => notices.push(notice) });
  const loaded = await model.loadSession(path);
  expect(loaded.messages).toEqual(session.messages);
  expect(notices.join()).toMatch(/precision exact.*computed again/);
  expect((await read(loaded.chat("More", GREEDY))).usage.cachedTokens).toBe(0);
});

test("refuses a newer, foreign, damaged or other model's file, and stays usable", async () => {
  const model = await open(HYBRID);
  const { session, path } = await savedChat(model);
  await expect((await open(PLAIN)).loadSession(path)).rejects.toThrow(/belongs to another model/);
  const good = readFileSync(path);
  const flipped = (offset) => good.map((byte, i) => (i === offset ? byte ^ 2 : byte));
  for (const [bytes, message] of [
    [flipped(8), /format version 3.*Update tierwise/],
    [Buffer.from("My notes"), /not a tierwise session/],
    [good.subarray(0, 10), /damaged/],
    [good.subarray(0, -1), /damaged: it has \d+ bytes/],
    [flipped(40), /damaged: its header/],
    [flipped(good.length >> 2), /damaged: its state/],
    [flipped(good.length - 1), /damaged: its state/],
  ]) {
    writeFileSync(path, bytes);
    await expect(model.loadSession(path)).rejects.toThrow(message);
  }
  const fresh = (await open(HYBRID)).createSession(session.messages);
  expect((await read(session.chat("More", GREEDY))).tokens).toEqual((await read(fresh.chat("More", GREEDY))).tokens);
});

test("reads a file of version 1, whose state is used only if it names these very weights", async () => {
  const notices = [];
  const model = await open(HYBRID, { onNotice: (notice) => notices.push(notice) });
  const released = fixture("sessions", "version-1.session");
  const loaded = await model.loadSession(released);
  expect(loaded.messages.map(({ role }) => role)).toEqual(["user", "assistant"]);
  expect(notices.join()).toMatch(/does not say exactly which weights.*computed again/);
  const computed = await read(loaded.chat("More", GREEDY));
  expect(computed.usage.cachedTokens).toBe(0);

  // The same state's bytes, under a header that names the weights.
  const file = readFileSync(released);
  const end = 20 + file.readUInt32LE(12);
  const header = JSON.parse(file.subarray(20, end));
  header.model.identity = identityOf(openCheckpoint(HYBRID));
  const json = Buffer.from(JSON.stringify(header));
  const path = join(scratchFolder(), "named");
  writeFileSync(
    path,
    Buffer.concat([file.subarray(0, 12), u32(json.length), u32(crc32(json)), json, file.subarray(end)]),
  );
  const { tokens, usage } = await read((await (await open(HYBRID)).loadSession(path)).chat("More", GREEDY));
  expect(usage.cachedTokens).toBeGreaterThan(0);
  expect(tokens).toEqual(computed.tokens);
});

test("an answer that was cut short goes on in the same message, and a bias steers it", async () => {
  const model = await open(PLAIN);
  const [y, z] = model.tokenize("y").concat(model.tokenize("z"));
  const session = model.createSession();
  await read(session.chat("Hi", { maxTokens: 2, logitBias: { [y]: 100 } }));
  const { text, usage } = await read(
    session.chat([], { maxTokens: 1, logitBias: { [z]: 100 }, continueFinalMessage: true }),
  );
  expect([text, session.messages]).toEqual(["z", [user("Hi"), { role: "assistant", content: "yyz" }]]);
  expect(usage.promptTokens).toBe(model.countTokens([user("Hi")]) + model.tokenize("yy").length);
});
