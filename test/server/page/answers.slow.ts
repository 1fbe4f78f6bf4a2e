import { expect, test } from "vitest";
import { finish, gate, say, scripted, serve, think } from "../support.js";
import { sent, shown, visit, withBrowser } from "./support.js";

withBrowser();

const HTML = '<img src=x onerror="document.title=1"><b>bold</b> </p> 🌿';

test("Markdown is rendered, a model's HTML stays text, and nothing loads from elsewhere", async () => {
  const elsewhere = (await serve()).url;
  const code = 'if (a < b) {\n\tsay("<b>");\n}';
  const text = [
    `# Title\n${HTML} **strong** \`x<y\``,
    "3. three\n4. four\n   - inner",
    "| a | b |\n| - | -: |\n| 1 | 2 |",
    `[site](${elsewhere}/a) ![cat](${elsewhere}/cat.png) [run](javascript:alert(1)) [here](/status) main.py`,
    `\`\`\`js\n${code}\n\`\`\``,
  ].join("\n\n");
  const served = scripted([think(HTML), ...text.match(/.{1,7}/gsu).map(say), finish()]);
  served.facts.name = "<i>name</i>";
  const permissions = ["clipboard-read", "clipboard-write"];
  const { page, faults, button, exchange, all, last, response } = await visit((await serve(served)).url, {
    permissions,
  });
  await exchange(HTML);
  expect(await last("footer .note")).toContain("12 of 20 prompt tokens cached");
  expect(await all(".thinking p, .markdown > p")).toEqual([
    HTML,
    `${HTML} strong x<y`,
    "site Picture: cat [run](javascript:alert(1)) [here](/status) main.py",
  ]);
  expect(await all(".markdown :is(h3, strong, ol[start='3'] ul, td)")).toEqual(["Title", "strong", "inner", "1", "2"]);
  const links = await page.locator(".markdown a").evaluateAll((found) => found.map(({ href, rel }) => [href, rel]));
  expect(links).toEqual(["a", "cat.png"].map((path) => [`${elsewhere}/${path}`, "noreferrer"]));
  await shown(() => last(".top .note")).toContain("<i>name</i>");
  expect(await page.locator(".log img, .log b, .top i").count()).toBe(0);

  const clipboard = () => page.evaluate(() => navigator.clipboard.readText());
  await button("Copy code").click();
  await shown(clipboard).toBe(code);
  await button("Copy answer").click();
  await shown(clipboard).toBe(text);
  await exchange("More");
  expect(sent(served.asked[1])).toEqual([HTML, text, "More"]);
  expect(served.asked[1].prompt[1].reasoning).toBe(HTML);
  expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'/);
  expect(faults).toEqual([]);
});

test("thinking shows until the answer begins, and text can be selected and scrolled away from as it streams", async () => {
  const gates = Array.from({ length: 5 }, gate);
  const lines = "A line.\n\n".repeat(40);
  const pieces = [think("Let me see"), say("Pick this word"), say(` and more\n\n${lines}`), say(lines), say(lines)];
  const { url } = await serve(scripted(pieces.flatMap((piece, index) => [piece, gates[index].wait])));
  const { page, button, ask, last } = await visit(url);
  const [log, thinking] = [page.locator(".log"), page.getByText("Let me see")];
  const paragraphs = () => page.locator(".markdown p").count();
  const below = () =>
    log.evaluate(({ scrollHeight, scrollTop, clientHeight }) => scrollHeight - scrollTop - clientHeight);
  await ask("One");
  await thinking.waitFor();
  gates[0].open();
  await shown(() => last(".markdown")).toBe("Pick this word");
  expect(await thinking.isVisible()).toBe(false);

  await page.locator(".markdown span").dblclick({ position: { x: 5, y: 8 } });
  gates[1].open();
  await shown(paragraphs).toBe(41);
  expect(await page.evaluate(() => getSelection().toString())).toBe("Pick");
  expect(await log.evaluate(({ scrollTop }) => scrollTop)).toBe(0);

  await page.evaluate(() => getSelection().empty());
  await shown(below).toBeLessThan(2);
  const top = await log.evaluate((element) => (element.scrollTop -= 20));
  gates[2].open();
  await shown(paragraphs).toBe(81);
  expect(await log.evaluate(({ scrollTop }) => scrollTop)).toBe(top);
  await button("Go to the end").click();
  gates[3].open();
  await shown(paragraphs).toBe(121);
  await shown(below).toBeLessThan(2);
});
