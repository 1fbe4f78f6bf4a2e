import { formatBytes } from "../src/errors.js";
import type { Contender, Phase, Speed, Speeds } from "./contender.js";

/** A contender's result in each round. */
export type Rounds<T> = Map<Contender, T[]>;

/** Measured speeds of the machine, in bytes per second. */
export interface Limits {
  ram?: number;
  disk?: number;
}

/** Of the values that are there. */
export function median(values: (number | undefined)[]): number | undefined {
  const sorted = values.filter((value) => value !== undefined).sort((a: number, b: number): number => a - b);
  const middle = (sorted.length - 1) / 2;
  return sorted.length === 0 ? undefined : (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

const percent = (share: number): string => (Number.isFinite(share) ? `${(100 * share).toFixed(0)} %` : "");

/** Markdown, without the columns that are empty. */
export function table(rows: Record<string, string>[]): string {
  const columns = Object.keys(rows[0])
    .map((heading: string): string[] => [heading, "---", ...rows.map((row): string => row[heading])])
    .filter((cells: string[]): boolean => cells.slice(2).some(Boolean))
    .map((cells: string[]): string[] => {
      const width = Math.max(...cells.map((cell: string): number => cell.length));
      return cells.map((cell: string): string => cell.padEnd(width));
    });
  return columns[0].map((_, line): string => `| ${columns.map((cells) => cells[line]).join(" | ")} |`).join("\n");
}

/** Prints a Markdown table a row at a time, for rows that are slow to come. The first row sets the columns' widths. */
export function rowPrinter(print: (line: string) => void): (row: Record<string, string>) => void {
  let widths: number[] | undefined;
  const printCells = (cells: string[]): void =>
    print(`| ${cells.map((cell: string, i: number): string => cell.padEnd(widths?.[i] ?? 0)).join(" | ")} |`);
  return (row: Record<string, string>): void => {
    if (!widths) {
      widths = Object.entries(row).map(([heading, cell]): number => Math.max(heading.length, cell.length, 3));
      printCells(Object.keys(row));
      printCells(widths.map((): string => "---"));
    }
    printCells(Object.values(row));
  };
}

/** For each contender: the median, the spread, and how many times faster it is than the fastest peer. */
function standings(rounds: Rounds<number>, unit: "Tokens/s" | "Seconds"): Record<string, string>[] {
  const middle = (values: number[]): number => median(values) ?? Number.NaN;
  const speed = (values: number[]): number => (unit === "Seconds" ? 1 / middle(values) : middle(values));
  const peers = [...rounds].filter(([{ isPeer }]): boolean => isPeer).map(([, values]): number => speed(values));
  return [...rounds].map(([{ name }, values]) => ({
    Program: name,
    [unit]: middle(values).toFixed(2),
    Range: `${Math.min(...values).toFixed(2)} to ${Math.max(...values).toFixed(2)}`,
    "Against best peer": peers.length > 0 ? `${(speed(values) / Math.max(...peers)).toFixed(2)}x` : "",
  }));
}

export const coldStartTable = (seconds: Rounds<number>): string => table(standings(seconds, "Seconds"));

export function phaseTable(rounds: Rounds<Speeds>, phase: Phase, limits: Limits): string {
  const timed: Rounds<Speed> = new Map();
  for (const [contender, results] of rounds) {
    const speeds = results.flatMap((result: Speeds): Speed | [] => result[phase] ?? []);
    if (speeds.length > 0) timed.set(contender, speeds);
  }
  const typical = (speeds: Speed[], key: Exclude<keyof Speed, "settings">): number =>
    median(speeds.map((speed: Speed): number | undefined => speed[key])) ?? Number.NaN;
  // Every program reads the same weights for a token, so our count serves the peers too.
  const weightBytes = phase === "decode" ? typical([...timed.values()].flat(), "weightBytesPerToken") : Number.NaN;
  const rates = new Map([...timed].map(([who, speeds]) => [who, speeds.map((speed) => speed.tokensPerSecond)]));
  const leading = standings(rates, "Tokens/s");
  const rows = [...timed.values()].map((speeds: Speed[], row: number): Record<string, string> => {
    const rate = typical(speeds, "tokensPerSecond");
    const peakBytes = Math.max(...speeds.map((speed: Speed): number => speed.peakRssBytes ?? 0));
    return {
      ...leading[row],
      "Of RAM limit": percent((rate * weightBytes) / (limits.ram ?? Number.NaN)),
      "Of disk limit": percent((rate * typical(speeds, "diskBytesPerToken")) / (limits.disk ?? Number.NaN)),
      "Hit rate": percent(typical(speeds, "hitRate")),
      "Peak RSS": peakBytes > 0 ? formatBytes(peakBytes) : "",
      Settings: speeds[0].settings,
    };
  });
  return table(rows);
}
