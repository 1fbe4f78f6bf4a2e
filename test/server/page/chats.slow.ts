import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ContextOverflow, TierwiseError } from "../../../src/errors.js";
import { fixture } from "../../support/files.js";
import { BODIES, finish, gate, say, scripted, serve, think } from "../support.js";
import { openTab, sent, shown, visit, withBrowser } from "./support.js";

withBrowser();

const answer = (text) => [say(text), finish()];
const TITLES = ".entry span:first-child";

test("neither Stop, nor a key after it, nor a reload loses a chat or a draft", async () => {
  const { url, asked } = await serve(scripted([say("So far"), gate().wait]));
  const { page, box, button, ask, all, last } = await visit(url);
  await ask("One");
  await shown(() => last(".markdown")).toBe("So far");
  await box.fill("Draft");
  await button("Stop").dblclick();
  await shown(() => asked[0].options.signal.aborted).toBe(true);
  expect([await box.inputValue(), asked.length]).toEqual(["Draft", 1]);

  await box.press("Tab");
  await page.keyboard.press("Enter");
  await shown(() => all(".markdown")).toEqual(["So far", "So far"]);
  // While an answer runs, the same keys do nothing.
  await box.press("Tab");
  await page.keyboard.press("Enter");
  await button("Stop").click();
  await page.keyboard.type(" x");
  expect(await box.inputValue()).toBe(" x");
  await shown(() => all("article .note")).toEqual(["Stopped", "Stopped"]);

  await ask("Three");
  await shown(async () => (await all(".markdown")).length).toBe(3);
  await box.fill("Unsent");
  const dialogs = [];
  page.on("dialog", (dialog) => dialogs.push(dialog.type()) && dialog.accept());
  await page.reload();
  await shown(() => all(".question, .markdown")).toEqual(["One", "So far", "Draft", "So far", "Three", "So far"]);
  expect([await box.inputValue(), dialogs]).toEqual(["Unsent", ["beforeunload"]]);
  await button("Retry").waitFor();
});

test("chats are listed, go on in the background, show in other tabs, and are deleted only deliberately", async () => {
  const held = gate();
  const { url } = await serve(scripted([say("Slow"), held.wait, ...answer(" answer")], answer("Quick")));
  const { page, context, button, ask, exchange, all, violations } = await visit(url);
  await ask("First");
  await button("New chat").click();
  await exchange("Second");
  held.open();
  const other = await openTab(context, url);
  await shown(() => other.all(TITLES)).toEqual(["Second", "First"]);
  await exchange("More");
  await other.exchange("From the other tab");
  await shown(() => all(".question")).toEqual(["Second", "More", "From the other tab"]);

  await page.getByRole("button", { name: /^First/ }).click();
  await shown(() => all(".markdown")).toEqual(["Slow answer"]);
  await button("Delete “First”").click();
  expect(await violations()).toEqual([]);
  await page.keyboard.press("Enter");
  await page.getByRole("dialog", { includeHidden: true }).waitFor({ state: "detached" });
  expect(await all(TITLES)).toEqual(["Second", "First"]);
  await button("Delete “First”").click();
  await button("Delete").click();
  await shown(() => other.all(TITLES)).toEqual(["Second"]);
  await page.reload();
  await shown(() => all(TITLES)).toEqual(["Second"]);
});

test("editing and regenerating keep the earlier versions", async () => {
  const { url, asked } = await serve(scripted(...["A", "B", "C", "D", "E"].map(answer)));
  const { page, button, exchange, all } = await visit(url);
  const log = () => all(".question, .markdown");
  await exchange("One");
  await exchange("Two");
  await button("Regenerate").click();
  await shown(log).toEqual(["One", "A", "Two", "C"]);
  expect(sent(asked[2])).toEqual(["One", "A", "Two"]);
  await page.getByRole("button", { name: "Edit" }).first().click();
  await page.getByLabel("Edited text").fill("Uno");
  await button("Ask again").click();
  await shown(log).toEqual(["Uno", "D"]);
  await button("Earlier version").click();
  await shown(log).toEqual(["One", "A", "Two", "C"]);
  await button("Earlier version").click();
  await exchange("Three");
  expect(sent(asked[4])).toEqual(["One", "A", "Two", "B", "Three"]);
});

