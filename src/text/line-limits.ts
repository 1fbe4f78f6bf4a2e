/** llama-server's two limits for code completion. Both apply once the text has a second line. */
export interface LineLimits {
  /** The text ends where a line begins that is indented by fewer spaces or tabs than this. */
  leastIndent?: number;
  /** The text ends this long after its first token. */
  lineDeadlineMs?: number;
}

export class LineLimiter {
  isDone = false;
  #hasNewline = false;
  /** The present line's indentation, while it has nothing else. */
  #indent?: number;
  #isCut = false;

  constructor(private readonly limits: LineLimits) {}

  /** Gives as much of the text as the limits allow. */
  push(text: string, elapsedMs: number): string {
    if (this.#isCut) return "";
    const { leastIndent = 0, lineDeadlineMs = 0 } = this.limits;
    for (let at = 0; at < text.length; at++) {
      if (text[at] === "\n") {
        [this.#hasNewline, this.#indent] = [true, 0];
      } else if (this.#indent !== undefined && text[at] !== "\r") {
        const isBlank = text[at] === " " || text[at] === "\t";
        this.#isCut = this.isDone = !isBlank && this.#indent < leastIndent;
        if (this.#isCut) return text.slice(0, at);
        this.#indent = isBlank ? this.#indent + 1 : undefined;
      }
    }
    this.isDone ||= this.#hasNewline && lineDeadlineMs > 0 && elapsedMs > lineDeadlineMs;
    return text;
  }
}
