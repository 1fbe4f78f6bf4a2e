import type { Part, Usage } from "../library/answer.js";
import { dim, formatCount, formatRate, printable, printNote } from "./output.js";
import { clearProgress } from "./progress.js";

type Channel = "text" | "thinking";

function speedLine(usage: Usage): string {
  const { promptTokens, cachedTokens, generatedTokens, draftedTokens, acceptedTokens, promptSeconds, decodeSeconds } =
    usage;
  const cached = cachedTokens > 0 ? ` (${cachedTokens} cached)` : "";
  // The first token comes from the prompt's pass.
  const rate = generatedTokens > 1 ? ` at ${formatRate((generatedTokens - 1) / decodeSeconds)}` : "";
  const drafts = draftedTokens > 0 ? ` Drafts: ${acceptedTokens} of ${draftedTokens} accepted.` : "";
  const prompt = `Prompt: ${formatCount(promptTokens, "token")}${cached} in ${promptSeconds.toFixed(2)} s.`;
  return `${prompt} Answer: ${formatCount(generatedTokens, "token")}${rate}.${drafts}`;
}

/** Streams one answer. A pipe gets the answer alone, and thinking goes to standard error. */
export class AnswerPrinter {
  readonly #streams = { text: process.stdout, thinking: process.stdout.isTTY ? process.stdout : process.stderr };
  #channel?: Channel;
  #atLineStart = true;

  print(part: Part): void {
    clearProgress();
    if (part.type === "finish") {
      this.endLine();
      printNote(speedLine(part.usage));
      return;
    }
    if (part.type !== "text" && part.type !== "thinking") return;
    if (part.type !== "text" && part.type !== "thinking") return;
    const text = printable(part.text);
    if (text === "") return;
    if (this.#channel && this.#channel !== part.type) {
      this.endLine();
      this.#streams.thinking.write("\n");
    }
    const stream = this.#streams[part.type];
    stream.write(part.type === "thinking" ? dim(text, stream) : text);
    this.#channel = part.type;
    this.#atLineStart = text.endsWith("\n");
  }

  endLine(): void {
    clearProgress();
    if (this.#channel && !this.#atLineStart) this.#streams[this.#channel].write("\n");
    this.#atLineStart = true;
  }
}
