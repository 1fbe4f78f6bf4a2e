import { stringifyExact } from "../exact-json.js";
import {
  areEqual,
  htmlOf,
  isIn,
  isList,
  isMapping,
  isTrue,
  isUndefined,
  itemsOf,
  type Mapping,
  markup,
  NONE,
  textOf,
  UNDEFINED,
  unwrap,
  type Value,
  wrap,
} from "./values.js";

// What the library lacks or does otherwise than jinja2, as far as chat templates use it.

/** The arguments of a filter or a method, and the way to the library's own filters and tests. */
export interface Call {
  args: Value[];
  named: Record<string, Value | undefined>;
  filter(name: string, operand: Value, args: Value[]): Value;
  test(name: string, operand: Value, args: Value[]): boolean;
}

/** Its result is wrapped. */
type Builtin = (operand: Value, call: Call) => unknown;

export const TESTS = new Map<string, (operand: Value, other: Value) => boolean>([
  [
    "iterable",
    (operand) => isList(operand) || isMapping(operand) || isUndefined(operand) || typeof operand.value === "string",
  ],
  ["number", ({ value }) => typeof value === "number" || typeof value === "boolean"],
  ["float", ({ type }) => type === "FloatValue"],
  ["in", isIn],
  ...["equalto", "eq", "=="].map((name) => [name, areEqual] as const),
  ...["ne", "!="].map((name) => [name, (a: Value, b: Value): boolean => !areEqual(a, b)] as const),
]);

/** Follows a path such as `function.name`. */
function attributeOf(item: Value, path: Value | undefined): Value {
  const step = ({ value }: Value, key: string): Value =>
    (value instanceof Map ? value.get(key) : Array.isArray(value) ? value[Number(key)] : undefined) ?? UNDEFINED;
  return path ? textOf(path).split(".").reduce(step, item) : item;
}

/** Filters that choose or change items take none for an empty list. */
const itemsIfAny = (operand: Value): Value[] => (isTrue(operand) ? itemsOf(operand) : []);

const selecting =
  (keeps: boolean, byAttribute: boolean): Builtin =>
  (operand, call) => {
    const [test, ...args] = call.args.slice(Number(byAttribute));
    const passes = (value: Value): boolean => (test ? call.test(textOf(test), value, args) : isTrue(value));
    return itemsIfAny(operand).filter((item) => passes(byAttribute ? attributeOf(item, call.args[0]) : item) === keeps);
  };

/** What an item is compared by. */
function keyOf(item: Value, { args, named }: Call): string | number {
  const { value } = attributeOf(item, named.attribute);
  return typeof value === "string" && !isTrue(args[0] ?? named.case_sensitive)
    ? value.toLowerCase()
    : (value as number);
}

function sorted<Item>(items: readonly Item[], key: (item: Item) => string | number): Item[] {
  return items.toSorted((a, b) => Number(key(a) > key(b)) - Number(key(a) < key(b)));
}

const entriesOf = (operand: Value): [string | number, Value][] =>
  isUndefined(operand) ? [] : [...(operand.value as Mapping)];

function stripped(operand: Value, characters: Value | undefined, sides: "left" | "right" | "both"): string {
  const text = textOf(operand);
  const isStripped = (letter: string): boolean =>
    typeof characters?.value === "string" ? characters.value.includes(letter) : letter.trim() === "";
  let [start, end] = [0, text.length];
  while (sides !== "right" && start < end && isStripped(text[start])) start++;
  while (sides !== "left" && start < end && isStripped(text[end - 1])) end--;
  return text.slice(start, end);
}

/** As transformers defines it. */
const toJson: Builtin = (operand, { named }) => {
  const indent = named.indent?.value as number | undefined;
  const given = isTrue(named.separators) ? itemsOf(named.separators as Value).map(textOf) : undefined;
  const separators = (given ?? [typeof indent === "number" ? "," : ", ", ": "]) as [string, string];
  const json = stringifyExact(unwrap(operand), {
    separators,
    indent: indent ?? undefined,
    sortsKeys: isTrue(named.sort_keys),
  });
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return isTrue(named.ensure_ascii) ? json.replace(/[\x7f-\uffff]/g, escaped) : json;
};

