import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { HYBRID } from "../../library/support.js";
import { serveProcess } from "../process.js";
import { BODIES, finish, gate, read, STATUS, say, scripted, serve, think } from "../support.js";
import { PHONE, shown, visit, withBrowser } from "./support.js";

withBrowser();

test("the place in the queue, the prompt's progress and the age of the figures are shown", async () => {
  const [first, queued, reading] = [gate(), gate(), gate()];
  const served = scripted(
    [read(9, 9), first.wait, finish()],
    [queued.wait, read(512, 2048), reading.wait, read(2048, 2048), say("Done"), finish()],
  );
  const status = async () => {
    const tokens = { ...STATUS.tokens, generated: performance.now() / 20, drafted: 8, accepted: 6 };
    return { ...STATUS, tokens };
  };
  served.status = status;
  const { url, post } = await serve(served);
  const { page, ask, last } = await visit(url);
  await shown(() => last(".state")).toBe("Ready");
  const other = post("/v1/completions", BODIES["/v1/completions"]);
  await shown(async () => Math.round(Number(await last(".speed strong")) / 10)).toBe(5);
  expect(await last(".engine")).toMatch(/Hit rate experts found in.*90 %Drafts kept.*75 %.*Trunk weights.*reserved/);
  await ask("One");
  await shown(() => last(".progress")).toMatch(/^Waiting: place 1 in the queue/);

  first.open();
  await (await other).text();
  const pass = gate();
  served.status = () => pass.wait(new AbortController()).then(status);
  queued.open();
  await shown(() => last(".progress")).toMatch(/^Reading the prompt: 512 of 2,048 tokens/);
  expect(await page.locator("progress").getAttribute("value")).toBe("0.25");
  await shown(() => last(".age")).toMatch(/^These figures are \d+ s old. The engine reports/);
  expect([await last(".state"), await last(".speed strong")]).toEqual(["Reading", "–"]);
  expect(await last("[aria-label=Speed] header .note")).toBe("1 of 1 running · 0 waiting");
  pass.open();
  reading.open();
  await shown(async () => [await last(".state"), await last(".age")]).toEqual(["Ready", undefined]);
});

test("a key that was refused works once it has become right", async () => {
  const before = await serve(scripted(), { apiKey: "old" });
  const { page, button, last } = await visit(before.url);
  await page.getByLabel("API key").fill("new");
  await button("Connect").click();
  await shown(() => last(".key .error")).toMatch(/refused/);
  await before.drain();
  const after = await serve(undefined, { apiKey: "new", port: before.port });
  await shown(() => last(".banner")).toMatch(/still loading/);
  await after.serve(scripted());
  await shown(() => last(".state")).toBe("Ready");
});

test("a tiny model answers through a server with a key, which is then frozen, and then gone", async () => {
  const server = await serveProcess(HYBRID, ["--api-key", "secret", "--context", 64, "--threads", 1]);
  onTestFinished(() => server.stop("SIGKILL"));
  const { page, button, exchange, last } = await visit(server.url);
  await page.getByLabel("API key").fill("secret");
  await button("Connect").click();
  await exchange("Hello");
  expect(await last("footer .note")).toMatch(/\d+ tokens/);
  await shown(() => last(".experts .legend")).toMatch(/RAM [1-9]/);
  server.child.kill("SIGSTOP");
  await shown(() => last(".state")).toBe("Not responding");
  expect([await last(".speed strong"), await last(".age")]).toEqual(["–", expect.stringMatching(/s old/)]);
  server.child.kill("SIGCONT");
  await shown(() => last(".state")).toBe("Ready");
  await server.stop();
  await shown(() => last(".state")).toBe("Offline");
});

const [LAYERS, EXPERTS] = [48, 512];
const HEAT = Float32Array.from(
  { length: LAYERS * EXPERTS },
  (_, id) => ((Math.imul(id, id * 2654435761) >>> 16) / 65536) ** 4,
);
const HOMES = Uint8Array.from(HEAT, (heat) => Number(heat > 0.02) + Number(heat > 0.6));
const TIERS = {
  ...STATUS.tiers,
  layers: Array.from({ length: LAYERS }, (_, layer) => layer),
  lentBytes: 0,
  homes: HOMES,
  heat: HEAT,
};
const ANSWER = [
  "## Three tiers\nAn expert lives **in one place**; see [the page](http://localhost/).",
  "1. A router chooses it.\n2. `findExperts` looks it up.",
  "| Tier | Holds | Speed |\n| - | - | -: |\n| VRAM | The hottest experts | 900 GB/s |\n| Disk | Everything | 5 GB/s |",
  '```ts\nconst model = await loadModel("a-model-with-a-rather-long-name.gguf", { ram: "8G" });\n```',
].join("\n\n");

