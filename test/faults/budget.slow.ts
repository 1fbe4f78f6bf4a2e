// Peak RSS as the kernel counts it, at the smallest budget that each command accepts.
// MODEL=PATH tries another model than the tiny fixture.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MAIN, tierwise } from "../cli/support.js";
import { HYBRID } from "../library/support.js";
import { scratchFolder } from "../support/files.js";
import { fileWith } from "../support/folders.js";
import { LARGE_REQUESTS, largeSchemas, MIB, wide } from "./requests.js";
import { CHAT, ENDLESS, serving } from "./support.js";

const MODEL = process.env.MODEL ?? HYBRID;
const FLAGS = ["--context", process.env.MODEL ? 512 : 4096, "--threads", 1, "--gpu", "off"];

/** Just within what one reply may take by default. */
const LARGEST_REPLY = { ...ENDLESS, stream: false, max_tokens: 900, logprobs: 20 };

async function smallestBudgetMib(args) {
  const { stderr } = await tierwise([...args, "--ram", "1M"]);
  return Number(/--ram (\d+)M/.exec(stderr)?.[1]);
}

/** Opens connections that stall within headers of nearly the largest size, and leaves them open. */
async function crowd({ onTestFinished }, { port }, count) {
  const [sockets, start] = [new Set(), `POST ${CHAT} HTTP/1.1\r\nX-Filler: ${"a".repeat(16_000)}`];
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
  });
  for (let index = 0; index < count; index++) {
    const socket = connect(port, "127.0.0.1").resume();
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
    await new Promise((resolve) => socket.write(start, resolve));
  }
}

test("serve stays within it under the largest requests, one by one and all at once", async (context) => {
  const budgetMib = await smallestBudgetMib(["serve", MODEL, "--port", 0, ...FLAGS]);
  const server = await serving(context, MODEL, ["--ram", `${budgetMib}M`, ...FLAGS]);
  const peakMib = () => /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.child.pid}/status`, "utf8"))[1] / 1024;
  const send = async ([name, path, body]) => {
    const response = await server.post(path, body);
    const text = await response.text();
    expect.soft([200, 400, 413, 429], `${name}: ${text.slice(0, 200)}`).toContain(response.status);
    return response.ok ? "200" : `${response.status} ${JSON.parse(text).error.message.slice(0, 100)}`;
  };
  const lines = [];
  // A real model's short context would let the long answers through, and they would take hours.
  const requests = LARGE_REQUESTS.filter(([name]) => MODEL === HYBRID || !name.includes("logprobs"));
  for (const request of requests) {
    const outcome = await send(request);
    lines.push(`${peakMib().toFixed(0)} MiB after ${request[0]}: ${outcome}`);
  }
  if (MODEL === HYBRID) {
    const reply = await server.ask(LARGEST_REPLY, "/v1/completions");
    expect(reply.usage.completion_tokens).toBe(32 * LARGEST_REPLY.max_tokens);
    lines.push(`${peakMib().toFixed(0)} MiB after the largest reply`);
  }
  await crowd(context, server, 10_240);
  lines.push(`${peakMib().toFixed(0)} MiB after 10,240 connections`);
  await Promise.all(requests.map(send));
  console.log(`${lines.join("\n")}\n${peakMib().toFixed(0)} MiB of ${budgetMib} MiB after all at once`);
  expect(peakMib()).toBeLessThan(budgetMib);
  expect((await server.ask({ prompt: "Hi", max_tokens: 1 }, "/v1/completions")).status).toBe(200);
});

/** Has a process write its own peak as it ends, since one that refuses prints no JSON. */
const REPORT_PEAK = `data:text/javascript,
  import { readFileSync, writeFileSync } from "node:fs";
  process.on("exit", () => writeFileSync(process.env.STATUS_FILE, readFileSync("/proc/self/status")));`;

const schema = (value) => () => ["Hi", "--schema", fileWith("schema.json", JSON.stringify(value))];
const prompt = (piece, bytes) => () => ["--prompt-file", fileWith("prompt.txt", wide(piece, bytes))];

test("run stays within it, or refuses first, with the largest prompts and schemas", async () => {
  const lines = [];
  const inputs = {
    "a prompt that nearly fills the context": prompt("1", FLAGS[1] - 128),
    "a prompt of 1 MiB": prompt("word ", MIB - 4096),
    "1 MiB of spaces": prompt(" ", MIB - 4096),
    "one word of 260,000 characters": prompt("語", 780_000),
    "a prompt of 10 MiB": prompt("word ", 10 * MIB),
    ...Object.fromEntries(Object.entries(largeSchemas()).map(([name, value]) => [name, schema(value)])),
    "a schema of 4 MiB": schema({ type: "string", description: wide("word ", 4 * MIB - 4096) }),
    "a schema of 40 MiB": schema({ type: "string", description: wide("word ", 40 * MIB) }),
    "a schema of 4 MiB of empty objects": schema({ enum: Array(1_390_000).fill({}) }),
  };
  const plain = ["run", MODEL, "--max-tokens", 16, "--seed", 1, ...FLAGS];
  const plainMib = await smallestBudgetMib([...plain, "Hi"]);
  for (const [name, input] of Object.entries(inputs)) {
    const args = [...plain, ...input()];
    // A large schema adds to the plan. One that is refused before the plan is made must fit the plain budget.
    const budgetMib = (args.includes("--schema") && (await smallestBudgetMib(args))) || plainMib;
    const STATUS_FILE = join(scratchFolder(), "status");
    const { status, stderr } = spawnSync(
      process.execPath,
      ["--import", REPORT_PEAK, MAIN, ...args.map(String), "--ram", `${budgetMib}M`],
      { env: { ...process.env, STATUS_FILE }, encoding: "utf8" },
    );
    const peakMib = /VmHWM:\s*(\d+)/.exec(readFileSync(STATUS_FILE, "utf8"))[1] / 1024;
    lines.push(`${peakMib.toFixed(0)} MiB of ${budgetMib} MiB with ${name}: ${status} ${stderr.slice(0, 120).trim()}`);
    expect.soft(peakMib, name).toBeLessThan(budgetMib);
    if (status !== 0) expect.soft([status, stderr], name).toEqual([1, expect.stringMatching(/^error: [^\n]*\n$/)]);
  }
  console.log(lines.join("\n"));
});
