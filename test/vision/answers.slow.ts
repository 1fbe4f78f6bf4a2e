import { copyFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { json } from "../cli/support.js";
import { GREEDY, open, PLAIN, read } from "../library/support.js";
import { serveProcess } from "../server/process.js";
import { fixture, scratchFolder } from "../support/files.js";
import { asking, dataUrl, EXACT, EXPECTED, FOLDER, GGUF, RESIZED, visionFile } from "./support.js";

const { chat } = EXPECTED;
const [BEFORE, AFTER] = [chat.messages[0].content[0].text, chat.messages[0].content[2].text];
const MIRRORED = await sharp(EXACT).flop().png().toBuffer();
const LONG = "the model is needed every time ".repeat(12);
const EXACTLY = ["--precision", "exact", "--threads", 1, "--heat", "off", "--context", 512];

test("two pictures of one size share no state, in RAM, on disk or after a restart", async () => {
  const ask = (model, file) => read(model.chat([asking(file, LONG)], GREEDY));
  const alone = await ask(await open(GGUF), MIRRORED);
  const first = await open(GGUF, { prefixDisk: "64M" });
  const original = await ask(first, EXACT);
  expect(original.tokens).not.toEqual(alone.tokens);
  const inRam = await open(GGUF);
  await ask(inRam, EXACT);
  await first.close();
  const restarted = await open(GGUF, { prefixDisk: "64M" });
  for (const model of [inRam, restarted])
    expect(await ask(model, MIRRORED)).toMatchObject({ tokens: alone.tokens, usage: { cachedTokens: 0 } });
  const again = await ask(restarted, EXACT);
  expect(again.tokens).toEqual(original.tokens);
  expect(again.usage.cachedTokens).toBeGreaterThan(again.usage.promptTokens - 8);
});

test("a session keeps its pictures, and a follow-up needs no tower", async () => {
  const [folder, options] = [scratchFolder(), { imageMaxTokens: 12 }];
  const [path, mmproj] = [join(folder, "chat.session"), join(folder, "tower.gguf")];
  copyFileSync(visionFile("mmproj-model.gguf"), mmproj);
  const [first, second] = [await open(GGUF, { ...options, mmproj }), await open(GGUF, { ...options, mmproj })];
  const session = first.createSession();
  const asked = [asking(EXACT, RESIZED, LONG)];
  const { usage } = await read(session.chat(asked, GREEDY));
  expect(first.countTokens(asked)).toBe(usage.promptTokens);
  await session.save(path);
  expect(readFileSync(path).readUInt32LE(8)).toBe(2);
  const expected = await read(session.chat("and the sum", GREEDY));

  // The second load has never read its tower, and now cannot.
  rmSync(mmproj);
  const resumed = await read((await second.loadSession(path)).chat("and the sum", GREEDY));
  expect(resumed.tokens).toEqual(expected.tokens);
  for (const turn of [expected, resumed]) expect(turn.usage.cachedTokens).toBeGreaterThan(usage.promptTokens - 8);
  await expect(read(second.chat([asking(MIRRORED)], GREEDY))).rejects.toThrow(/tower\.gguf/);
});

test("a session of version 2 opens", async () => {
  const session = await (await open(GGUF)).loadSession(fixture("sessions", "version-2.session"));
  expect(session.messages[0]).toEqual(asking(EXACT, "what"));
  expect((await read(session.chat("and", GREEDY))).usage.promptTokens).toBeGreaterThan(12);
});

test("answers with pictures share passes, and a damaged one fails alone", async () => {
  const model = await open(FOLDER, { parallel: 3, chunk: 8, imageMaxTokens: 12 });
  const options = { temperature: 0, maxTokens: chat.max_tokens };
  const conversations = [chat.messages, [asking(EXACT.subarray(0, 999))], [asking(MIRRORED, RESIZED, EXACT)]];
  const [good, damaged, other] = await Promise.allSettled(
    conversations.map((messages) => read(model.chat(messages, options))),
  );
  expect(good.value.tokens).toEqual(chat.greedy);
  expect(damaged.reason).toMatchObject({
    code: "invalid_input",
    message: expect.stringMatching(/^Picture 1 is damaged/),
  });
  expect(other.value.tokens).toEqual((await read((await open(GGUF)).chat(conversations[2], options))).tokens);
  await expect(read((await open(PLAIN)).chat(chat.messages))).rejects.toThrow(/no vision tower/);
});

test("run --image sends its pictures before the prompt", async () => {
  const images = ["exact.png", "resized.png"].flatMap((name) => ["--image", visionFile(name)]);
  const { tokens } = await json(["run", GGUF, "what", ...images, ...EXACTLY, "--temperature", 0, "--max-tokens", 8]);
  expect(tokens).toEqual((await read((await open(GGUF)).chat([asking(EXACT, RESIZED, "what")], GREEDY))).tokens);
});

describe("the server", () => {
  let server: Awaited<ReturnType<typeof serveProcess>>;
  beforeAll(async () => {
    server = await serveProcess(GGUF, [...EXACTLY, "--prefix-disk", 0]);
  });
  afterAll(() => server?.stop());
  const ASK = { model: "model", temperature: 0 };
  const block = (file) => ({
    type: "image",
    source: { type: "base64", media_type: "image/png", data: file.toString("base64") },
  });
  const between = (picture, type = "text") => [
    { role: "user", content: [{ type, text: BEFORE }, picture, { type, text: AFTER }] },
  ];

  test("gives the reference's answer in each API", async () => {
    const { openai, anthropic, post } = server;
    const { max_tokens } = chat;
    const completion = await openai.chat.completions.create({ ...ASK, messages: chat.messages, max_tokens });
    expect([completion.choices[0].message.content, completion.usage.prompt_tokens]).toEqual([
      chat.text,
      chat.prompt_tokens,
    ]);
    const input = between({ type: "input_image", image_url: dataUrl(EXACT) }, "input_text");
    expect((await openai.responses.create({ ...ASK, input, max_output_tokens: max_tokens })).output_text).toBe(
      chat.text,
    );
    const messages = between(block(EXACT));
    expect((await anthropic.messages.create({ ...ASK, messages, max_tokens })).content[0].text).toBe(chat.text);
    expect((await anthropic.messages.countTokens({ model: "model", messages })).input_tokens).toBe(chat.prompt_tokens);
    expect((await openai.models.list()).data[0].capabilities).toContain("vision");

    const first = await openai.chat.completions.create({ ...ASK, messages: [asking(EXACT, AFTER)], max_tokens });
    const images = [EXACT.toString("base64")];
    const ollama = async (path, body) =>
      (
        await post(path, {
          model: "model",
          stream: false,
          options: { temperature: 0, num_predict: max_tokens },
          ...body,
        })
      ).json();
    const { message } = await ollama("/api/chat", { messages: [{ role: "user", content: AFTER, images }] });
    const { response } = await ollama("/api/generate", { prompt: AFTER, images });
    expect([message.content, response]).toEqual(Array(2).fill(first.choices[0].message.content));
  });

  test("shows a tool's picture, or a note if it is none", async () => {
    const textOf = async (content) => {
      const messages = [
        { role: "user", content: "what" },
        { role: "assistant", content: [{ type: "tool_use", id: "a", name: "look", input: {} }] },
        { role: "user", content: [{ type: "tool_result", tool_use_id: "a", content }] },
      ];
      return (await server.anthropic.messages.countTokens({ model: "model", messages })).input_tokens;
    };
    expect((await textOf([block(EXACT)])) - (await textOf([block(RESIZED)]))).toBe(12 - 10);
    expect(await textOf([block(Buffer.from("no"))])).toBe(
      await textOf("[The tool returned a picture, which this model cannot read.]"),
    );
  });

  test.each([
    ["a path", visionFile("exact.png"), /no URL or path is fetched/],
    ["bad base64", "data:image/png;base64,%%%", /not valid base64/],
    ["half a file", dataUrl(EXACT.subarray(0, 999)), /Picture 1 is damaged/],
  ])("refuses %s, and stays well", async (_, url, message) => {
    const response = await server.post("/v1/chat/completions", {
      ...ASK,
      messages: between({ type: "image_url", image_url: { url } }),
    });
    expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringMatching(message)]);
    expect((await fetch(`${server.url}/health`)).status).toBe(200);
  });
});
