import { StopScanner } from "../text/stops.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { hasTokens } from "./builtin-templates.js";
import { K3 } from "./k3-layout.js";
import { type Prompt, THINK_CLOSE, THINK_OPEN } from "./prompt.js";

export interface ReplyPart {
  type: "text" | "thinking";
  text: string;
}

/** Tells a reply's thinking from its answer. Parts may be empty. */
export interface ChannelParser {
  text(text: string): ReplyPart[];
  /** A control token or a think token, which is never shown. */
  marker(name: string): ReplyPart[];
  finish(): ReplyPart[];
}

const PLAIN: ChannelParser = { text: (text) => [{ type: "text", text }], marker: () => [], finish: () => [] };

/** `<think>` at the start of a reply, up to `</think>`. The white space around the tags belongs to neither part. */
class ThinkTags implements ChannelParser {
  private state: "undecided" | "thinking" | "answer";
  /** The start of the reply while it may still be a tag, and later white space that may precede one. */
  private held = "";
  private trimsStart: boolean;
  private readonly closing: StopScanner;

  /** With `tagsAreTokens`, a tag that is spelled out is only being talked about. */
  constructor(
    isThinking: boolean,
    private readonly tagsAreTokens: boolean,
  ) {
    this.state = isThinking ? "thinking" : "undecided";
    this.trimsStart = isThinking;
    this.closing = new StopScanner(tagsAreTokens ? [] : [THINK_CLOSE]);
  }

  text(piece: string): ReplyPart[] {
    if (this.state === "undecided") return this.decide(piece);
    const text = this.trimsStart ? piece.trimStart() : piece;
    this.trimsStart &&= text === "";
    if (this.state === "answer") return [{ type: "text", text }];

    const thought = this.held + this.closing.push(text);
    const part: ReplyPart = { type: "thinking", text: thought.trimEnd() };
    this.held = thought.slice(part.text.length);
    return this.closing.matched ? [part, ...this.enter("answer", this.closing.rest)] : [part];
  }

  marker(name: string): ReplyPart[] {
    if (name === THINK_OPEN) return this.enter("thinking");
    return name === THINK_CLOSE ? this.enter("answer") : [];
  }

  finish(): ReplyPart[] {
    const text = this.held + this.closing.finish();
    this.held = "";
    return [this.state === "thinking" ? { type: "thinking", text: text.trimEnd() } : { type: "text", text }];
  }

  private decide(piece: string): ReplyPart[] {
    this.held += piece;
    const start = this.held.trimStart();
    const tag = this.tagsAreTokens ? "" : THINK_OPEN;
    if (tag && start.startsWith(tag)) return this.enter("thinking", start.slice(tag.length));
    if (tag.startsWith(start)) return [];
    this.state = "answer";
    return this.finish();
  }

  private enter(state: "thinking" | "answer", rest = ""): ReplyPart[] {
    this.state = state;
    this.held = "";
    this.trimsStart = true;
    return this.text(rest);
  }
}

/** A format in which a header, between markers, says what the text after it is. */
interface HeaderSyntax {
  readonly starts: string[];
  readonly end: string;
  readonly thinkingHeader: RegExp;
}

const HEADER_SYNTAXES: HeaderSyntax[] = [
  // gpt-oss's harmony channels
  { starts: ["<|start|>", "<|channel|>"], end: "<|message|>", thinkingHeader: /^<\|channel\|>\s*analysis/ },
  { starts: [K3.open, K3.close], end: K3.separator, thinkingHeader: /^<\|open\|>think/ },
];

class Headers implements ChannelParser {
  private header: string | undefined;

  constructor(
    private type: ReplyPart["type"],
    private readonly syntax: HeaderSyntax,
  ) {}

  text(text: string): ReplyPart[] {
    if (this.header === undefined) return [{ type: this.type, text }];
    this.header += text;
    return [];
  }

  marker(name: string): ReplyPart[] {
    if (this.syntax.starts.includes(name)) this.header = name;
    else if (name === this.syntax.end && this.header !== undefined) {
      this.type = this.syntax.thinkingHeader.test(this.header) ? "thinking" : "text";
      this.header = undefined;
    }
    return [];
  }

  finish(): ReplyPart[] {
    return [];
  }
}

export function createChannelParser(tokenizer: Tokenizer, { opens }: Prompt): ChannelParser {
  if (opens === undefined) return PLAIN;
  const syntax = HEADER_SYNTAXES.find(({ starts, end }) => hasTokens(tokenizer, [...starts, end]));
  if (syntax) return new Headers(opens, syntax);
  return new ThinkTags(opens === "thinking", hasTokens(tokenizer, [THINK_OPEN, THINK_CLOSE]));
}
