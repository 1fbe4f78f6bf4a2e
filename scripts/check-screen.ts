// Holds the screened head's top 40 against the full head's, at every position of some texts.
// Usage: tsx scripts/check-screen.ts MODEL POSITIONS TEXT...
// Each text file gives up to POSITIONS positions.
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { feed } from "../src/engine/measure/feed.js";
import { loadRuntime } from "../src/engine/runtime/load.js";
import type { Counters, Segment } from "../src/engine/runtime/types.js";
import { selectLikeliest } from "../src/engine/sampling/logits.js";
import { openCheckpoint } from "../src/formats/open.js";
import { loadTokenizer } from "../src/formats/tokenizer/vocabulary.js";
import { Checks } from "./checks.js";

const TOP_K = 40;
const WINDOW_TOKENS = 512;

const [path, positions, ...files] = process.argv.slice(2);
const checkpoint = openCheckpoint(path);
const tokenizer = loadTokenizer(checkpoint);
const runtime = await loadRuntime(checkpoint, { heat: "off", context: WINDOW_TOKENS }, {});
runtime.finishLoading();
const state = runtime.createSequence();

/** Each position's likeliest tokens with their logits, as text that differs if any bit does. */
async function topRows(tokens: number[], topK: Segment["topK"]): Promise<string[]> {
  const rows: string[] = [];
  const onLogits = (all: Float32Array, _: number, candidates?: Int32Array): void => {
    const logits = candidates ? Float32Array.from(candidates, (token) => all[token]) : all;
    const top = new Int32Array(TOP_K);
    selectLikeliest(logits, TOP_K, top);
    rows.push(Array.from(top.sort(), (i) => `${candidates?.[i] ?? i}:${logits[i]}`).join());
  };
  for (let at = 0; at < tokens.length; at += WINDOW_TOKENS) {
    state.truncate(0);
    const window = tokens.slice(at, at + WINDOW_TOKENS);
    const segment = { kind: "prefill", tokens: window, state, logitsWanted: "all", topK, onLogits } as const;
    await feed(runtime, segment, { cancelled: () => false });
  }
  return rows;
}

const checks = new Checks();
for (const file of files) {
  const tokens = tokenizer.encode(readFileSync(file, "utf8")).slice(0, Number(positions));
  const full = await topRows(tokens, undefined);
  const before = runtime.counters();
  const differing = (await topRows(tokens, { k: TOP_K })).filter((row, i) => row !== full[i]).length;
  const gained = (name: keyof Counters): number => runtime.counters()[name] - before[name];
  const percentOfRows = (name: keyof Counters): string =>
    ((100 * gained(name)) / gained("screenedTokens") / runtime.facts.vocabulary).toFixed(1);
  checks.report(
    differing === 0 && gained("screenedTokens") > 0,
    `${basename(file)}: ${differing} of ${tokens.length} positions differ, ${gained("fallbackTokens")} fell back; ` +
      `${percentOfRows("secondStageRows")} % of rows took the second stage, ${percentOfRows("exactRows")} % were exact`,
  );
}
await runtime.close();
checks.finish();
