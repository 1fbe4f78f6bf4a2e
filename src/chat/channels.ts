import { StopScanner } from "../text/stops.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { hasTokens } from "./builtin-templates.js";
import { K3 } from "./k3-layout.js";
import { type Prompt, type ThinkTags, thinkTagsOf } from "./prompt.js";
import { MARK, type Tags } from "./tags.js";

export interface TextPart {
  type: "text" | "thinking";
  text: string;
}

/** Tells a reply's thinking from its answer. Parts may be empty. */
export interface ChannelParser {
  /** The control tokens that it must see. */
  readonly markers: readonly string[];
  text(text: string): TextPart[];
  /** A control token or a think token, which is never shown. */
  marker(name: string): TextPart[];
  finish(): TextPart[];
}

const PLAIN: ChannelParser = {
  markers: [],
  text: (text) => [{ type: "text", text }],
  marker: () => [],
  finish: () => [],
};

/** `<think>` at the start of a reply, up to `</think>`. The white space around the tags belongs to neither part. */
class TaggedThinking implements ChannelParser {
  readonly markers = [];
  private state: "undecided" | "label" | "thinking" | "answer";
  /** The start of the reply while it may still be a tag, and later white space that may precede one. */
  private held = "";
  private trimsStart: boolean;
  private readonly closing: StopScanner;

  /** With `tagsAreTokens`, a tag that is spelled out is only being talked about. */
  constructor(
    { opens, continues }: Prompt,
    private readonly tags: ThinkTags,
    private readonly tagsAreTokens: boolean,
  ) {
    this.state = opens === "thinking" ? "thinking" : continues ? "answer" : "undecided";
    this.trimsStart = opens === "thinking" && !continues;
    this.closing = new StopScanner(tagsAreTokens ? [] : [tags.close]);
  }

  text(piece: string): TextPart[] {
    if (this.state === "undecided") return this.decide(piece);
    if (this.state === "label") return this.skipLabel(piece);
    const text = this.trimsStart ? piece.trimStart() : piece;
    this.trimsStart &&= text === "";
    if (this.state === "answer") return [{ type: "text", text }];

    const thought = this.held + this.closing.push(text);
    const part: TextPart = { type: "thinking", text: thought.trimEnd() };
    this.held = thought.slice(part.text.length);
    return this.closing.matched ? [part, ...this.enter("answer", this.closing.rest)] : [part];
  }

  marker(name: string): TextPart[] {
    if (name === this.tags.open) return this.enter("label");
    return name === this.tags.close ? this.enter("answer") : [];
  }

  finish(): TextPart[] {
    if (this.state === "label") return [];
    const text = this.held + this.closing.finish();
    this.held = "";
    return [this.state === "thinking" ? { type: "thinking", text: text.trimEnd() } : { type: "text", text }];
  }

  private decide(piece: string): TextPart[] {
    this.held += piece;
    const start = this.held.trimStart();
    const tag = this.tagsAreTokens ? "" : this.tags.open;
    if (tag && start.startsWith(tag)) return this.enter("thinking", start.slice(tag.length));
    if (tag.startsWith(start)) return [];
    this.state = "answer";
    return this.finish();
  }

  private skipLabel(piece: string): TextPart[] {
    const { label } = this.tags;
    this.held += piece;
    if (this.held.startsWith(label)) return this.enter("thinking", this.held.slice(label.length));
    return label.startsWith(this.held) ? [] : this.enter("thinking", this.held);
  }

  private enter(state: "label" | "thinking" | "answer", rest = ""): TextPart[] {
    this.state = state;
    this.held = "";
    this.trimsStart = true;
    return this.text(rest);
  }
}

/** A format in which a header, between markers, says what the text after it is. */
interface HeaderSyntax {
  readonly starts: string[];
  /** Markers that may stand inside a header. */
  readonly inner: string[];
  readonly end: string;
  readonly thinkingHeader: RegExp;
  readonly callHeader: RegExp;
  /** How a reply begins that goes on with the prompt's last header. */
  readonly continuation?: string;
}

const HEADER_SYNTAXES: HeaderSyntax[] = [
  // gpt-oss's harmony channels
  {
    starts: ["<|start|>", "<|channel|>"],
    inner: ["<|channel|>", "<|constrain|>"],
    end: "<|message|>",
    thinkingHeader: /<\|channel\|>\s*analysis/,
    callHeader: /\bto=/,
    continuation: " to=",
  },
  {
    starts: [K3.open, K3.close],
    inner: [],
    end: K3.separator,
    thinkingHeader: /^<\|open\|>think/,
    callHeader: /^<\|open\|>call\b/,
  },
];

class Headers implements ChannelParser {
  readonly markers: string[];
  private header: string | undefined;
  /** The start of the reply, while it may be the syntax's `continuation`. */
  private opening: string | undefined = "";

  /** With `tags`, a call's header is passed on, marked, for the reader of calls. */
  constructor(
    private type: TextPart["type"],
    private readonly syntax: HeaderSyntax,
    private readonly tags?: Tags,
  ) {
    this.markers = [...syntax.starts, ...syntax.inner, syntax.end];
  }

  text(text: string): TextPart[] {
    const { continuation } = this.syntax;
    if (this.opening !== undefined && continuation) {
      this.opening += text;
      if (!this.opening.startsWith(continuation)) return continuation.startsWith(this.opening) ? [] : this.finish();
      [this.header, this.opening] = [this.opening, undefined];
    } else if (this.header === undefined) {
      return [{ type: this.type, text }];
    } else {
      this.header += text;
    }
    return [];
  }

  marker(name: string): TextPart[] {
    const { starts, inner, end, thinkingHeader, callHeader } = this.syntax;
    const { header } = this;
    const parts = this.finish();
    if (header !== undefined && inner.includes(name)) this.header += name;
    else if (starts.includes(name)) this.header = name;
    else if (name === end && header !== undefined) {
      const isCall = this.tags !== undefined && callHeader.test(header);
      this.type = !isCall && thinkingHeader.test(header) ? "thinking" : "text";
      this.header = undefined;
      const whole = header.startsWith(starts[0]) ? header : starts[0] + header;
      if (isCall) parts.push({ type: "text", text: this.tags.mark(whole) + MARK + end });
    }
    return parts;
  }

  finish(): TextPart[] {
    const text = this.opening ?? "";
    this.opening = undefined;
    return [{ type: this.type, text }];
  }
}

/** `tags` are given when calls are read. */
export function createChannelParser(tokenizer: Tokenizer, prompt: Prompt, tags?: Tags): ChannelParser {
  const { opens, continues } = prompt;
  if (opens === undefined) return PLAIN;
  const syntax = HEADER_SYNTAXES.find(({ starts, end }) => hasTokens(tokenizer, [...starts, end]));
  if (syntax) return new Headers(opens, continues ? { ...syntax, continuation: undefined } : syntax, tags);
  const think = thinkTagsOf(tokenizer);
  return new TaggedThinking(prompt, think, hasTokens(tokenizer, [think.open, think.close]));
}
