// These mostly wait for time limits, so they run side by side.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { describe, test, vi } from "vitest";
import { start, tierwise } from "../cli/support.js";
import { HYBRID, user } from "../library/support.js";
import { scratchFolder } from "../support/files.js";
import { changedModel, SOON, STREAMING, serving, withTemplate } from "./support.js";

vi.setConfig({ maxConcurrency: 16 });

const SHIM = join(scratchFolder(), "faulty-reads.so");
execFileSync("cc", ["-shared", "-fPIC", "-o", SHIM, fileURLToPath(new URL("faulty-reads.c", import.meta.url))]);

/** A disk for one process, whose reads can be made to `fail` or to `hang`. */
function faultyDisk() {
  const folder = scratchFolder();
  return {
    // The loader splits its list at spaces, which the scratch folder's name has.
    env: { FAULTS: folder, LD_PRELOAD: "faulty-reads.so", LD_LIBRARY_PATH: join(SHIM, ".."), UV_USE_IO_URING: "0" },
    begin: (fault) => writeFileSync(join(folder, fault), ""),
    end: (fault) => rmSync(join(folder, fault)),
  };
}

async function signalTwice(child, signal) {
  const exited = once(child, "exit");
  child.kill(signal);
  await sleep(500);
  child.kill(signal);
  return exited;
}

describe.concurrent("a disk", () => {
  test("whose reads fail gives 503 without the path, and the health follows it", async (context) => {
    const [{ expect }, disk] = [context, faultyDisk()];
    const server = await serving(context, HYBRID, STREAMING, disk.env);
    disk.begin("fail");
    const reply = await server.ask();
    expect(reply).toMatchObject({ status: 503, error: { type: "server_error", code: "file_error" } });
    expect(JSON.stringify(reply)).not.toContain("model.gguf");
    await sleep(1500);
    expect(server.log()).toMatch(/model\.gguf: (i\/o error|the disk reported an error)/);
    expect(await server.health()).toMatchObject({ code: 503, status: "failing", lastFault: { code: "file_error" } });
    disk.end("fail");
    await expect.poll(server.health, SOON).toMatchObject({ code: 200 });
    expect((await server.ask()).status).toBe(200);
  });

  test.for(["auto", "baseline"])("whose reads hang is reported, until they return (%s)", async (backend, context) => {
    const [{ expect }, disk] = [context, faultyDisk()];
    const server = await serving(context, HYBRID, [...STREAMING, "--backend", backend], disk.env);
    const short = { prompt: "Hi", max_tokens: 2, stream: true };
    disk.begin("hang");
    const stream = await server.post("/v1/completions", short);
    await expect.poll(server.health, SOON).toMatchObject({ code: 503, status: "stalled" });
    expect(await stream.text()).toMatch(/makes no progress.*engine_stalled/);
    expect(await server.ask()).toMatchObject({ status: 503, error: { code: "engine_stalled" } });
    disk.end("hang");
    await expect.poll(server.health, SOON).toMatchObject({ code: 200 });
    expect(await (await server.post("/v1/completions", short)).text()).toContain("[DONE]");
  });

  test("whose reads hang does not keep a server from ending at the second signal", async (context) => {
    const disk = faultyDisk();
    const server = await serving(context, HYBRID, STREAMING, disk.env);
    disk.begin("hang");
    await server.post("/v1/completions", { prompt: "Hi", stream: true });
    context.expect(await signalTwice(server.child, "SIGTERM")).toEqual([null, "SIGTERM"]);
  });

  test.for(["signals", "nothing"])("whose reads hang ends a run, given %s", async (given, { expect }) => {
    const disk = faultyDisk();
    const child = start(["run", HYBRID, "Hi", "--temperature", 0, ...STREAMING], disk.env);
    child.stdin.end();
    await once(child.stdout, "data");
    disk.begin("hang");
    await sleep(500);
    if (given === "signals") expect(await signalTwice(child, "SIGINT")).toEqual([null, "SIGINT"]);
    else expect(await text(child.stderr)).toMatch(/^error: The engine has made no progress/m);
  });
});

const LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}";
const ENDLESS_PATTERN = { type: "Split", pattern: { Regex: "(a+)+b" }, behavior: "Isolated" };
const AAA = "a".repeat(60);

describe.concurrent.for([
  ["a template that never ends", withTemplate(`${LOOPS}{% endfor %}{% endfor %}`), /10 seconds|of memory/],
  [
    "a template that writes without end",
    withTemplate(`${LOOPS}{{ a ~ b }}{% endfor %}{% endfor %}`),
    /10 seconds|of memory/,
  ],
  ["a template with a huge range", withTemplate("{% for a in range(1000000000) %}{% endfor %}"), /range of more than/],
  [
    "a tokenizer's pattern that never ends",
    changedModel({ "tokenizer.json": (file) => ({ ...file, pre_tokenizer: ENDLESS_PATTERN }) }),
    /10 seconds/,
  ],
])("%s", ([name, model, message]) => {
  test("is a 500, and the server goes on", async (context) => {
    const { expect } = context;
    const server = await serving(context, model);
    const reply = server.ask({ messages: [user(AAA)] });
    expect(await server.health()).toMatchObject({ code: 200 });
    expect(await reply).toMatchObject({
      status: 500,
      error: { code: "template_failed", message: expect.stringMatching(message) },
    });
    expect(await server.health()).toMatchObject({ lastFault: { code: "template_failed" } });
    expect((await server.ask({ prompt: "Hi" }, "/v1/completions")).status).toBe(200);
    const second = server.ask({ messages: [user(AAA)] }).catch(() => {});
    await sleep(200);
    await Promise.all([signalTwice(server.child, "SIGINT"), second]);
  });

  test.runIf(name.includes("pattern"))("is a clear error on the command line", async ({ expect }) => {
    for (const { code, stderr } of await Promise.all([
      tierwise(["run", model, AAA]),
      tierwise(["tokenize", model, AAA]),
    ])) {
      expect([code, stderr]).toEqual([1, expect.stringMatching(/^error: .* needs more than 10 seconds/)]);
    }
  });
});
