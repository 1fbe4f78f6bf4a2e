// Shows how a decode pass would spread over many threads, on a machine that lacks them. The pool is sized for those
// threads, but one runs every range that they could claim, and times it.
import { Command } from "commander";
import { loadAddon } from "../src/backends/native/addon.js";
import { countFrom } from "../src/cli/flags.js";
import { loadRuntime } from "../src/engine/runtime/load.js";
import { openCheckpoint } from "../src/formats/open.js";
import { sum } from "../src/numbers.js";
import { runScript } from "./script.js";

const [WARMING_PASSES, COUNTED_PASSES] = [20, 3];

interface Jobs {
  count: number;
  ms: number;
}

async function run(model: string, { threads, depth }: { threads: number; depth: number }): Promise<void> {
  const addon = loadAddon();
  if (addon instanceof Error) throw addon;
  const context = depth + WARMING_PASSES + COUNTED_PASSES;
  const runtime = await loadRuntime(openCheckpoint(model), { heat: "off", threads, context }, {});
  runtime.finishLoading();
  const state = runtime.createSequence();
  // The keys' values do not change how the work is divided, so a context of zeros will do.
  for (const buffer of state.buffersAt(depth)) buffer.fill(0);
  const byRanges = new Map<string, Jobs>();
  let passMs = 0;
  for (let pass = 0; pass < WARMING_PASSES + COUNTED_PASSES; pass++) {
    addon.toggle_census(0);
    const startMs = performance.now();
    await runtime.forward([{ kind: "decode", tokens: [pass], state, logitsWanted: "last", topK: { k: 40 } }]);
    const takenMs = performance.now() - startMs;
    const entries = addon.toggle_census(0);
    if (pass < WARMING_PASSES) continue;
    passMs += takenMs;
    for (const [name, ranges, nanoseconds] of entries) {
      const key = `${name} | ${ranges >= threads ? `${threads} or more` : Math.max(ranges, 1)}`;
      const { count, ms } = byRanges.get(key) ?? { count: 0, ms: 0 };
      byRanges.set(key, { count: count + 1, ms: ms + nanoseconds / 1e6 });
    }
  }
  await runtime.close();
  const percent = (ms: number): string => ((100 * ms) / passMs).toFixed(1);
  console.log("| Task | Units of work | Jobs in a pass | % of the pass |\n| --- | --- | ---: | ---: |");
  for (const [key, { count, ms }] of [...byRanges].sort((a, b) => b[1].ms - a[1].ms)) {
    if (ms > passMs / 1000) console.log(`| ${key} | ${(count / COUNTED_PASSES).toFixed(0)} | ${percent(ms)} |`);
  }
  console.log(`| Outside the pool | 1 | | ${percent(passMs - sum([...byRanges.values()].map(({ ms }) => ms)))} |`);
}

await runScript(async (): Promise<void> => {
  await new Command("work-units")
    .argument("<model>")
    .option("--threads <count>", "", countFrom(1), 32)
    .option("--depth <tokens>", "", countFrom(0), 512)
    .action(run)
    .parseAsync();
});
