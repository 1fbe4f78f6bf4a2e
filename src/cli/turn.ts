import type { PicturePart } from "../chat/message.js";
import type { Part, Usage } from "../library/answer.js";
import { type ChatOptions, checkChatOptions } from "../library/answer-options.js";
import type { Model } from "../library/model.js";
import type { Session } from "../library/session.js";
import { AnswerPrinter } from "./answer-printer.js";
import { flagName, type OutputFlags } from "./flags.js";
import { printJson, printNote } from "./output.js";
import { peakRssBytes } from "./peak-memory.js";
import { question } from "./pictures.js";
import { clearProgress, showProgress } from "./progress.js";

/** The flags of `run` that shape an answer. */
export interface AnswerFlags extends OutputFlags, ChatOptions {
  raw?: boolean;
  session?: string;
}

export function answerOptions(flags: AnswerFlags): ChatOptions {
  const { maxTokens, temperature, topK, topP, minP, seed, stop, think, schema } = flags;
  const { repetitionPenalty, presencePenalty, frequencyPenalty } = flags;
  const penalties = { repetitionPenalty, presencePenalty, frequencyPenalty };
  const options = {
    maxTokens,
    temperature,
    topK,
    topP,
    minP,
    ...penalties,
    seed,
    stop,
    schema,
    onProgress: showProgress,
  };
  return checkChatOptions(flags.raw ? options : { ...options, think }, flagName);
}

async function printAsJson(parts: AsyncIterable<Part>, { backend }: Model): Promise<Usage | undefined> {
  const reply = { text: "", thinking: "" };
  for await (const part of parts) {
    if (part.type === "finish") {
      const { tokens, finishReason, usage } = part;
      printJson({ ...reply, tokens, finishReason, usage, backend, peakRssBytes: peakRssBytes() });
      return usage;
    } else if (part.type === "text" || part.type === "thinking") {
      reply[part.type] += part.text;
    }
  }
}

async function printAsText(parts: AsyncIterable<Part>): Promise<Usage | undefined> {
  const printer = new AnswerPrinter();
  try {
    for await (const part of parts) {
      printer.print(part);
      if (part.type === "finish") return part.usage;
    }
  } finally {
    printer.endLine();
  }
}

/** Prints one answer, as far as it gets before `signal` is aborted, and saves the session. A stopped one has no usage. */
export async function takeTurn(
  model: Model,
  session: Session,
  text: string,
  flags: AnswerFlags,
  signal: AbortSignal,
  pictures: readonly PicturePart[] = [],
): Promise<Usage | undefined> {
  const options = { ...answerOptions(flags), signal };
  const parts = flags.raw ? session.complete(text, options) : session.chat([question(text, pictures)], options);
  let usage: Usage | undefined;
  try {
    usage = await (flags.json ? printAsJson(parts, model) : printAsText(parts));
  } catch (error) {
    if (error !== signal.reason) throw error;
    clearProgress();
    printNote("Stopped.");
  }
  if (flags.session !== undefined) await session.save(flags.session);
  return usage;
}
