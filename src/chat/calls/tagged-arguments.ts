import { escapePattern } from "../../text/patterns.js";
import { StopScanner } from "../../text/stops.js";
import { JSON_TYPES, type JsonType } from "../schema/keywords.js";
import { MARK, type Tags, unmark } from "../tags.js";
import type { Tool } from "../tool.js";
import { argumentJson, argumentTypes, settledArgumentJson } from "./argument-value.js";
import type { ArgumentTags } from "./syntax.js";

/** Room for an end tag and the next argument's opening. An end tag that lies further back belongs to the value. */
const UNSETTLED_CHARACTERS = 200;

/** A pattern for a format's own text, marked. Where it has a line break, any white space will do. */
export const patternOf = (tags: Tags, text: string): string => escapePattern(tags.mark(text)).replaceAll("\n", "\\s*");

interface Argument {
  name: string;
  types: JsonType[];
  /** Marked, and without the line breaks that frame it. */
  text: string;
  hasEnd: boolean;
}

const objectOpening = (members: [name: string, json: string][]): string =>
  `{${[...new Map(members)].map(([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}`;

/** Reads arguments that each stand between tags, from the marked text after a call's name. */
export class TaggedArguments {
  readonly #hasTypedLabels: boolean;
  readonly #opening: string;
  /** What may follow a value, as tokens or spelled out. */
  readonly #stops: string[];
  readonly #endTag: string;
  readonly #types = new Map<string, JsonType[]>();

  constructor(
    private readonly format: ArgumentTags,
    closers: readonly string[],
    tags: Tags,
  ) {
    const labels = [...new Set(JSON_TYPES.map(format.after))].map((label) => patternOf(tags, label.trimEnd()));
    this.#hasTypedLabels = labels.length > 1;
    this.#opening = `${patternOf(tags, format.before)}([^<>\\n${MARK}]*?)(${labels.join("|")})`;
    this.#endTag = patternOf(tags, format.end.trim());
    this.#stops = [format.end.trim(), ...closers].flatMap((tag) => [tag, tags.mark(tag)]);
  }

  /** Their JSON. With `mayBeOpen`, the last may lack its end tag. */
  whole(tool: Tool["function"] | undefined, body: string, mayBeOpen: boolean): string | undefined {
    const found = this.#split(tool, body, true);
    if (!found || (found.at(-1)?.hasEnd === false && !mayBeOpen)) return undefined;
    // A value that holds the opening of an argument that never comes may have lost its end tag.
    const { properties } = (tool?.parameters ?? {}) as { properties?: unknown };
    const isLost = ([, name]: RegExpMatchArray): boolean =>
      Object.hasOwn(Object(properties), name) && !found.some((argument) => argument.name === name);
    if (found.some(({ text }) => [...text.matchAll(new RegExp(this.#opening, "gu"))].some(isLost))) return undefined;
    return `${objectOpening(found.map(({ name, text, types }) => [name, argumentJson(unmark(text), types)]))}}`;
  }

  /** The start of their JSON, while they are being written. */
  settled(tool: Tool["function"], body: string): string {
    const members = (this.#split(tool, body, false) ?? []).map(({ name, text, types, hasEnd }): [string, string] => {
      if (hasEnd) return [name, argumentJson(unmark(text), types)];
      const sureTail = new StopScanner(this.#stops).push(text.slice(-UNSETTLED_CHARACTERS));
      return [name, settledArgumentJson(unmark(text.slice(0, -UNSETTLED_CHARACTERS) + sureTail).trimEnd(), types)];
    });
    return objectOpening(members);
  }

  #split(tool: Tool["function"] | undefined, body: string, isWhole: boolean): Argument[] | undefined {
    const { format } = this;
    const next = new RegExp(`\\s*${this.#opening}`, "uy");
    // An end tag that nothing of the call follows belongs to the value.
    const ending = new RegExp(`${this.#endTag}(?=\\s*(?:${isWhole ? "$|" : ""}${this.#opening}))`, "gu");
    const found: Argument[] = [];
    for (let position = 0; body.slice(position).trim() !== ""; ) {
      next.lastIndex = position;
      const [, key, label] = next.exec(body) ?? [];
      if (key === undefined) return undefined;
      ending.lastIndex = next.lastIndex;
      const end = ending.exec(body);
      let text = body.slice(next.lastIndex, end?.index);
      position = end ? ending.lastIndex : body.length;
      if (format.after("string").endsWith("\n")) text = text.replace(/^\n/, "");
      if (format.end.startsWith("\n")) text = text.replace(/\n$/, "");
      const name = format.before.endsWith('"') ? key.replaceAll("&quot;", '"').replaceAll("&amp;", "&") : key;
      found.push({ name, types: this.#typesOf(tool, name, unmark(label)), text, hasEnd: end !== null });
    }
    return found;
  }

  #typesOf(tool: Tool["function"] | undefined, name: string, label: string): JsonType[] {
    if (this.#hasTypedLabels) return JSON_TYPES.filter((type) => this.format.after(type) === label);
    const key = `${tool?.name} ${name}`;
    const types = this.#types.get(key) ?? argumentTypes(tool?.parameters, name);
    this.#types.set(key, types);
    return types;
  }
}