const toHtml: Builtin = (operand) => markup(htmlOf(operand));

const length: Builtin = (operand) => (typeof operand.value === "string" ? [...operand.value] : itemsOf(operand)).length;

export const FILTERS = new Map<string, Builtin>(
  Object.entries<Builtin>({
    tojson: toJson,
    string: textOf,
    safe: (operand) => markup(textOf(operand)),
    e: toHtml,
    escape: toHtml,
    trim: (operand, { args }) => stripped(operand, args[0], "both"),
    default: (operand, { args, named }) =>
      isUndefined(operand) || (isTrue(args[1] ?? named.boolean) && !isTrue(operand)) ? (args[0] ?? "") : operand,
    length,
    count: length,
    list: itemsOf,
    first: (operand) => itemsOf(operand)[0],
    last: (operand) => itemsOf(operand).at(-1),
    items: entriesOf,
    join: (operand, { args, named }) =>
      itemsOf(operand)
        .map((item) => textOf(attributeOf(item, named.attribute)))
        .join(textOf(args[0] ?? named.d ?? UNDEFINED)),
    select: selecting(true, false),
    reject: selecting(false, false),
    selectattr: selecting(true, true),
    rejectattr: selecting(false, true),
    map: (operand, { args: [name, ...args], named, filter }) =>
      itemsIfAny(operand).map((item) => {
        const mapped = name ? filter(textOf(name), item, args) : attributeOf(item, named.attribute);
        return isUndefined(mapped) ? named.default : mapped;
      }),
    unique(operand, call): Value[] {
      const seen = new Set<unknown>();
      return itemsOf(operand).filter((item) => seen.size < seen.add(keyOf(item, call)).size);
    },
    min: (operand, call) => sorted(itemsOf(operand), (item) => keyOf(item, call))[0],
    max: (operand, call) => sorted(itemsOf(operand), (item) => keyOf(item, call)).at(-1),
    sum: (operand, { args, named }) =>
      itemsOf(operand).reduce((total, item) => total + Number(attributeOf(item, args[0] ?? named.attribute).value), 0),
    dictsort(operand, call): unknown[] {
      const index = (call.args[1] ?? call.named.by)?.value === "value" ? 1 : 0;
      const entries = sorted(entriesOf(operand), (entry) => keyOf(wrap(entry[index]), call));
      return isTrue(call.args[2] ?? call.named.reverse) ? entries.reverse() : entries;
    },
  }),
);

/** The library's own, which jinja2 applies to the text of any value. */
export const TEXT_FILTERS = new Set(["upper", "lower", "capitalize", "title", "replace"]);

/** By the library's name for the type, and the method's. Some GGUFs' templates keep a queue of ids in a list. */
export const METHODS = new Map<string, Builtin>(
  Object.entries<Builtin>({
    "StringValue strip": (text, { args }) => stripped(text, args[0], "both"),
    "StringValue lstrip": (text, { args }) => stripped(text, args[0], "left"),
    "StringValue rstrip": (text, { args }) => stripped(text, args[0], "right"),
    "StringValue join": (text, { args }) => itemsOf(args[0]).map(textOf).join(textOf(text)),
    "StringValue format"(text, { args, named }): string {
      let next = 0;
      return textOf(text).replace(/\{\{|\}\}|\{(\w*)\}/g, (found, key?: string) =>
        key === undefined ? found[0] : textOf(named[key] ?? args[key === "" ? next++ : Number(key)]),
      );
    },
    "ArrayValue append"(items, { args }): null {
      itemsOf(items).push(args[0]);
      return null;
    },
    "ArrayValue pop": (items, { args }) => itemsOf(items).splice(Number(args[0]?.value ?? -1), 1)[0],
    "ObjectValue items": entriesOf,
    "ObjectValue keys": itemsOf,
    "ObjectValue get": (object, { args }) => (object.value as Mapping).get(args[0].value as string) ?? args[1] ?? NONE,
  }),
);
