import { createRequire } from "node:module";
import { Command, Option } from "commander";
import { EXPERT_CHOICES, TRUNK_CHOICES } from "../convert/choices.js";
import { BACKENDS } from "../engine/planning/options.js";
import { addModelFlags, chance, countFrom, numeric, tokenIds } from "./flags.js";
import { explainUnknown } from "./other-programs.js";

const DEFAULT_MODEL = "hf:ibm-granite/granite-3.1-1b-a400m-instruct";
const MODEL_HELP = "a .gguf file, a model's folder, hf:owner/repo[:QUANT], ollama:NAME[:TAG], or a name from list";

const repeated = (text: string, all: string[] = []): string[] => [...all, text];

function addRunFlags(command: Command): Command {
  return command
    .addOption(
      new Option("--image <file>", "a picture to send with the prompt; may be repeated")
        .argParser(repeated)
        .conflicts("raw"),
    )
    .option("--prompt-file <file>", "read the prompt from a file")
    .option("--system <text>", "the system prompt")
    .option("--schema <file>", "answer in JSON that follows the JSON schema in this file")
    .addOption(new Option("--raw", "continue the text as it is, with no chat template").conflicts(["system", "think"]))
    .option("--session <file>", "continue the conversation in this file, and save it there")
    .option("--no-history", "keep no record of what is typed in a chat")
    .option("--think", "let the model think first, if it can")
    .option("--no-think", "have it answer at once")
    .option("--max-tokens <count>", "the longest answer", numeric)
    .option("--stop <text>", "end before this text; may be repeated", repeated);
}

function addSamplingFlags(command: Command, title: string): Command {
  return command
    .optionsGroup(title)
    .option("--temperature <number>", "0 always takes the likeliest token", numeric)
    .option("--top-k <count>", "keep this many of the likeliest tokens; 0 keeps all", numeric)
    .option("--top-p <share>", "keep the likeliest tokens that have this share of the probability", numeric)
    .option("--min-p <share>", "drop tokens below this share of the likeliest one", numeric)
    .option("--repetition-penalty <number>", "divides the logits of tokens already seen; 1 is off", numeric)
    .option("--presence-penalty <number>", "subtracted from the logits of the answer's tokens", numeric)
    .option("--frequency-penalty <number>", "subtracted for each time that the answer has a token", numeric)
    .option("--seed <number>", "makes an answer repeatable", numeric);
}

function addServeFlags(command: Command): Command {
  return command
    .option("--alias <name>", "what requests call the first model; repeat it for the next", repeated)
    .option("--embedding-model <model>", "a model that stays loaded beside the others, to give embeddings")
    .option("--embedding-context <tokens>", "the longest text for it (default: 2048)", countFrom(2))
    .option("--port <number>", "0 takes any free port", countFrom(0), 8080)
    .option("--host <address>", "any but a loopback address needs --api-key or --no-auth", "127.0.0.1")
    .option("--api-key <key>", "what clients must send")
    .addOption(new Option("--api-key-file <file>", "read the key from a file").conflicts("apiKey"))
    .addOption(new Option("--no-auth", "let other machines in without a key").conflicts(["apiKey", "apiKeyFile"]))
    .option("--allow-host <name>", "accept this Host header; may be repeated", repeated)
    .option("--allow-origin <url>", "accept requests from this site's pages; may be repeated", repeated)
    .option("--queue <count>", "requests that may wait; more get 429", countFrom(0), 16)
    .option("--max-body <size>", "the largest request (default: 8M, or 32M for pictures)")
    .option("--think", "let the model think first, where a request does not say")
    .option("--no-think", "have it answer at once, where a request does not say")
    .option("--max-tokens <count>", "the longest answer, where a request does not say", numeric);
}

