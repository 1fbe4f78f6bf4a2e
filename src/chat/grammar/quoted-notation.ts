import { isObject, stringifyExact } from "../exact-json.js";
import type { Item } from "./builder.js";
import { automatonOf, textRule } from "./strings.js";
import type { TaggedText } from "./tagged-text.js";
import type { Notation } from "./values.js";

const BARE_KEY = "^[A-Za-z0-9_.-]{1,64}$";

/** Strings stand unescaped between two `quote` tags, and keys are bare where they can be read back. */
export function quotedNotation(text: TaggedText, quote: string): Notation {
  const { builder } = text;
  const quoted = (inside: Item): number => builder.sequence(text.rule(quote), inside, text.rule(quote));
  const keyOf = (key: string): Item => (new RegExp(BARE_KEY).test(key) ? key : quoted(key));
  const listed = (open: string, items: Item[], close: string): number =>
    builder.sequence(open, ...items.flatMap((item, index) => (index > 0 ? [",", item] : [item])), close);
  function constant(value: unknown): Item {
    if (typeof value === "string") return quoted(value);
    if (Array.isArray(value)) return listed("[", value.map(constant), "]");
    if (!isObject(value)) return stringifyExact(value);
    const members = Object.entries(value).map(([key, member]) => builder.sequence(keyOf(key), ":", constant(member)));
    return listed("{", members, "}");
  }
  return {
    string: (automaton) => quoted(textRule(builder, automaton, "bare")),
    key(key, schema): Item {
      if (typeof key === "string") return keyOf(key);
      return textRule(
        builder,
        automatonOf(schema, key.branch, { ...key, found: [...(key.found ?? []), BARE_KEY] }),
        "bare",
      );
    },
    constants(values): number {
      const strings = values.filter((value) => typeof value === "string");
      return builder.choice([
        quoted(builder.texts(strings)),
        ...values.filter((value) => typeof value !== "string").map(constant),
      ]);
    },
  };
}
