export const escapePattern = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

/** A pattern for any of these texts, the longest first. */
export function anyOf(texts: readonly string[]): string {
  const longestFirst = texts.toSorted((a, b) => b.length - a.length);
  return longestFirst.map(escapePattern).join("|") || "(?!)";
}

/** JavaScript's own `\s` has U+FEFF and lacks U+0085, and its `\d` is ASCII. */
const ESCAPES: Record<string, string> = {
  "\\s": "\\p{White_Space}",
  "\\S": "\\P{White_Space}",
  "\\d": "\\p{Nd}",
  "\\D": "\\P{Nd}",
};

function translateEscape(sequence: string): string {
  if (/^\\p\{(Han|Hiragana|Katakana|Hangul|Thai|Latin)\}$/i.test(sequence)) return sequence.replace("{", "{Script=");
  if (/^\\[^A-Za-z0-9]$/.test(sequence)) return `\\u{${sequence.charCodeAt(1).toString(16)}}`;
  return ESCAPES[sequence] ?? sequence;
}

/** Node 20 has no `(?i:...)`. The long s folds to s. */
function eitherCase(group: string): string {
  const cases = (letters: string): string => letters + letters.toUpperCase() + (letters.includes("s") ? "ſ" : "");
  return group.replace(/\[([a-z]+)\]|(?<!\\)[a-z]/g, (letter, set) => `[${cases(set ?? letter)}]`);
}

/** Compiles a tokenizer's pattern, written for Oniguruma or Rust, to one that matches the same text here. */
export function compilePattern(source: string): RegExp {
  const translated = source
    .replace(/\(\?i:([^()]*)\)/g, (_, group) => `(?:${eitherCase(group)})`)
    .replace(/\[([^[\]]*)&&\[\^([^[\]]*)\]\]/g, "(?:(?![$2])[$1])")
    // Possessive quantifiers only save time in these patterns.
    .replace(/\\.|\[(?:\\.|[^\]\\])*\]|([?*+])\+/gs, (match, quantifier) => quantifier ?? match)
    .replace(/\\[pP]\{\w+\}|\\./gs, translateEscape);
  return new RegExp(translated, "gu");
}

/** Cuts text at both ends of every match of each pattern in turn, and visits the words in order. */
export function splitWords(text: string, patterns: readonly RegExp[], visit: (word: string) => void, depth = 0): void {
  if (text === "") return;
  if (depth === patterns.length) {
    visit(text);
    return;
  }
  const pattern = patterns[depth];
  let done = 0;
  pattern.lastIndex = 0;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    splitWords(text.slice(done, match.index), patterns, visit, depth + 1);
    splitWords(match[0], patterns, visit, depth + 1);
    done = pattern.lastIndex;
    if (match[0] === "") pattern.lastIndex += (text.codePointAt(done) ?? 0) > 0xffff ? 2 : 1;
  }
  splitWords(text.slice(done), patterns, visit, depth + 1);
}
