import { StopScanner } from "../text/stops.js";
import { StreamDecoder } from "../text/stream.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { type ChannelParser, createChannelParser, type ReplyPart } from "./channels.js";
import { type Prompt, THINK_CLOSE, THINK_OPEN } from "./prompt.js";

/** Turns a reply's tokens into thinking and text as they come. It shows no control token and no end token. */
export class ReplyReader {
  private readonly decoder: StreamDecoder;
  private readonly channels: ChannelParser;
  private readonly stops: StopScanner;
  private readonly markers: Set<number | undefined>;
  /** The space that SentencePiece puts before a first word is not part of the reply. */
  private dropsSpace: boolean;

  constructor(
    private readonly tokenizer: Tokenizer,
    endTokens: readonly number[],
    prompt: Prompt,
    stops: readonly string[],
  ) {
    const isChat = prompt.opens !== undefined;
    const thinkTokens = isChat ? [THINK_OPEN, THINK_CLOSE].map((tag) => tokenizer.idOf(tag)) : [];
    this.decoder = new StreamDecoder(tokenizer);
    this.channels = createChannelParser(tokenizer, prompt);
    this.stops = new StopScanner(stops);
    this.markers = new Set([...endTokens, ...thinkTokens]);
    this.dropsSpace = isChat && tokenizer.addsSpace;
  }

  /** The stop string that ended the answer. Stop strings do not apply to thinking. */
  get stoppedBy(): string | undefined {
    return this.stops.matched;
  }

  push(token: number): ReplyPart[] {
    if (this.markers.has(token) || this.tokenizer.isControl(token)) {
      const name = Buffer.from(this.tokenizer.bytesOf(token)).toString();
      return this.cutAtStop([...this.channels.text(this.decoder.finish()), ...this.channels.marker(name)]);
    }
    const decoded = this.decoder.push(token);
    const text = this.dropsSpace ? decoded.replace(/^ /, "") : decoded;
    this.dropsSpace = false;
    return this.cutAtStop(this.channels.text(text));
  }

  /** Gives whatever was held back. */
  finish(): ReplyPart[] {
    const parts = this.cutAtStop([...this.channels.text(this.decoder.finish()), ...this.channels.finish()]);
    const text = this.stops.finish();
    return text === "" ? parts : [...parts, { type: "text", text }];
  }

  private cutAtStop(parts: ReplyPart[]): ReplyPart[] {
    return parts.flatMap((part) => {
      if (this.stoppedBy !== undefined) return [];
      const text = part.type === "text" ? this.stops.push(part.text) : part.text;
      return text === "" ? [] : [{ type: part.type, text }];
    });
  }
}
