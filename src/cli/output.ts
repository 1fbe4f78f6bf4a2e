/** Shows control characters as symbols, so that text from a model or its files cannot command the terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\t\n]/gu, (control) => {
    if (control === "\r") return "";
    const code = control.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : "\ufffd";
  });
}

export function printJson(value: object): void {
  // JSON.stringify leaves DEL and the C1 controls as they are, and some terminals obey them.
  const escaped = (control: string): string => `\\u00${control.charCodeAt(0).toString(16)}`;
  process.stdout.write(`${JSON.stringify(value).replace(/[\u007f-\u009f]/g, escaped)}\n`);
}

/** A label and its value. Rows without a value are left out. */
export type Row = [label: string, value: string | number | false | undefined];

export function printRows(rows: Row[]): void {
  const shown = rows.filter(([, value]) => value !== undefined && value !== false);
  const width = Math.max(...shown.map(([label]) => label.length));
  for (const [label, value] of shown) process.stdout.write(printable(`${label.padEnd(width)}  ${value}\n`));
}

/** Columns under their titles. */
export function printTable(titles: readonly string[], rows: readonly (readonly string[])[]): void {
  const widths = titles.map((title, column) => Math.max(title.length, ...rows.map((row) => row[column].length)));
  for (const row of [titles, ...rows]) {
    process.stdout.write(
      printable(
        `${row
          .map((cell, column) => cell.padEnd(widths[column]))
          .join("  ")
          .trimEnd()}\n`,
      ),
    );
  }
}

export function dim(text: string, stream: NodeJS.WriteStream): string {
  return stream.isTTY && stream.hasColors() ? `\x1b[2m${text}\x1b[22m` : text;
}

/** A remark beside the results. */
export function printNote(message: string): void {
  process.stderr.write(`${dim(printable(message), process.stderr)}\n`);
}

export function printError(message: string): void {
  process.stderr.write(`error: ${printable(message)}\n`);
}

/** Nearly all is never shown as 100 %. */
export const formatPercent = (share: number): string =>
  `${((share < 1 ? Math.min(share, 0.99) : share) * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)} %`;

export const formatCount = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const formatRate = (tokensPerSecond: number): string =>
  `${tokensPerSecond.toFixed(tokensPerSecond < 10 ? 2 : 1)} tokens/s`;

export const formatHardware = ({ backend, cards }: { backend: string; cards: readonly string[] }): string =>
  cards.length > 0 ? `${backend} (${cards.join(", ")})` : backend;
