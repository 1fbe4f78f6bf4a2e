/** Passes streamed text on up to the first stop string, holding back whatever may be the start of one. */
export class StopScanner {
  /** The stop string that was found. */
  matched: string | undefined;
  /** What has come after it. */
  rest = "";
  private readonly stops: string[];
  private held = "";

  constructor(stops: readonly string[]) {
    this.stops = stops.filter((stop) => stop !== "");
  }

  /** Gives the text that is now safe to show. */
  push(piece: string): string {
    if (this.matched !== undefined) {
      this.rest += piece;
      return "";
    }
    const text = this.finish() + piece;
    // The stop that is complete first wins, so that the result does not depend on how the text was cut.
    const [first] = this.stops
      .map((stop) => ({ stop, start: text.indexOf(stop) }))
      .filter(({ start }) => start >= 0)
      .sort((a, b) => a.start + a.stop.length - (b.start + b.stop.length) || a.start - b.start);
    if (first) {
      this.matched = first.stop;
      this.rest = text.slice(first.start + first.stop.length);
      return text.slice(0, first.start);
    }
    let safe = 0;
    while (safe < text.length && !this.beginsStop(text.slice(safe))) safe++;
    this.held = text.slice(safe);
    return text.slice(0, safe);
  }

  /** Gives the text that was held back for a stop string that never came. */
  finish(): string {
    const held = this.held;
    this.held = "";
    return held;
  }

  private beginsStop(text: string): boolean {
    return this.stops.some((stop) => stop.startsWith(text));
  }
}
