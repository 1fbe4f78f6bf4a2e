import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";

export const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

export const start = (args, env = {}) =>
  spawn(process.execPath, [MAIN, ...args.map(String)], { env: { ...process.env, ...env } });

export async function tierwise(args, input = "") {
  const child = start(args);
  child.stdin.end(input);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  return { stdout, stderr, code };
}

export async function json(args, input = "") {
  const { stdout, stderr, code } = await tierwise([...args, "--json"], input);
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

export async function expectRefusal(args, message) {
  const { stdout, stderr, code } = await tierwise(args);
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect([1, 2]).toContain(code);
  expect(stdout).toBe("");
}
