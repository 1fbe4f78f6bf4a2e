import { createRequire } from "node:module";
import { Command, Option } from "commander";
import { addModelFlags, countFrom, tokenIds } from "./flags.js";

const MODEL_HELP = "a .gguf file, a folder of safetensors, or hf:owner/repo[:QUANT]";

/** Declares the commands. Each one's code is loaded only when it runs, so that starting is quick. */
export function createProgram(): Command {
  const { version, description } = createRequire(import.meta.url)("../../package.json");
  const program = new Command("tierwise").description(description).version(version).exitOverride();
  const command = (name: string, summary: string): Command =>
    program.command(name).description(summary).option("--json", "print one JSON object");

  addModelFlags(
    command("eval", "Give logits, greedy tokens or perplexity")
      .argument("<model>", MODEL_HELP)
      .option("--tokens <ids>", "feed exactly these ids, such as 1,2,3", tokenIds)
      .option("--greedy <count>", "continue for this many tokens, past any end token", countFrom(0))
      .addOption(new Option("--text <file>", "measure this text's perplexity").conflicts(["tokens", "greedy"]))
      .addOption(
        new Option("--window <tokens>", "score the second halves of windows of this length, as llama-perplexity does")
          .argParser(countFrom(3))
          .conflicts("tokens"),
      )
      .option("--logits-out <file>", "write the logits as little-endian float32"),
  ).action(async (model, flags) => (await import("./eval.js")).evaluate(model, flags));

  command("info", "Describe this machine, and a model")
    .argument("[model]", MODEL_HELP)
    .action(async (model, flags) => (await import("./info.js")).info(model, flags));

  addModelFlags(
    command("plan", "Show where every byte would go, and the speed to expect").argument("<model>", MODEL_HELP),
  ).action(async (model, flags) => (await import("./plan.js")).plan(model, flags));

  addModelFlags(
    command("bench", "Time a prompt and decoding")
      .argument("<model>", MODEL_HELP)
      .option("--prompt <tokens>", "the prompt's length; 0 skips it", countFrom(0), 512)
      .option("--generate <tokens>", "tokens to decode; 0 skips them", countFrom(0), 128)
      .option("--depth <tokens>", "tokens in the context before each phase", countFrom(0), 0)
      .option("--seed <number>", "chooses the random tokens", countFrom(0), 1)
      .option("--profile", "split each token's time by phase", false),
  ).action(async (model, flags) => (await import("./bench.js")).bench(model, flags));

  return program;
}
