// Downloads a small real model and checks the built CLI with it. Usage: tsx scripts/check-real-model.ts [MODEL]
// MODEL is a local copy of the same model, for a machine that cannot reach the hub.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { run, TIERWISE_CLI } from "../bench/command.js";
import { runScript } from "../bench/script.js";
import { formatBytes } from "../src/errors.js";
import { loadModel } from "../src/index.js";
import { Checks } from "./checks.js";

const SOURCE = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";
/** Made by `reference-logits.py MODEL OUT --stride 97`. */
const REFERENCE = fileURLToPath(new URL("../test/fixtures/real-model/smollm2-135m-instruct", import.meta.url));
const [VOCABULARY, STRIDE] = [49152, 97];
const MAX_RELATIVE_ERROR = 1e-4;

/** Loaded before the CLI, so that the peak comes from the system and not from the program under test. */
const PRINT_PEAK = `
  import { writeSync } from "node:fs";
  import { isMainThread } from "node:worker_threads";
  if (isMainThread) process.on("exit", () => writeSync(1, "\\n" + process.resourceUsage().maxRSS * 1024));`;

const checks = new Checks();
const tierwise = (...args: string[]): unknown => JSON.parse(run(process.execPath, TIERWISE_CLI, ...args, "--json"));
const readFloats = (path: string): Float32Array => new Float32Array(new Uint8Array(readFileSync(path)).buffer);

function checkLogits(model: string, logitsPath: string): void {
  const tokens = readFileSync(`${REFERENCE}.tokens`, "utf8").trim();
  const result = tierwise("eval", model, "--tokens", tokens, "--precision", "exact", "--logits-out", logitsPath);
  const { backend } = z.object({ backend: z.string() }).parse(result);
  checks.report(/portable|avx2|avx512|neon/.test(backend), `the backend is native: ${backend}`);

  const expected = readFloats(`${REFERENCE}.f32`);
  const sampled = readFloats(logitsPath).filter((_: number, i: number): boolean => (i % VOCABULARY) % STRIDE === 0);
  let [errorSquares, squares] = [0, 0];
  for (const [i, logit] of expected.entries()) {
    errorSquares += (sampled[i] - logit) ** 2;
    squares += logit ** 2;
  }
  const error = Math.sqrt(errorSquares / squares);
  checks.report(
    sampled.length === expected.length && error <= MAX_RELATIVE_ERROR,
    `${sampled.length} of ${expected.length} sampled logits are ${error.toExponential(1)} from transformers'`,
  );
}

/** The reference is made by `reference-embeddings.py`. */
async function checkEmbeddings(path: string): Promise<void> {
  const texts = z.array(z.string()).parse(JSON.parse(readFileSync(`${REFERENCE}.texts.json`, "utf8")));
  const expected = readFloats(`${REFERENCE}.embeddings.f32`);
  const model = await loadModel(path, { precision: "exact", context: 128, chunk: 32, gpu: "off" });
  const vectors = await model.embed(texts).finally(() => model.close());
  const distanceOf = (vector: number[], text: number): number =>
    Math.hypot(...vector.map((value: number, i: number): number => value - expected[text * vector.length + i]));
  const distance = Math.max(...vectors.map(distanceOf));
  checks.report(
    vectors.flat().length === expected.length && distance <= MAX_RELATIVE_ERROR,
    `${vectors.length} embeddings are at most ${distance.toExponential(1)} from transformers'`,
  );
}

function checkAnswer(model: string): void {
  const result = tierwise("run", model, "What is the capital of France?", "--temperature", "0", "--max-tokens", "48");
  const { text } = z.object({ text: z.string() }).parse(result);
  checks.report(text.includes("Paris"), `it knows the capital of France: ${JSON.stringify(text)}`);
}

function checkBudget(model: string): void {
  const { minimumBytes } = z.object({ minimumBytes: z.number() }).parse(tierwise("plan", model));
  const wrapper = ["--import", `data:text/javascript,${encodeURIComponent(PRINT_PEAK)}`];
  const request = ["Write a long story about a river.", "--temperature", "0", "--max-tokens", "128"];
  const output = run(process.execPath, ...wrapper, TIERWISE_CLI, "run", model, ...request, "--ram", minimumBytes);
  const peakBytes = Number(output.split("\n").at(-1));
  checks.report(
    peakBytes > 0 && peakBytes <= minimumBytes,
    `it peaks at ${formatBytes(peakBytes)} under the smallest budget, ${formatBytes(minimumBytes)}`,
  );
}

await runScript(async (): Promise<void> => {
  const model = process.argv[2] ?? z.object({ path: z.string() }).parse(tierwise("pull", SOURCE)).path;
  const folder = mkdtempSync(join(tmpdir(), "tierwise-check-"));
  try {
    checkLogits(model, join(folder, "logits.f32"));
  } finally {
    rmSync(folder, { recursive: true });
  }
  await checkEmbeddings(model);
  checkAnswer(model);
  checkBudget(model);
  checks.finish();
});
