import { mkdtempSync, rmSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { run, TIERWISE_CLI } from "../../../bench/command.js";
import { rowPrinter } from "../../../bench/report.js";
import { formatBytes, TierwiseError } from "../../../src/errors.js";

/** Three layers of the delta rule and one of attention, as Qwen3.6 repeats them ten times. */
const NOISE_LAYERS = 4;
const NOISE_BYTES = 3e9;
/** In an archive, the scripts are JavaScript. */
const MAKE_MODEL = fileURLToPath(new URL(`../../../bench/make-model${extname(import.meta.url)}`, import.meta.url));

function withNoiseModel(use) {
  const { bavail, bsize } = statfsSync(tmpdir());
  if (bavail * bsize < NOISE_BYTES) {
    throw new TierwiseError(
      `A model to time needs ${formatBytes(NOISE_BYTES)} in the temporary folder. Name one with --model.`,
    );
  }
  const folder = mkdtempSync(join(tmpdir(), "tierwise-gpu-check-"));
  // With a listener, an interrupt ends the child alone, and the folder is still removed.
  const stop = () => process.exit(130);
  process.once("SIGINT", stop).once("SIGTERM", stop);
  try {
    const path = join(folder, "noise.gguf");
    run(process.execPath, ...process.execArgv, MAKE_MODEL, path, NOISE_LAYERS);
    use(path);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function speedRow(path, gpu, precision) {
  const flags = ["--json", "--gpu", gpu, "--precision", precision, "--prompt", 512, "--generate", 64];
  const { prefill, decode, backend } = JSON.parse(run(process.execPath, TIERWISE_CLI, "bench", path, ...flags));
  const onCard = decode.gpuDispatchesPerToken > 0;
  return {
    "--gpu": gpu,
    Backend: backend,
    "Prompt, tokens/s": prefill.tokensPerSecond.toFixed(1),
    "Decode, tokens/s": decode.tokensPerSecond.toFixed(1),
    "Experts from VRAM": onCard ? `${(100 * decode.hitRates.vram).toFixed(0)} %` : "",
    "Waits a token": onCard ? decode.gpuWaitsPerToken.toFixed(1) : "",
    "Dispatches a token": onCard ? decode.gpuDispatchesPerToken.toFixed(0) : "",
  };
}

/** Times `tierwise bench` on the CPU and on each card, with automatic placement. */
export function timeModel(cards, { model, precision }, report) {
  const time = (path) => {
    const printRow = rowPrinter(report.print);
    printRow(speedRow(path, "off", precision));
    for (const gpu of cards.map(({ api, index }) => `${api}:${index}`)) {
      try {
        printRow(speedRow(path, gpu, precision));
      } catch (error) {
        report.fail(`--gpu ${gpu}`, error.message);
      }
    }
    report.print("");
  };
  report.print(
    `## Speed of ${model ? "the given model" : `${NOISE_LAYERS} layers of Qwen3.6-35B-A3B's shape, filled with noise`}\n`,
  );
  if (model) time(model);
  else withNoiseModel(time);
}
