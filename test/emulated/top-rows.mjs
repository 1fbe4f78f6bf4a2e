// Runs under an emulator, and prints a model's largest logits from the full head and from the screened one.
// Usage: top-rows.mjs MODEL TOKENS
import { bestBackendName } from "../../dist/backends/select.js";
import { loadRuntime } from "../../dist/engine/runtime/load.js";
import { openCheckpoint } from "../../dist/formats/open.js";

const [path, tokens] = process.argv.slice(2);
const K = 10;

async function topRows(head) {
  const runtime = await loadRuntime(openCheckpoint(path), { head, heat: "off", context: 128, threads: 1 }, {});
  runtime.finishLoading();
  const [state, rows] = [runtime.createSequence(), []];
  const onLogits = (logits, _, candidates = logits.keys()) => {
    const pairs = [...candidates].map((token) => [token, logits[token]]);
    rows.push(pairs.sort((a, b) => b[1] - a[1] || a[0] - b[0]).slice(0, K));
  };
  for (const token of tokens.split(",").map(Number)) {
    await runtime.forward([{ kind: "decode", tokens: [token], state, logitsWanted: "all", topK: { k: K }, onLogits }]);
  }
  const { screenedTokens, exactRows } = runtime.counters();
  await runtime.close();
  return { rows, screenedTokens, exactRows };
}

console.log(
  JSON.stringify({ backend: bestBackendName(), full: await topRows("full"), screened: await topRows("auto") }),
);
