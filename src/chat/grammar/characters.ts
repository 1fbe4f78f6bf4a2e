import {
  ALL,
  type CharacterSet,
  contains,
  intersection,
  rank,
  setOf,
  span,
  without,
} from "../patterns/character-sets.js";
import type { Builder, Item } from "./builder.js";

/** For each length of UTF-8: the code points that have it, and the bits that mark its first byte. */
const UTF8_FORMS = [
  { codes: span(0, 0x7f), mark: 0, leads: 128 },
  { codes: span(0x80, 0x7ff), mark: 0xc0, leads: 32 },
  { codes: span(0x800, 0xffff), mark: 0xe0, leads: 16 },
  { codes: span(0x10000, 0x10ffff), mark: 0xf0, leads: 8 },
];

/**
 * The spellings of the set's characters from `start` on, by one of `count` bytes from `mark` and then `more` bytes of
 * six bits each. Sharing the starts and the ends keeps a class such as \p{L} to a few readings at a time.
 */
function byteTree(
  builder: Builder,
  set: CharacterSet,
  start: number,
  mark: number,
  count: number,
  more: number,
): number {
  const size = 64 ** more;
  const tails = Array.from({ length: count }, (_, index): Item => {
    const first = start + index * size;
    const isUniform = rank(set, first) === rank(set, first + size - 1);
    if (!isUniform) return byteTree(builder, set, first, 0x80, 64, more - 1);
    if (!contains(set, first)) return builder.never;
    return more === 0
      ? ""
      : builder.named(`tail ${more}`, () => builder.repeat(builder.byteRange(0x80, 0xbf), more, more));
  });
  const options: number[] = [];
  for (let first = 0, end = 1; first < count; first = end++) {
    while (tails[end] === tails[first]) end++;
    if (tails[first] !== builder.never)
      options.push(builder.sequence(builder.byteRange(mark + first, mark + end - 1), tails[first]));
  }
  return builder.choice(options);
}

/** One of these characters, in UTF-8. */
export function utf8Character(builder: Builder, set: CharacterSet): number {
  return builder.choice(
    UTF8_FORMS.map(({ codes, mark, leads }, more) => {
      const part = intersection(set, codes);
      if (part.length === 0) return builder.never;
      return builder.named(`utf8 ${part}`, () => byteTree(builder, part, 0, mark, leads, more));
    }),
  );
}

const ESCAPED = [...Array(0x20).keys(), 0x22, 0x5c];
const UNESCAPED = without(ALL, setOf('\0-\x1f"\\'));
const NUMBERED = span(0x80, 0xffff);

/** One of these characters, as JSON writes it in a string. */
export function jsonCharacter(builder: Builder, set: CharacterSet): number {
  const escapes = ESCAPED.filter((code) => contains(set, code)).map((code) =>
    JSON.stringify(String.fromCharCode(code)).slice(1, -1),
  );
  if (contains(set, 0x2f)) escapes.push("\\/");
  // Some models write all but ASCII as numbers. Halves of pairs are left out, since a length counts a pair as one.
  const numbered =
    without(NUMBERED, set).length === 0
      ? builder.named("numbered escape", () => numberedEscape(builder))
      : builder.never;
  return builder.choice([
    utf8Character(builder, intersection(set, UNESCAPED)),
    builder.named(`escapes ${escapes}`, () => builder.texts(escapes)),
    numbered,
  ]);
}

/** `\u0080` to `\uffff`, without surrogates. */
function numberedEscape(builder: Builder): number {
  const of = (digits: string): number => utf8Character(builder, setOf(digits + digits.toUpperCase()));
  const hex = of("0-9a-f");
  const starts = [
    builder.sequence("00", of("89a-f")),
    builder.sequence("0", of("1-9a-f"), hex),
    builder.sequence(of("1-9a-cef"), hex, hex),
    builder.sequence(of("d"), of("0-7"), hex),
  ];
  return builder.sequence("\\u", builder.choice(starts), hex);
}
