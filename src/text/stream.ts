import type { Tokenizer } from "./tokenizer.js";

/** Turns tokens into text as they come. A character waits for its last byte, and bad bytes become U+FFFD. */
export class StreamDecoder {
  private readonly decoder = new TextDecoder("utf-8", { ignoreBOM: true });

  constructor(private readonly tokenizer: Pick<Tokenizer, "bytesOf">) {}

  push(token: number): string {
    return this.decoder.decode(this.tokenizer.bytesOf(token), { stream: true });
  }

  /** Gives up on an unfinished character. The decoder can be used again. */
  finish(): string {
    return this.decoder.decode();
  }
}

/** The text of these tokens, control tokens included. It undoes `encode`, and so drops a space that that puts first. */
export function decodeTokens(tokenizer: Pick<Tokenizer, "bytesOf" | "addsSpace">, tokens: readonly number[]): string {
  const text = Buffer.concat(tokens.map((token: number): Uint8Array => tokenizer.bytesOf(token))).toString();
  return tokenizer.addsSpace ? text.replace(/^ /, "") : text;
}
