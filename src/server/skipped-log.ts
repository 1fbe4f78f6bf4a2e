/** A client could otherwise fill the log, and the memory, with names. */
const MOST_NAMES = 256;
const PRINTABLE = /^[\w .'-]{1,80}$/;

/** Names each thing that requests ask for in vain, once. */
export class SkippedLog {
  readonly #named = new Set<string>();

  constructor(private readonly log: (line: string) => void) {}

  note(names: readonly string[] = []): void {
    for (const name of names) {
      if (this.#named.has(name) || this.#named.size >= MOST_NAMES) continue;
      this.#named.add(name);
      this.log(`Requests are answered without ${name}, which this server does not support.`);
    }
  }
}

/** The names that are fit for a log, without repeats. */
export const printableNames = (names: readonly string[] = []): string[] =>
  [...new Set(names.map((name) => (PRINTABLE.test(name) ? name : "a field with an unprintable name")))].slice(
    0,
    MOST_NAMES,
  );
