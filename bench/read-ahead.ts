// Decodes a text with experts streamed from disk, in turn with and without reading ahead. The text is fed a token at a
// time, so the routing is the model's real one, and the same in every run.
import { readFileSync } from "node:fs";
import { Command } from "commander";
import { countFrom } from "../src/cli/flags.js";
import { loadRuntime } from "../src/engine/runtime/load.js";
import { openCheckpoint } from "../src/formats/open.js";
import { loadTokenizer } from "../src/formats/tokenizer/vocabulary.js";
import { runScript } from "./script.js";

interface Options {
  cacheMib: number;
  tokens: number;
  rounds: number;
}

async function timeText(model: string, tokens: number[], cacheMib: number, readAhead: boolean): Promise<number> {
  const options = { heat: "off", context: tokens.length, expertCacheBytes: cacheMib * 2 ** 20, readAhead } as const;
  const runtime = await loadRuntime(openCheckpoint(model), options, {});
  runtime.finishLoading();
  const state = runtime.createSequence();
  const [before, startMs] = [runtime.counters(), performance.now()];
  for (const token of tokens)
    await runtime.forward([{ kind: "decode", tokens: [token], state, logitsWanted: "last", topK: { k: 40 } }]);
  const rate = (1000 * tokens.length) / (performance.now() - startMs);
  const { expertHits, expertMisses, diskBytes, usefulGuessBytes, wastedGuessBytes } = runtime.counters();
  const megabytes = [diskBytes - before.diskBytes, usefulGuessBytes, wastedGuessBytes].map((bytes: number): string =>
    (bytes / tokens.length / 1e6).toFixed(1),
  );
  const hitPercent = ((100 * expertHits) / (expertHits + expertMisses)).toFixed(0);
  console.log(`| ${[readAhead ? "On" : "Off", rate.toFixed(1), hitPercent, ...megabytes].join(" | ")} |`);
  await runtime.close();
  return rate;
}

async function run(model: string, file: string, { cacheMib, tokens: count, rounds }: Options): Promise<void> {
  const tokenizer = loadTokenizer(openCheckpoint(model));
  const tokens = tokenizer.encode(readFileSync(file, "utf8")).slice(0, count);
  console.log("| Read-ahead | Tokens/s | Hits, % | MB read a token | Useful guesses, MB | Wasted guesses, MB |");
  console.log("| --- | ---: | ---: | ---: | ---: | ---: |");
  const ratios: number[] = [];
  for (let round = 0; round < rounds; round++)
    ratios.push((await timeText(model, tokens, cacheMib, true)) / (await timeText(model, tokens, cacheMib, false)));
  console.log(`\nOn over off, by round: ${ratios.map((ratio: number): string => ratio.toFixed(2)).join(", ")}`);
}

await runScript(async (): Promise<void> => {
  await new Command("read-ahead")
    .argument("<model>")
    .argument("<text-file>")
    .option("--cache-mib <size>", "the expert cache", countFrom(0), 256)
    .option("--tokens <count>", "", countFrom(1), 200)
    .option("--rounds <count>", "", countFrom(1), 3)
    .action(run)
    .parseAsync();
});