test("a message without an answer is sent with the next, unless it was refused, which is said", async () => {
  const refuse = () => Promise.reject(new ContextOverflow("Too long.", 9, 8));
  const { url, asked } = await serve(scripted([gate().wait], [refuse], answer("Both")));
  const { button, ask, exchange, last } = await visit(url);
  await ask("One");
  await shown(() => asked.length).toBe(1);
  await button("Stop").click();
  await shown(() => last("footer .note")).toBe("Stopped · No answer, so it goes with the next message");
  await exchange("Long");
  expect(await last(".error")).toMatch(/longer than the model's context/);
  expect(await last("footer .note")).toBe("Left out of later requests");
  await exchange("Two");
  expect(sent(asked[2])).toEqual(["One\n\nTwo"]);
});

test("a 429, an error inside a stream and a lost connection are explained, and can be retried", async () => {
  const [held, fail] = [gate(), () => Promise.reject(new TierwiseError("", { code: "engine_failed" }))];
  const served = scripted([held.wait, finish()], [say("Half"), fail], answer("Whole"), [say("Cut"), gate().wait]);
  const server = await serve(served, { queue: 0 });
  const { button, ask, all, last, violations } = await visit(server.url);
  const busy = server.post("/v1/completions", BODIES["/v1/completions"]);
  await shown(() => served.asked.length).toBe(1);
  await ask("One");
  await shown(() => last(".error")).toMatch(/^The server is busy/);
  expect(await violations()).toEqual([]);
  held.open();
  await (await busy).text();

  await button("Retry").click();
  await shown(() => all(".markdown, .error")).toEqual(["Half", expect.stringMatching(/^The engine failed/)]);
  await button("Retry").click();
  await button("Regenerate").waitFor();
  expect(await all(".markdown, .error, .versions")).toEqual(["Whole", "2 / 2"]);

  await ask("Two");
  await shown(() => last(".markdown")).toBe("Cut");
  server.cut();
  await shown(() => last(".error")).toMatch(/^The connection broke/);
  await server.drain();
  await button("Retry").click();
  await shown(() => last(".error")).toMatch(/^The server cannot be reached/);
});

test("the model, the system prompt, the temperature, thinking and a picture reach the request", async () => {
  const { url } = await serve(scripted());
  const models = [
    { id: "scripted" },
    { id: "seer", capabilities: ["vision"] },
    { id: "e", capabilities: ["embedding"] },
  ];
  const bodies = [];
  const prepare = async (context) => {
    await context.route("**/v1/models", (route) => route.fulfill({ json: { data: models } }));
    await context.route("**/v1/chat/completions", (route) => {
      bodies.push(route.request().postDataJSON());
      return route.fulfill({ body: 'data: {"choices":[{"delta":{"content":"Seen"}}]}\n\ndata: [DONE]\n\n' });
    });
  };
  const { page, button, exchange, all, last, faults, violations } = await visit(url, { prepare });
  const model = page.getByLabel("Model");
  await shown(() => all("header option")).toEqual(["scripted", "seer"]);
  expect(await button("Attach a picture").count()).toBe(0);
  await model.selectOption("seer");
  await button("Settings").click();
  await page.getByLabel("System prompt").fill("Be brief.");
  await page.getByLabel("Temperature").pressSequentially("0.05");
  await page.getByLabel("Thinking").selectOption("Off");
  expect(await violations()).toEqual([]);
  await page.keyboard.press("Escape");

  const choosing = page.waitForEvent("filechooser");
  await button("Attach a picture").click();
  const png = await page.evaluate(() => {
    return Object.assign(document.createElement("canvas"), { width: 3072, height: 64 }).toDataURL();
  });
  await (await choosing).setFiles([
    { name: "wide.png", mimeType: "image/png", buffer: Buffer.from(png.split(",")[1], "base64") },
    { name: "broken.png", mimeType: "image/png", buffer: Buffer.from("no picture") },
  ]);
  await shown(() => last(".composer .error")).toMatch(/^broken.png is not a picture/);
  await page.reload();
  await button("Attach a picture").waitFor();
  await exchange("What is this?");
  const picture = { type: "image_url", image_url: { url: expect.stringMatching(/^data:image\/jpeg;base64,/) } };
  expect(bodies[0]).toMatchObject({
    model: "seer",
    temperature: 0.05,
    chat_template_kwargs: { enable_thinking: false },
    messages: [
      { role: "system", content: "Be brief." },
      { role: "user", content: [picture, { type: "text", text: "What is this?" }] },
    ],
  });
  await shown(() => page.locator(".question img").evaluate((image) => image.naturalWidth)).toBe(1536);

  await model.selectOption("scripted");
  await page.getByText("This model cannot see").waitFor();
  await exchange("And now?");
  expect([bodies[1].model, bodies[1].messages[1].content]).toEqual(["scripted", "What is this?"]);
  expect(faults).toEqual([]);
});

test.each([1, 2])("chats that version %i stored are opened, or left alone if that is a newer one", async (version) => {
  const { url, asked } = await serve(scripted([think("Hm"), ...answer("Use")]));
  const stored = JSON.parse(readFileSync(fixture("page", "chats-v1.json"), "utf8"));
  const store = ({ version, stored }) =>
    new Promise((resolve) => {
      const opening = indexedDB.open("tierwise", version);
      opening.onupgradeneeded = () => {
        const [chats, turns] = ["chats", "turns"].map((name) =>
          opening.result.createObjectStore(name, { keyPath: "id" }),
        );
        turns.createIndex("chatId", "chatId");
        for (const chat of stored.chats) chats.put(chat);
        for (const turn of stored.turns) turns.put(turn);
      };
      opening.onsuccess = () => resolve(opening.result.close());
    });
  const prepare = async (context) => {
    const page = await context.newPage();
    await page.goto(`${url}/health`);
    await page.evaluate(store, { version, stored });
  };
  const { box, exchange, all } = await visit(url, { prepare });
  if (version === 1) expect([await box.inputValue(), await all(".versions")]).toEqual(["And heat?", ["2 / 2"]]);
  else await shown(() => all(".banner")).toEqual([expect.stringMatching(/not being saved. A newer tierwise/)]);
  await exchange("Heat?");
  expect(sent(asked[0])).toEqual(
    version === 1 ? ["Be brief.", "What is a tier?", "Disk, RAM or VRAM.", "Heat?"] : ["Heat?"],
  );
});
