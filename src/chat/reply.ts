import { StopScanner } from "../text/stops.js";
import { StreamDecoder } from "../text/stream.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { CallExtractor } from "./calls/extractor.js";
import type { CallParser } from "./calls/parser.js";
import type { CallPart } from "./calls/progress.js";
import { type ChannelParser, createChannelParser, type TextPart } from "./channels.js";
import { type Prompt, thinkTagsOf } from "./prompt.js";
import { MARK } from "./tags.js";

export type ReplyPart = TextPart | CallPart;

export interface CallReading {
  parser: CallParser;
  mostCalls: number;
}

/** Turns a reply's tokens into thinking, text and calls as they come. It shows no control token and no end token. */
export class ReplyReader {
  private readonly decoder: StreamDecoder;
  private readonly channels: ChannelParser;
  private readonly stops: StopScanner;
  private readonly markers: Set<number | undefined>;
  private readonly extractor?: CallExtractor;
  /** The tokens that calls are written with. */
  private readonly callTags: Set<number>;
  private readonly mostCalls: number;
  /** The space that SentencePiece puts before a first word is not part of the reply. */
  private dropsSpace: boolean;
  private hasEndToken = false;
  private callCount = 0;

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly endTokens: readonly number[],
    prompt: Prompt,
    stops: readonly string[],
    calls?: CallReading,
  ) {
    const isChat = prompt.opens !== undefined;
    const { open, close } = thinkTagsOf(tokenizer);
    const thinkTokens = isChat ? [open, close].map((tag) => tokenizer.idOf(tag)) : [];
    this.decoder = new StreamDecoder(tokenizer);
    this.channels = createChannelParser(tokenizer, prompt, calls?.parser.tags);
    this.stops = new StopScanner(stops);
    this.markers = new Set([...endTokens, ...thinkTokens]);
    this.extractor = calls && new CallExtractor(calls.parser);
    this.callTags = new Set(calls?.parser.tagTokens);
    this.mostCalls = calls?.mostCalls ?? Infinity;
    this.dropsSpace = isChat && !prompt.continues && tokenizer.addsSpace;
  }

  /** The stop string that ended the answer. Stop strings do not apply to thinking or to calls. */
  get stoppedBy(): string | undefined {
    return this.stops.matched;
  }

  /** Whether further tokens would be ignored: after a stop string, or the last call that is allowed. */
  get isDone(): boolean {
    return this.stoppedBy !== undefined || this.callCount >= this.mostCalls;
  }

  /** Why the reply is over, once it is. */
  get finishReason(): "stop" | "length" | "toolCalls" {
    if (!this.hasEndToken && !this.isDone) return "length";
    return this.callCount > 0 ? "toolCalls" : "stop";
  }

  push(token: number): ReplyPart[] {
    const isEnd = this.endTokens.includes(token);
    this.hasEndToken ||= isEnd;
    const isMarker = this.markers.has(token) || this.tokenizer.isControl(token);
    if (isMarker || this.callTags.has(token)) {
      const name = Buffer.from(this.tokenizer.bytesOf(token)).toString();
      // Inside a call, even a think tag is part of some value.
      const isOfCall = this.extractor?.isInCall
        ? !isEnd || this.callTags.has(token)
        : this.callTags.has(token) && !isEnd && !this.channels.markers.includes(name);
      const before = this.channels.text(this.decoder.finish());
      return this.sort([...before, ...(isOfCall ? this.channels.text(MARK + name) : this.channels.marker(name))]);
    }
    const decoded = this.decoder.push(token);
    const text = this.dropsSpace ? decoded.replace(/^ /, "") : decoded;
    this.dropsSpace = false;
    return this.sort(this.channels.text(text));
  }

  /** Gives whatever was held back. */
  finish(): ReplyPart[] {
    const parts = this.sort([...this.channels.text(this.decoder.finish()), ...this.channels.finish()]);
    parts.push(...this.cut(this.extractor?.finish(this.hasEndToken) ?? []));
    return [...parts, ...this.heldText()];
  }

  private sort(parts: TextPart[]): ReplyPart[] {
    return this.cut(parts.flatMap((part) => this.extractor?.push(part) ?? part));
  }

  private cut(parts: ReplyPart[]): ReplyPart[] {
    return parts.flatMap((part): ReplyPart[] => {
      if (this.isDone) return [];
      if ("id" in part) {
        if (part.type === "toolCall") this.callCount++;
        return [...this.heldText(), part];
      }
      const text = part.type === "text" ? this.stops.push(part.text) : part.text;
      return text === "" ? [] : [{ type: part.type, text }];
    });
  }

  private heldText(): TextPart[] {
    const text = this.stops.finish();
    return text === "" ? [] : [{ type: "text", text }];
  }
}
