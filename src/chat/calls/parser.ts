import { type Tags, unmark } from "../tags.js";
import type { Tool } from "../tool.js";
import { envelopedCalls, objectJson, type ParsedCall, settledEnvelope } from "./envelope.js";
import { mendJson, settledJson } from "./literals.js";
import { quotedToJson } from "./quoted-arguments.js";
import { type CallSyntax, slipsOf } from "./syntax.js";
import { patternOf, TaggedArguments } from "./tagged-arguments.js";

export type { ParsedCall };

/** A way to write a call: the model's own, or another that it may slip into. */
interface Form {
  syntax: CallSyntax;
  head: RegExp;
  tagged?: TaggedArguments;
}

/** How a call without a tag begins, white space aside. */
const BARE_OPENINGS = ['{"name":', '{"type":"function"', '{"parameters":'].flatMap((json) => [json, `[${json}`]);

/** Reads calls from marked text. */
export class CallParser {
  /** The tokens that may open a call or stand in one. */
  readonly tagTokens: number[];
  /** What a call may start with, unmarked. */
  readonly starts: readonly string[];
  readonly #forms: Form[];
  readonly #readsBareSlips: boolean;

  constructor(
    readonly syntax: CallSyntax,
    readonly tags: Tags,
    private readonly tools: readonly Tool[],
  ) {
    const syntaxes = [syntax, ...slipsOf(syntax)];
    this.tagTokens = syntaxes.flatMap(({ starts, closers, wrappers = [], call, argumentTags: parts, quote = "" }) => {
      const inside = parts ? [parts.before, parts.after("string"), parts.end] : [];
      return tags.idsIn([...starts, ...closers, ...wrappers, ...call, ...inside, quote]);
    });
    this.#forms = syntaxes.map((form) => ({
      syntax: form,
      head: new RegExp(`^${form.head((text) => patternOf(tags, text))}`, "u"),
      tagged: form.argumentTags && new TaggedArguments(form.argumentTags, form.closers, tags),
    }));
    // The grammar takes over at a call's usual start. One that began otherwise could break a strict tool's schema.
    this.#readsBareSlips = syntax.isBare === true && !tools.some((tool) => tool.function.strict);
    this.starts = this.#readsBareSlips ? ["{", "["] : syntax.starts;
  }

  knows(name: string): boolean {
    return this.#toolNamed(name) !== undefined;
  }

  /**
   * Whether a call may be coming, or undefined if it is too early to say. `sequel` is what has followed `start`, without
   * white space. `isFirst` says that no text came before.
   */
  isPlausible(start: string, sequel: string, isFirst: boolean): boolean | undefined {
    if (!this.#readsBareSlips) return this.#forms.some(({ syntax }) => syntax.follows.test(sequel));
    // Anywhere else, `[f(x=1)]` may be code in an answer.
    const pythonic = isFirst ? this.tools.map((tool) => `[${tool.function.name}(`) : [];
    const openings = [...BARE_OPENINGS, ...pythonic].filter((opening) => opening.startsWith(start + sequel));
    return openings.length === 0 ? false : openings.includes(start + sequel) || undefined;
  }

  /** The calls that the text is, from first to last character. `isLast` says that the turn ended after it. */
  parse(text: string, isLast: boolean): ParsedCall[] | undefined {
    let calls: ParsedCall[] | undefined;
    for (const form of this.#forms) calls ??= this.#parseAs(form, text, isLast);
    return calls;
  }

  /** For a call of a known tool that is still being written: its name, and as much of its arguments as cannot change. */
  settled(text: string): ParsedCall | undefined {
    let call: ParsedCall | undefined;
    for (const form of this.#forms) call ??= this.#settledAs(form, text);
    return call && this.knows(call.name) ? call : undefined;
  }

  #toolNamed(name: string): Tool["function"] | undefined {
    return this.tools.find((tool) => tool.function.name === name)?.function;
  }

  #asJson({ quote }: CallSyntax, body: string): string {
    return quote ? quotedToJson(body, this.tags.mark(quote)) : unmark(body);
  }

  #parseAs({ syntax, head, tagged }: Form, text: string, isLast: boolean): ParsedCall[] | undefined {
    const [opening, markedName] = head.exec(text) ?? [];
    if (opening === undefined) return undefined;
    const { body, closers } = this.#withoutClosers(syntax, text.slice(opening.length), isLast);
    const json = this.#asJson(syntax, body).trim();
    if (markedName === undefined) {
      const calls = envelopedCalls(json, syntax.isBare === true, isLast || closers > 0);
      return syntax.isBare && !calls?.every(({ name }) => this.knows(name)) ? undefined : calls;
    }
    const name = unmark(markedName);
    const tool = this.#toolNamed(name);
    let values: string | undefined;
    if (json === "") {
      // A turn that ends after the name is a call only if the tool needs nothing more.
      const { required = [] } = (tool?.parameters ?? {}) as { required?: unknown[] };
      values = closers > 0 || (isLast && tool && !required?.length) ? "{}" : undefined;
    } else if (tagged && !json.startsWith("{")) {
      values = tagged.whole(tool, body, closers === syntax.closers.length || (isLast && closers > 0));
    } else {
      values = objectJson(mendJson(json));
    }
    return values === undefined ? undefined : [{ name, arguments: values }];
  }

  /** `closers` counts the whole ones. A turn may also end within one, or spell it out in place of its token. */
  #withoutClosers(syntax: CallSyntax, text: string, isLast: boolean): { body: string; closers: number } {
    const marked = syntax.closers.map((tag) => this.tags.mark(tag));
    let body = text;
    let closers = 0;
    const ending = text.trimEnd();
    if (isLast && !marked.some((closer) => ending.endsWith(closer))) {
      const starts = [...marked, ...syntax.closers].flatMap((tag) =>
        Array.from(tag, (_, end) => tag.slice(0, end + 1)),
      );
      const cut = Math.max(0, ...starts.filter((start) => ending.endsWith(start)).map(({ length }) => length));
      if (cut > 0) body = ending.slice(0, -cut);
    }
    for (const closer of marked.toReversed()) {
      if (!body.trimEnd().endsWith(closer)) continue;
      body = body.trimEnd().slice(0, -closer.length);
      closers++;
    }
    return { body, closers };
  }

  #settledAs({ syntax, head, tagged }: Form, text: string): ParsedCall | undefined {
    const [opening, markedName] = head.exec(text) ?? [];
    if (opening === undefined) return undefined;
    const body = text.slice(opening.length);
    if (markedName === undefined) return settledEnvelope(unmark(body));
    const name = unmark(markedName);
    if (/^\s*\{/.test(body)) return { name, arguments: settledJson(this.#asJson(syntax, body)) };
    const tool = this.#toolNamed(name);
    return tool && tagged && { name, arguments: tagged.settled(tool, body) };
  }
}
