import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import xterm from "@xterm/headless";
import { expect, onTestFinished } from "vitest";
import { open } from "../library/support.js";
import { fixture, scratchFolder } from "../support/files.js";
import { MAIN } from "./support.js";

const MODEL = fixture("models", "qwen3_moe");
const SIZE = { cols: 200, rows: 50 };

export const KEYS = { ctrlC: "\x03", ctrlD: "\x04", up: "\x1b[A" };

/**
 * Starts a chat on a real terminal, which util-linux's `script` provides, and draws it as xterm would. `folder` is its
 * working folder and its home.
 */
export async function startChat(flags, folder = scratchFolder()) {
  const env = {
    ...process.env,
    SHELL: "/bin/sh",
    TERM: "xterm",
    NODE: process.execPath,
    MAIN,
    MODEL,
    TIERWISE_HOME: folder,
  };
  const run = `exec "$NODE" "$MAIN" run "$MODEL" --temperature 0 --threads 1 ${flags}`;
  const command = `stty cols ${SIZE.cols} rows ${SIZE.rows}; ${run}`;
  const child = spawn("script", ["--quiet", "--return", "--command", command, "/dev/null"], { env, cwd: folder });
  onTestFinished(() => void child.kill());
  const exit = once(child, "exit");
  const terminal = new xterm.Terminal({ ...SIZE, allowProposedApi: true });
  child.stdout.on("data", (bytes) => terminal.write(bytes));

  const buffer = terminal.buffer.active;
  const screenFrom = (first) =>
    Array.from({ length: buffer.length - first }, (_, row) => buffer.getLine(first + row).translateToString(true))
      .join("\n")
      .trimEnd();
  /** Presses keys, and waits until the screen matches from the cursor's line on. Gives that part of it. */
  const type = async (keys, pattern) => {
    const row = buffer.baseY + buffer.cursorY;
    child.stdin.write(keys);
    await expect.poll(() => screenFrom(row), { timeout: 60_000 }).toMatch(pattern);
    return screenFrom(row);
  };
  const greeting = await type("", /Ctrl-D.*\n>$/s);
  return {
    folder,
    greeting,
    type,
    async leave(keys = KEYS.ctrlD) {
      child.stdin.write(keys);
      expect((await exit)[0]).toBe(0);
    },
    /** A saved conversation, without the answers' text. */
    async saved(name) {
      const { messages } = await (await open(MODEL)).loadSession(join(folder, name));
      return messages.map(({ role, content }) => (role === "assistant" ? role : content));
    },
  };
}
