// Times are printed, and only the order of events is checked, so that a busy machine fails nothing.
import { once } from "node:events";
import { request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { HYBRID } from "../library/support.js";
import { HI } from "../server/support.js";
import { LARGE_REQUESTS, MIB } from "./requests.js";
import { CHAT, ENDLESS, serving, withTemplate } from "./support.js";

const FLAGS = ["--threads", 1, "--parallel", 2, "--context", 4096];

/** Sends a body, and gives its status. `fetch` would copy a large one, and keep this process from its other requests. */
async function send(server, path, body) {
  const [response] = await once(request(server.url + path, { method: "POST" }).end(body), "response");
  await once(response.resume(), "end");
  return response.statusCode;
}

/** Asks for the health and reads a stream until `work` ends. Gives the milliseconds of each answer, and between events. */
async function watchDuring(server, work) {
  const [health, gaps, stopper] = [[], [], new AbortController()];
  const stream = await server.post("/v1/completions", ENDLESS, { signal: stopper.signal });
  const readStream = async () => {
    let lastMs = performance.now();
    for await (const _ of stream.body) {
      gaps.push(performance.now() - lastMs);
      lastMs = performance.now();
    }
    expect.unreachable("The stream ended before the work did.");
  };
  const askHealth = async () => {
    for (;;) {
      const beganMs = performance.now();
      expect((await server.health()).code).toBe(200);
      health.push(performance.now() - beganMs);
      await sleep(10, undefined, { signal: stopper.signal });
    }
  };
  await Promise.race([readStream(), askHealth(), work()]).finally(() => stopper.abort());
  const longest = (times) => `${times.length}, the longest ${times.reduce((a, b) => Math.max(a, b)).toFixed(0)} ms`;
  console.log(`Answers of /health: ${longest(health)}. Gaps in the stream: ${longest(gaps)}.`);
  return { health, gaps };
}

test("the health is answered and a stream flows while the largest prompts and schemas are prepared", async (context) => {
  const server = await serving(context, HYBRID, FLAGS);
  const allowed = LARGE_REQUESTS.filter(([name, , body]) => body.length <= 8 * MIB && !name.includes("answers"));
  const { health, gaps } = await watchDuring(server, async () => {
    for (const [, path, body] of allowed) expect(await send(server, path, body)).toBeLessThan(500);
  });
  // A thread that prepared requests itself would get to about one of each between two requests.
  expect(Math.min(health.length, gaps.length)).toBeGreaterThan(3 * allowed.length);
});

test("and while a template runs to its time limit", async (context) => {
  const endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
  const server = await serving(context, withTemplate(endless), FLAGS);
  const { health, gaps } = await watchDuring(server, async () => {
    expect(await send(server, CHAT, JSON.stringify({ messages: HI }))).toBe(500);
  });
  expect(Math.min(health.length, gaps.length)).toBeGreaterThan(20);
});

test("uploads that stall just under the limit lock nobody out", async (context) => {
  const server = await serving(context, HYBRID, FLAGS);
  const [headers, most] = [{ "Content-Length": 8 * MIB }, Buffer.alloc(8 * MIB - 1, " ")];
  for (let count = 1; count <= 6; count++) {
    const upload = request(server.url + CHAT, { method: "POST", headers }).on("error", () => {});
    context.onTestFinished(() => void upload.destroy());
    await new Promise((resolve) => upload.write(most, resolve));
    expect((await server.ask()).status, `beside ${count}`).toBe(200);
  }
  await sleep(1100);
  expect((await server.ask({ messages: HI, max_tokens: 1, ignored: " ".repeat(7 * MIB) })).status).toBe(200);
});
