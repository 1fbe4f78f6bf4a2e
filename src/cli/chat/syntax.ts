// What typed lines mean: where a message ends, and whether it is a command.

const QUOTE = '"""';

/** A path such as /etc/hosts, or a comment that starts with two slashes, is no command. */
const COMMAND = /^\s*\/([\p{L}\p{N}?_-]*)(?:\s+|$)/u;

export interface Entry {
  /** Without its slash. */
  command?: string;
  /** The message, or what follows the command, without quotes around it. */
  text: string;
}

const afterCommand = (typed: string): string => typed.replace(COMMAND, "").trim();
const hasOddQuotes = (text: string): boolean => text.split(QUOTE).length % 2 === 0;

/**
 * Whether a quote is open after these lines. Pasted Python has quotes of its own, which come in pairs: they neither
 * open a quote at the start of a message, nor close one at the end of a line.
 */
export function isQuoteOpen(lines: readonly string[], wasOpen: boolean): boolean {
  const text = afterCommand(lines.join("\n"));
  if (!wasOpen) return text.startsWith(QUOTE) && hasOddQuotes(text);
  const isClosedAlone = text.length > QUOTE.length && lines.at(-1) === QUOTE;
  return !isClosedAlone && (!text.endsWith(QUOTE) || hasOddQuotes(text));
}

export function parseEntry(typed: string): Entry {
  const command = COMMAND.exec(typed)?.[1];
  const text = afterCommand(typed);
  const quoted = /^"""\n?(.*?)\n?"""$/s.exec(text)?.[1];
  // Within quotes, a backslash at the end of a line is text like any other.
  return { command, text: quoted ?? (command === undefined ? typed : text).replaceAll("\\\n", "\n") };
}
