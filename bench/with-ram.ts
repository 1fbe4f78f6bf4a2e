// Runs a command with about GIB of memory left for it, page cache included, by holding the rest (Linux, no swap).
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { TierwiseError } from "../src/errors.js";
import { runScript } from "./script.js";

const STEP_BYTES = 2 ** 28;
const held: Buffer[] = [];

function memoryBytes(field: string): number {
  return Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(readFileSync("/proc/meminfo", "utf8"))?.[1]) * 1024;
}

await runScript((): void => {
  const [gib, ...command] = process.argv.slice(2);
  if (!(Number(gib) >= 2) || command.length === 0) {
    throw new TierwiseError("Usage: tsx bench/with-ram.ts GIB COMMAND [ARG...], with a GIB of at least 2.");
  }
  if (process.platform !== "linux") throw new TierwiseError("with-ram works only on Linux.");
  if (memoryBytes("SwapTotal") > 0) {
    throw new TierwiseError("Swap is on, so the held memory would be paged out and limit nothing. Turn swap off.");
  }
  const surplusBytes = memoryBytes("MemAvailable") - Number(gib) * 2 ** 30;
  if (surplusBytes < 0) console.error(`Less than ${gib} GiB is available, so the command gets what there is.`);
  while ((held.length + 1) * STEP_BYTES < surplusBytes) held.push(Buffer.allocUnsafeSlow(STEP_BYTES).fill(1));

  // If memory runs out, the command is the one to be ended.
  const script = 'echo 1000 >/proc/self/oom_score_adj; exec "$@"';
  process.exitCode = spawnSync("sh", ["-c", script, "sh", ...command], { stdio: "inherit" }).status ?? 1;
  // Touching the list after the command also keeps it from being collected before.
  held.length = 0;
});
