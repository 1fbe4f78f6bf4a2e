import { isRecord } from "../../platform/json.js";
import { escapePattern } from "../../text/patterns.js";
import { escapeBreaks, jsonItems, tryJson } from "../json-text.js";
import { JSON_TYPES, type JsonType } from "../schema/keywords.js";
import { MARK, type Tags, unmark } from "../tags.js";
import type { Tool } from "../tool.js";
import { argumentJson, argumentTypes } from "./argument-value.js";
import type { ArgumentTags, CallSyntax } from "./syntax.js";

export interface ParsedCall {
  name: string;
  /** A JSON object. */
  arguments: string;
}

/** Undefined unless the text is an object, or a string that holds one. */
function objectJson(text: string): string | undefined {
  const value = tryJson(text);
  if (typeof value === "string") return objectJson(value);
  return value === null ? "{}" : isRecord(value) ? text : undefined;
}

/** Reads whole calls from marked text. */
export class CallParser {
  /** The tokens that may open a call or stand in one. */
  readonly tagTokens: number[];
  readonly #head: RegExp;

  constructor(
    readonly syntax: CallSyntax,
    readonly tags: Tags,
    private readonly tools: readonly Tool[],
  ) {
    const { starts, closers, wrappers = [], call, argumentTags: parts } = syntax;
    const inside = parts ? [parts.before, parts.after("string"), parts.end] : [];
    this.tagTokens = tags.idsIn([...starts, ...closers, ...wrappers, ...call, ...inside]);
    this.#head = new RegExp(`^${syntax.head((text) => this.#pattern(text))}`, "u");
  }

  knows(name: string): boolean {
    return this.#toolNamed(name) !== undefined;
  }

  /** The calls that the text is, from first to last character. `isLast` says that the turn ended after it. */
  parse(text: string, isLast: boolean): ParsedCall[] | undefined {
    const head = this.#head.exec(text);
    if (!head) return undefined;
    const [{ length }, name] = head;
    let body = text.slice(length);
    let closers = 0;
    for (const closer of this.syntax.closers.toReversed().map((tag) => this.tags.mark(tag))) {
      if (!body.trimEnd().endsWith(closer)) continue;
      body = body.trimEnd().slice(0, -closer.length);
      closers++;
    }
    const { argumentTags } = this.syntax;
    if (argumentTags) {
      const mayBeOpen = closers === this.syntax.closers.length || (isLast && closers > 0);
      const json = body.trim() || closers > 0 ? this.#tagged(name, body, argumentTags, mayBeOpen) : undefined;
      return json === undefined ? undefined : [{ name, arguments: json }];
    }
    const json = escapeBreaks(unmark(body).trim());
    if (name === undefined) return this.#enveloped(json) ?? (isLast ? this.#enveloped(`${json}]`) : undefined);
    const values = json === "" && closers > 0 ? "{}" : objectJson(json);
    return values === undefined ? undefined : [{ name: unmark(name), arguments: values }];
  }

  #toolNamed(name: string): Tool["function"] | undefined {
    return this.tools.find((tool) => tool.function.name === name)?.function;
  }

  #pattern(text: string): string {
    return escapePattern(this.tags.mark(text)).replaceAll("\n", "\\s*");
  }

  /** `{"name": ..., "arguments": ...}`, or a list of them. */
  #enveloped(json: string): ParsedCall[] | undefined {
    const value = tryJson(json);
    const calls = (Array.isArray(value) ? jsonItems(json) : [json]).map((text): ParsedCall | undefined => {
      const call = tryJson(text);
      if (!isRecord(call) || typeof call.name !== "string") return undefined;
      const items = jsonItems(text);
      const key = items.findIndex((item, index) => index % 2 === 0 && /^"(arguments|parameters)"$/.test(item));
      // Anything else beside the name may be the arguments, in a form that is not known.
      if (key < 0 && items.length > 2) return undefined;
      if (this.syntax.isBare && (key < 0 || !this.knows(call.name))) return undefined;
      const values = key < 0 ? "{}" : objectJson(items[key + 1]);
      return values === undefined ? undefined : { name: call.name, arguments: values };
    });
    return calls.length > 0 && calls.every((call) => call !== undefined) ? calls : undefined;
  }

  /** The JSON for arguments in tags. With `mayBeOpen`, the last may lack its end. */
  #tagged(tool: string, body: string, tags: ArgumentTags, mayBeOpen: boolean): string | undefined {
    const labels = [...new Set(JSON_TYPES.map(tags.after))].map((label) => this.#pattern(label.trimEnd()));
    const opening = `${this.#pattern(tags.before)}([^<>\\n${MARK}]*?)(${labels.join("|")})`;
    const next = new RegExp(`\\s*${opening}`, "uy");
    // An end tag that nothing of the call follows belongs to the value.
    const ending = new RegExp(`${this.#pattern(tags.end.trim())}(?=\\s*(?:$|${opening}))`, "gu");
    const parameters = this.#toolNamed(tool)?.parameters;
    const members = new Map<string, string>();
    const quoted: string[] = [];

    for (let position = 0; body.slice(position).trim() !== ""; ) {
      next.lastIndex = position;
      const [, key, label] = next.exec(body) ?? [];
      if (key === undefined) return undefined;
      ending.lastIndex = next.lastIndex;
      const end = ending.exec(body);
      if (!end && !mayBeOpen) return undefined;
      let text = body.slice(next.lastIndex, end?.index);
      position = end ? ending.lastIndex : body.length;
      if (tags.after("string").endsWith("\n")) text = text.replace(/^\n/, "");
      if (tags.end.startsWith("\n")) text = text.replace(/\n$/, "");
      for (const [, inner] of text.matchAll(new RegExp(opening, "gu"))) quoted.push(inner);
      const name = tags.before.endsWith('"') ? key.replaceAll("&quot;", '"').replaceAll("&amp;", "&") : key;
      const labelled = JSON_TYPES.filter((type) => tags.after(type) === unmark(label));
      const types: JsonType[] = labels.length > 1 ? labelled : argumentTypes(parameters, name);
      members.set(name, argumentJson(unmark(text), types));
    }
    // A value that holds the opening of an argument that never comes may have lost its end tag.
    const { properties = {} } = (parameters ?? {}) as { properties?: unknown };
    if (quoted.some((name) => Object.hasOwn(Object(properties), name) && !members.has(name))) return undefined;
    return `{${[...members].map(([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}}`;
  }
}
