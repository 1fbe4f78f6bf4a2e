import type { Continuation } from "../engine/measure/evaluate.js";
import type { RuntimeOptions } from "../engine/planning/options.js";
import type { Progress } from "../engine/scheduler/caller.js";
import type { Engine } from "../engine/worker/client.js";
import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { locateModel } from "../library/locate.js";
import { readText } from "../platform/files.js";
import type { ModelFlags } from "./flags.js";
import { loadOptions, withEngine } from "./load.js";
import { printJson, printRows } from "./output.js";
import { showProgress } from "./progress.js";

interface EvalFlags extends ModelFlags {
  tokens?: number[];
  greedy?: number;
  text?: string;
  window?: number;
  logitsOut?: string;
  draftLogitsOut?: string;
}

interface Evaluation extends Continuation {
  windows: number;
  backend: string;
  gpuDispatches: number;
}

/** The heap's growth while a text is encoded, and the text with its tokens in both threads. */
const ENCODING = { fixedBytes: 64 * 2 ** 20, perByte: 32 };

const onEvent = (step: Progress): void => showProgress({ phase: "evaluate", ...step });

/** Asked afterwards, since a card that fails leaves the work to the CPU. */
async function whatRan(engine: Engine): Promise<Pick<Evaluation, "backend" | "gpuDispatches">> {
  const { backend, counters } = await engine.call("status", undefined);
  return { backend, gpuDispatches: counters.gpuDispatches };
}

function evaluateTokens(
  { path }: Checkpoint,
  given: RuntimeOptions,
  { tokens = [], greedy = 0, logitsOut, draftLogitsOut }: EvalFlags,
): Promise<Evaluation> {
  const { draft = "off" } = given;
  // A number makes the plan hold the prediction head.
  const options = { ...given, draft: draftLogitsOut !== undefined && typeof draft !== "number" ? 1 : draft };
  const files = { logitsFile: logitsOut, draftLogitsFile: draftLogitsOut };
  return withEngine({ path, options, leastContext: tokens.length + greedy }, async (engine) => {
    const result = await engine.call(
      "evaluate",
      { tokens, greedy, speculates: draft !== "off", ...files },
      { onEvent },
    );
    return { ...result, windows: 1, ...(await whatRan(engine)) };
  });
}

async function evaluateText(
  checkpoint: Checkpoint,
  options: RuntimeOptions,
  text: string,
  { window, logitsOut }: EvalFlags,
): Promise<Evaluation> {
  const { loadTokenizer, tokenizerBytes } = await import("../formats/tokenizer/vocabulary.js");
  const { createChatFormat } = await import("../chat/format.js");
  const { runTemplate } = await import("../library/text-thread/preparer.js");
  const format = createChatFormat(checkpoint, loadTokenizer(checkpoint));
  const textBytes = Buffer.byteLength(text);
  const reservedBytes = tokenizerBytes(checkpoint) + ENCODING.fixedBytes + ENCODING.perByte * textBytes;
  const load = {
    path: checkpoint.path,
    name: checkpoint.name,
    options: { ...options, reservedBytes, draft: "off" as const },
    leastContext: window,
  };
  return withEngine(load, async (engine) => {
    // Only now is it known that the budget has room for this.
    const { tokens } = runTemplate(textBytes, () => format.raw(text));
    const [startToken] = format.raw("").tokens;
    const result = await engine.call("perplexity", { tokens, window, startToken, logitsFile: logitsOut }, { onEvent });
    return { greedy: [], ...result, ...(await whatRan(engine)) };
  });
}

export async function evaluate(model: string, flags: EvalFlags): Promise<void> {
  if (flags.tokens === undefined && flags.text === undefined) {
    throw new TierwiseError("There is nothing to evaluate. Give --tokens 1,2,3 or --text FILE.");
  }
  const options = loadOptions(flags);
  const text = flags.text === undefined ? undefined : readText(flags.text);
  const checkpoint = await locateModel(model, options);
  const result =
    text === undefined
      ? await evaluateTokens(checkpoint, options.runtime, flags)
      : await evaluateText(checkpoint, options.runtime, text, flags);

  if (flags.json) return printJson({ ...result, perplexity: result.perplexity ?? null });
  printRows([
    ["Backend", result.backend],
    ["GPU dispatches", result.gpuDispatches > 0 && result.gpuDispatches],
    ["Perplexity", result.perplexity?.toFixed(4)],
    ["Scored tokens", result.scoredTokens],
    ["Windows", text !== undefined && result.windows],
    ["Greedy", result.greedy.length > 0 && result.greedy.join(",")],
    ["Drafts", result.draftedTokens !== undefined && `${result.acceptedTokens} of ${result.draftedTokens} accepted`],
  ]);
}
