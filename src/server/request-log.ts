import type { Usage } from "../library/answer.js";
import type { Progress } from "../library/load-options.js";

const PROGRESS_INTERVAL_MS = 10_000;

/** One request's lines in the log. They never quote what was asked or answered. */
export class RequestLog {
  readonly #began = performance.now();
  #lastLine = this.#began;
  #usage?: Usage;
  readonly #notes: string[] = [];

  constructor(
    private label: string,
    private readonly log: (line: string) => void,
    private readonly requestId?: string,
  ) {}

  readonly progress = ({ done, total }: Progress): void => {
    if (performance.now() - this.#lastLine < PROGRESS_INTERVAL_MS) return;
    this.#lastLine = performance.now();
    this.log(`${this.label}: ${done} of ${total} tokens of the prompt read`);
  };

  /** Says in each line which model it is. */
  name(model: string): void {
    this.label += ` ${model}`;
  }

  /** Adds to the last line. */
  note(text: string): void {
    this.#notes.push(text);
  }

  answered(usage: Usage): void {
    this.#usage = usage;
  }

  end(status: number, fault?: string): void {
    const facts = [`${status} in ${((performance.now() - this.#began) / 1000).toFixed(1)} s`, ...this.#notes];
    if (this.#usage) {
      const { promptTokens, cachedTokens, generatedTokens, decodeSeconds } = this.#usage;
      facts.push(`prompt ${promptTokens} (${cachedTokens} cached)`, `answer ${generatedTokens}`);
      if (decodeSeconds > 0) facts.push(`${((generatedTokens - 1) / decodeSeconds).toFixed(1)} tokens/s`);
    }
    if (fault) facts.push(fault);
    if (this.requestId) facts.push(this.requestId);
    this.log(`${this.label}: ${facts.join(", ")}`);
  }
}
