import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { TierwiseError } from "../../src/errors.js";
import { HYBRID } from "../library/support.js";
import { launchChromium } from "./browser.js";
import { serveProcess } from "./process.js";
import { finish, gate, STATUS, say, scripted, serve, think } from "./support.js";

const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp; </p>\n  🌿 **stars** ```js\n<b>code</b>```';

let browser: Awaited<ReturnType<typeof launchChromium>>;

beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser.close());

const shown = (read) => expect.poll(read, { timeout: 30_000 });

/** Opens the page. `faults` collects its errors, breaches of its policy, and requests that go elsewhere. */
async function visit(url, options = {}) {
  const page = await browser.newPage(options);
  onTestFinished(() => page.close());
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  const response = await page.goto(url);
  const ask = async (text) => {
    await page.getByLabel("Message").fill(text);
    await page.getByRole("button", { name: "Send" }).click();
  };
  return { page, faults, ask, response, last: (selector) => page.locator(selector).last().textContent() };
}

test("the model's output, its thinking and its name are shown as text", async () => {
  const served = scripted([think(MARKUP), say(MARKUP.slice(0, 9)), say(MARKUP.slice(9)), finish()]);
  served.facts.name = "<i>name</i>";
  const { page, faults, ask, last, response } = await visit((await serve(served)).url);
  await ask(MARKUP);
  await shown(() => last(".log .note")).toContain("12 of 20 prompt tokens cached");
  for (const selector of [".question", ".thinking p", ".answer"]) expect(await last(selector)).toBe(MARKUP);
  expect(await last(".top .note")).toContain("<i>name</i>");
  expect(await page.locator(".log img, .log b, .top i").count()).toBe(0);
  await ask("More");
  await shown(() => served.asked.at(1)?.prompt.map(({ content }) => content)).toEqual([MARKUP, MARKUP, "More"]);
  expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'/);
  expect(faults).toEqual([]);
});

test("Stop ends the work, and a refusal is shown", async () => {
  const refuse = () => Promise.reject(new TierwiseError("That is too much."));
  const { url, asked } = await serve(scripted([say("So far"), gate().wait], [refuse]));
  const { page, ask, last } = await visit(url);
  await ask("One");
  await shown(() => last(".answer")).toBe("So far");
  await page.getByRole("button", { name: "Stop" }).click();
  await shown(() => asked[0].options.signal.aborted).toBe(true);
  await ask("Two");
  await shown(() => last(".error")).toBe("That is too much.");
});

test.each(["light", "dark"])("each expert has its tier's colour, and each tier a bar (%s)", async (colorScheme) => {
  const served = scripted();
  served.status = async () => ({ ...STATUS, tokens: { ...STATUS.tokens, generated: performance.now() / 20 } });
  const { page, last } = await visit((await serve(served)).url, { colorScheme });
  await shown(async () => Math.round(Number(await last(".speed strong")) / 10)).toBe(5);
  const cells = await page.locator("canvas").evaluate((canvas) =>
    Array.from({ length: 6 }, (_, cell) => {
      const [x, y] = [(((cell % 3) + 0.5) * canvas.width) / 3, ((Math.floor(cell / 3) + 0.5) * canvas.height) / 2];
      return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data];
    }),
  );
  // Grey for the disk, blue for RAM and orange for VRAM.
  expect(cells.map(([red, , blue]) => (blue - red > 100 ? 1 : red - blue > 100 ? 2 : 0))).toEqual([
    ...STATUS.tiers.homes,
  ]);
  const [hot, warm, cold] = cells.slice(3).map(([, , , alpha]) => alpha);
  expect(hot > warm && warm > cold && cold > 0).toBe(true);
  await page.locator("canvas").hover({ position: { x: 5, y: 5 } });
  await shown(() => last(".experts .note")).toBe("Layer 1, expert 0: Disk, chosen by 25 % of tokens");
  const bars = await page.locator(".bar").evaluateAll((all) => all.map((bar) => bar.ariaLabel));
  expect(bars).toEqual(['A "card": 512.0 MiB of 1.0 GiB', "RAM: 2.0 GiB of 4.0 GiB", "Disk: 1.0 GiB of 4.0 GiB"]);
  const brightness = await page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  expect(brightness > 128).toBe(colorScheme === "light");
});

test("a tiny model answers through the page of a server with a key, on a phone's screen", async () => {
  const server = await serveProcess(HYBRID, ["--api-key", "secret", "--context", 64, "--threads", 1]);
  onTestFinished(() => server.stop("SIGKILL"));
  const { page, ask, last } = await visit(server.url, { viewport: { width: 380, height: 700 } });
  const offer = async (key) => {
    await page.getByLabel("API key").fill(key);
    await page.getByRole("button", { name: "Connect" }).click();
  };
  await offer("wrong");
  await shown(() => last(".key .error")).toMatch(/refused/);
  await offer("secret");
  await ask("Hello");
  await shown(() => last(".log .note")).toMatch(/^\d+ tokens/);
  await shown(() => last(".experts .legend")).toMatch(/RAM [1-9]/);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
  await server.stop();
  await shown(() => last(".state")).toMatch(/cannot be reached/);
});
