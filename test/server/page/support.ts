import axe from "axe-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "./browser.js";

export const PHONE = { viewport: { width: 320, height: 640 }, hasTouch: true, isMobile: true, deviceScaleFactor: 2 };

let browser: Awaited<ReturnType<typeof launchChromium>>;

/** Starts one browser for the tests of a file. */
export function withBrowser() {
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser.close());
}

export const shown = (read) => expect.poll(read, { timeout: 30_000 });

/** The text of each message of a request. */
export const sent = (request) => request?.prompt.map(({ content }) => content);

/** Opens a tab. `faults` collects its errors, breaches of its policy, and requests that go elsewhere. */
export async function openTab(context, url) {
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  const response = await page.goto(url);
  const box = page.getByLabel("Message", { exact: true });
  const button = (name) => page.getByRole("button", { name, exact: true }).last();
  const all = (selector) => page.locator(selector).allTextContents();
  const last = async (selector) => (await all(selector)).at(-1);
  const ask = async (text) => {
    await box.fill(text);
    await button("Send").click();
  };
  /** Asks, and waits for the end of the answer. */
  const exchange = async (text) => {
    await ask(text);
    await shown(() => last("article:not([aria-busy=true]) .question")).toBe(text);
  };
  /** What axe finds, beyond minor matters. */
  const violations = async () => {
    await page.evaluate(axe.source);
    const found = (await page.evaluate("axe.run()")).violations.filter(({ impact }) => impact !== "minor");
    return found.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
  };
  return { page, context, faults, response, box, button, all, last, ask, exchange, violations };
}

/** Opens the page in a browser profile of its own. `prepare` gets that profile first. */
export async function visit(url, { prepare, ...options } = {}) {
  const context = await browser.newContext(options);
  onTestFinished(() => context.close());
  await prepare?.(context);
  return openTab(context, url);
}
