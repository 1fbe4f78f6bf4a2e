// Checks and times the cards of this machine, and prints a report to paste into a bug.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { runScript } from "../../../bench/script.js";
import { GPU_PATTERN, parseGpu } from "../../../src/backends/gpu/select.js";
import { PRECISIONS } from "../../../src/engine/planning/options.js";
import { TierwiseError } from "../../../src/errors.js";
import { CARD_PARTS, checkCards } from "./card.js";
import { timeModel } from "./model-speed.js";
import { pack } from "./pack.js";
import { Report, systemLines } from "./report.js";

const PARTS = [...Object.keys(CARD_PARTS), "speed"];

/** npm runs a script in the package's folder, wherever it was asked. */
const asTyped = (path) => resolve(process.env.INIT_CWD ?? "", path);

function existing(path) {
  if (!existsSync(asTyped(path))) throw new InvalidArgumentError("There is no such file or folder.");
  return asTyped(path);
}

function pattern(text) {
  try {
    return new RegExp(text);
  } catch (error) {
    throw new InvalidArgumentError(`${error.message}.`);
  }
}

function gpuWish(text) {
  if (text === "off" || !GPU_PATTERN.test(text))
    throw new InvalidArgumentError("Use cuda or webgpu, or such as cuda:0,1.");
  return parseGpu(text);
}

async function check(options) {
  const report = new Report(options.model);
  report.print(`# gpu-check\n\n${systemLines()}\n`);
  const cards = await checkCards(options, report);
  if (cards.length === 0) throw new TierwiseError("There is no card to check.");
  // An emulated card would take many minutes over the model that this makes.
  const timed = cards.filter(({ software }) => !software || options.model);
  if (options.parts.includes("speed") && options.only.test("speed") && timed.length > 0) {
    try {
      timeModel(timed, options, report);
    } catch (error) {
      report.fail("speed", error.message);
    }
  }
  report.print(report.failures > 0 ? `${report.failures} FAILED` : "Nothing failed.");
  process.exitCode = report.failures > 0 ? 1 : 0;
}

const options = new Command("gpu-check")
  .addOption(
    new Option("--gpu <cards>", "cuda or webgpu, or such as cuda:0,1")
      .argParser(gpuWish)
      .default({ api: "auto" }, "all"),
  )
  .addOption(new Option("--parts <names...>", "what to do").choices(PARTS).default(PARTS, "all"))
  .addOption(
    new Option("--only <pattern>", "a regular expression for the names of checks and timings")
      .argParser(pattern)
      .default(/(?:)/, "all"),
  )
  .option("--large", "check kernels at real models' sizes too, and every tiny model")
  .option("--model <path>", "time this model, in place of a temporary one of 2.8 GB", existing)
  .addOption(new Option("--precision <name>", "of the timings and the self-test").choices(PRECISIONS).default("high"))
  .option("--pack <file>", "write a .tar.gz that runs all this without Node or a network, and do nothing else", asTyped)
  .parse()
  .opts();

await runScript(() => (options.pack ? console.log(pack(options.pack)) : check(options)));
