// Replays recorded expert routing, and holds our eviction against LRU, LFU and frequency with decay.
// Usage: tsx scripts/check-traces.ts FOLDER
// Each .jsonl file in FOLDER is a trace, with one token a line: {"layers": [[expert, ...], ...]}.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import { hitPercent, POLICIES, type Trace } from "./cache-simulation.js";
import { Checks } from "./checks.js";

const CACHE_PERCENTS = [3, 10, 25, 50];
const ALLOWED_POINTS_BEHIND = 1;

const traceLine = z.object({ layers: z.array(z.array(z.int().nonnegative())) });

function readTrace(path: string): Trace {
  const lines = readFileSync(path, "utf8").trim().split("\n");
  const tokens = lines.map((line: string): number[][] => traceLine.parse(JSON.parse(line)).layers);
  const highest = tokens.flat(2).reduce((a: number, b: number): number => Math.max(a, b));
  return { expertsPerLayer: highest + 1, tokens };
}

function tableRow(name: string, cells: string[]): string {
  return name.padEnd(14) + cells.map((cell: string): string => cell.padStart(7)).join("");
}

const folder = process.argv[2];
if (!folder || !existsSync(folder)) {
  console.error("Name a folder of .jsonl routing traces: tsx scripts/check-traces.ts FOLDER");
  process.exit(2);
}

const checks = new Checks();
console.log(`      ${tableRow("Trace", ["Cache", "LRU", "LFU", "Decay", "Ours"])}`);
for (const file of readdirSync(folder).sort()) {
  if (!file.endsWith(".jsonl")) continue;
  const trace = readTrace(join(folder, file));
  for (const percent of CACHE_PERCENTS) {
    const { lru, lfu, decay, heat } = POLICIES;
    const others = [lru, lfu, decay].map((policy): number => hitPercent(trace, percent / 100, policy));
    const ours = hitPercent(trace, percent / 100, heat);
    const cells = [...others, ours].map((rate: number): string => rate.toFixed(1));
    checks.report(
      ours >= Math.max(...others) - ALLOWED_POINTS_BEHIND,
      tableRow(basename(file, ".jsonl"), [`${percent} %`, ...cells]),
    );
  }
}
checks.finish();