/** With SCREENSHOTS set to a folder, the tests leave pictures there to look at. */
async function photograph(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
}

/** Opens the page of a model with 512 experts a layer and a card, and has it answer. */
async function visitLarge(options) {
  const served = scripted([think("They ask about tiers."), say(ANSWER), finish()]);
  served.status = async () => ({ ...STATUS, tiers: TIERS });
  served.facts.name = "A-Model-With-A-Long-Name-80B-A3B-Instruct-Q4_K_M";
  const tab = await visit((await serve(served)).url, options);
  await tab.exchange("Where do the experts live?");
  await shown(() => tab.last(".state")).toBe("Ready");
  return tab;
}

function described(layer, expert) {
  const tier = ["Disk", "RAM", "VRAM"][HOMES[layer * EXPERTS + expert]];
  return new RegExp(`^Layer ${layer}, expert ${expert}: ${tier}, chosen by \\d+ % of tokens$`);
}

test.each(["light", "dark"])(
  "on a desktop, each expert has its colour, and keys reach it (%s)",
  async (colorScheme) => {
    const { page, last, faults, violations } = await visitLarge({
      colorScheme,
      viewport: { width: 1440, height: 900 },
    });
    const pixels = await page.locator("canvas").evaluate((canvas) => {
      return String.fromCharCode(...canvas.getContext("2d").getImageData(0, 47, 512, 1).data);
    });
    const cells = pixels.match(/.{4}/gs).map((pixel) => [...pixel].map((channel) => channel.charCodeAt(0)));
    // Grey for the disk, blue for RAM and orange for VRAM.
    const homes = cells.map(([red, , blue]) => (blue - red > 100 ? 1 : red - blue > 100 ? 2 : 0));
    expect(homes).toEqual([...HOMES.slice(-EXPERTS)]);
    const [cold, warm, hot] = [0, 1, 2].map((home) => cells[homes.indexOf(home)][3]);
    expect(hot >= warm && warm >= cold && hot > cold && cold > 0).toBe(true);
    const bars = await page.locator(".bar").evaluateAll((all) => all.map((bar) => bar.ariaLabel));
    expect(bars).toEqual(['A "card": 512.0 MiB of 1.0 GiB', "RAM: 2.0 GiB of 4.0 GiB", "Disk: 1.0 GiB of 4.0 GiB"]);
    await photograph(page, `desktop-${colorScheme}`);

    await page.getByRole("button", { name: "Zoom in" }).press("Tab");
    for (const key of ["ArrowDown", "ArrowDown", "End", "ArrowLeft"]) await page.keyboard.press(key);
    await shown(() => last(".readout")).toMatch(described(1, 510));
    const brightness = await page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
    expect(brightness > 128).toBe(colorScheme === "light");
    expect([await violations(), faults]).toEqual([[], []]);
  },
);

test.each(["light", "dark"])("at 320 px, everything fits and answers to touch (%s)", async (colorScheme) => {
  const { page, box, button, last, violations } = await visitLarge({ colorScheme, ...PHONE });
  const check = async (view) => {
    const overflows = (all) => all.filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.className);
    expect(await page.locator("html, .top, .log, .engine, .list, dialog").evaluateAll(overflows)).toEqual([]);
    await photograph(page, `phone-${view}-${colorScheme}`);
    expect(await violations()).toEqual([]);
  };
  expect((await box.boundingBox()).width).toBeGreaterThan(250);
  await check("chat");
  await button("Chats").tap();
  await check("list");
  await button("Speed and memory").tap();
  await check("engine");
  await button("Zoom in").tap();
  await page.locator("canvas").tap({ position: { x: 24 * 300.5, y: 24 * 40.5 } });
  await shown(() => last(".readout")).toMatch(described(40, 300));
  await photograph(page, `phone-map-${colorScheme}`);
});