/** Declares the commands. Each one's code is loaded only when it runs, so that starting is quick. */
export function createProgram(): Command {
  const { version, description } = createRequire(import.meta.url)("../../package.json");
  const program = new Command("tierwise").description(description).version(version).exitOverride();
  const command = (name: string, summary: string): Command =>
    program.command(name).description(summary).option("--json", "print one JSON object");

  addModelFlags(
    addSamplingFlags(
      addRunFlags(command("run", "Answer a prompt, or chat")),
      "Sampling options (the defaults are the model's own):",
    )
      .argument("[model]", MODEL_HELP, DEFAULT_MODEL)
      .argument("[prompt]", "without one, a terminal chats and a pipe is the prompt"),
  ).action(async (model, prompt, flags) => (await import("./run.js")).run(model, prompt, flags));

  addModelFlags(
    addSamplingFlags(
      addServeFlags(command("serve", "Serve OpenAI's, Anthropic's and Ollama's APIs, and a page to chat in")),
      "Sampling options, where a request does not say (the defaults are each model's own):",
    ).argument("[models...]", `${MODEL_HELP}; one is loaded at a time (default: ${DEFAULT_MODEL})`),
  ).action(async (models, flags) => {
    // Loading the server's code would already grow the heap.
    (await import("../platform/garbage.js")).keepHeapsSmall();
    await (await import("./serve.js")).serve(models, flags, DEFAULT_MODEL);
  });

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
      .option("--logits-out <file>", "write the logits as little-endian float32")
      .addOption(new Option("--draft-logits-out <file>", "write the prediction head's logits too").conflicts("text")),
  ).action(async (model, flags) => (await import("./eval.js")).evaluate(model, flags));

  command("tokenize", "Give the token ids of a text")
    .argument("<model>", MODEL_HELP)
    .argument("[text]", "the text")
    .option("--file <file>", "read the text from a file")
    .action(async (model, text, flags) => (await import("./tokenize.js")).tokenize(model, text, flags));

  command("info", "Describe this machine, and a model")
    .argument("[model]", MODEL_HELP)
    .action(async (model, flags) => (await import("./info.js")).info(model, flags));

  addModelFlags(
    command("plan", "Show where every byte would go, and the speed to expect").argument(
      "[model]",
      `${MODEL_HELP}; without one, some are suggested`,
    ),
  ).action(async (model, flags) => (await import("./plan/command.js")).plan(model, flags));

  addModelFlags(
    command("bench", "Time a prompt and decoding")
      .argument("<model>", MODEL_HELP)
      .option("--prompt <tokens>", "the prompt's length; 0 skips it", countFrom(0), 512)
      .option("--generate <tokens>", "tokens to decode; 0 skips them", countFrom(0), 128)
      .option("--depth <tokens>", "tokens in the context before each phase", countFrom(0), 0)
      .option("--seed <number>", "chooses the random tokens", countFrom(0), 1)
      .option("--accept <chance>", "speculate, and take each draft to be right with this chance", chance)
      .option("--profile", "split each token's time by phase", false),
  ).action(async (model, flags) => (await import("./bench.js")).bench(model, flags));

  command("pull", "Download a model, resuming where an earlier try stopped")
    .argument("<model>", "hf:owner/repo[@REVISION][:QUANT], or its address on the hub")
    .action(async (model, flags) => (await import("./pull.js")).pull(model, flags));

  command("list", "List the models on this machine, also those of Ollama, LM Studio and the Hugging Face cache")
    .alias("ls")
    .action(async (flags) => (await import("./list.js")).list(flags));

  command("rm", "Remove a model that tierwise downloaded")
    .argument("<model>", "a name that list shows")
    .action(async (model, flags) => (await import("./rm.js")).rm(model, flags));

  command("convert", "Write a packed model, resuming where an earlier try stopped")
    .argument("<model>", MODEL_HELP)
    .argument("<out>", "a new folder")
    .addOption(new Option("--experts <codec>", "lossless, or 3 bits a weight").choices(EXPERT_CHOICES).default("keep"))
    .addOption(new Option("--trunk <codec>", "lossless, or 8 or 4 bits").choices(TRUNK_CHOICES).default("keep"))
    .option("--ram <size>", "the most memory to use: auto, or a size such as 1G")
    .option("--threads <count>", "compute threads", numeric)
    .option("--backend <name>", BACKENDS.join(", "))
    .action(async (model, out, flags) => (await import("./convert.js")).convert(model, out, flags));

  command("verify", "Check every checksum, and the experts' error against their source")
    .argument("<model>", "a packed model or a .waste folder")
    .option("--source <model>", "the model that it was converted from")
    .action(async (model, flags) => (await import("./verify.js")).verify(model, flags));

  for (const each of [program, ...program.commands]) {
    each.configureOutput({ outputError: (text, write) => write(explainUnknown(text, each)) });
  }
  return program;
}
