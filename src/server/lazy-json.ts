// A long answer's log probabilities are tens of megabytes as JSON. So they are written out piece by piece, while the
// client reads them, and the rest of a reply is ordinary data.
import { randomUUID } from "node:crypto";

/** Stands in for a lazy value while its surroundings are serialised. No client's text can hold it. */
const MARKER = randomUUID();
const SLICE_CHARACTERS = 2 ** 16;

let found: Iterable<string>[] = [];

const lazy = (pieces: () => Iterable<string>): object => ({
  toJSON(): string {
    found.push(pieces());
    return MARKER;
  },
});

function* listPieces<Item>(items: readonly Item[], length: number, format: (item: Item) => unknown): Iterable<string> {
  yield "[";
  for (let index = 0; index < length; index++) yield (index > 0 ? "," : "") + JSON.stringify(format(items[index]));
  yield "]";
}

function* textPieces(json: string): Iterable<string> {
  for (let start = 0, end = 0; start < json.length; start = end) {
    end = start + SLICE_CHARACTERS;
    // A piece is encoded on its own, so it must not end inside a pair of surrogates.
    if ((json.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    yield json.slice(start, end);
  }
}

/** A list whose items are formatted only as they are written. It has the items that it had when it was serialised. */
export const lazyList = <Item>(items: readonly Item[], format: (item: Item) => unknown): object =>
  lazy(() => listPieces(items, items.length, format));

/** A value that is JSON already. */
export const rawJson = (json: string): object => lazy(() => textPieces(json));

/** A text that may be long, as the 32 choices that each echo a prompt are. */
export const lazyText = (text: string): object | string =>
  text.length < 1024
    ? text
    : lazy(function* () {
        yield* textPieces(JSON.stringify(text));
      });

function* join(texts: readonly string[], values: readonly Iterable<string>[]): Iterable<string> {
  for (const [index, text] of texts.entries()) {
    yield text;
    yield* values[index] ?? [];
  }
}

/** A value's JSON between two texts, in pieces. Later changes to the value do not show in them. */
export function jsonPieces(before: string, value: object, after: string): Iterable<string> {
  const json = before + JSON.stringify(value) + after;
  const values = found;
  found = [];
  return values.length === 0 ? [json] : join(json.split(`"${MARKER}"`), values);
}
