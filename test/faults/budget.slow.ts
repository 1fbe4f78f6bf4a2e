// Peak RSS as the kernel counts it, at the smallest budget that each command accepts.
// MODEL=PATH tries another model than the tiny fixture.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MAIN, tierwise } from "../cli/support.js";
import { HYBRID } from "../library/support.js";
import { scratchFolder } from "../support/files.js";
import { fileWith } from "../support/folders.js";
import { LARGE_REQUESTS, MIB, SCHEMAS, wide } from "./requests.js";
import { serving } from "./support.js";

const MODEL = process.env.MODEL ?? HYBRID;
const FLAGS = ["--context", process.env.MODEL ? 512 : 4096, "--threads", 1, "--gpu", "off"];

async function smallestBudgetMib(args) {
  const { stderr } = await tierwise([...args, "--ram", "1M"]);
  return Number(/--ram (\d+)M/.exec(stderr)?.[1]);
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
  for (const request of LARGE_REQUESTS) {
    const outcome = await send(request);
    lines.push(`${peakMib().toFixed(0)} MiB after ${request[0]}: ${outcome}`);
  }
  await Promise.all(LARGE_REQUESTS.map(send));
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
    ...Object.fromEntries(Object.entries(SCHEMAS).map(([name, value]) => [name, schema(value)])),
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
