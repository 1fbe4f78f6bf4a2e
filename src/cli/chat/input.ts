import { createInterface, type Interface, type Key } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { printable, printNote } from "../output.js";
import { ECHO_MS, endBySignal } from "../signals.js";
import type { History } from "./history.js";
import { isQuoteOpen } from "./syntax.js";

/** Lines that follow each other this closely were pasted, and belong to one message. */
const PASTE_GAP_MS = 30;
/** How long a Ctrl-C on an empty line waits for the second one, which leaves. */
const LEAVE_MS = 3000;
const PROMPTS = { first: "> ", further: "... " };

/** Readline edits one line, so a recalled message has this in place of its line ends. */
const LINE_END = "↵";
const onOneLine = (message: string): string => printable(message).replaceAll("\n", LINE_END);

/** The keyboard of a chat: whole messages, replies to questions, and Ctrl-C. */
export class ChatInput {
  readonly #terminal: Interface;
  readonly #history: History;
  /** Entered and not yet read. */
  readonly #lines: string[] = [];
  /** Readline's own list of single lines, which is refilled with whole messages. */
  #recallable: string[];
  #hasRecalled = false;
  #isQuoting = false;
  #isClosed = false;
  #wake = (): void => {};
  /** What Ctrl-C does while a question or an answer is under way. */
  #onInterrupt?: () => void;
  #warnedMs = -Infinity;
  #signalledMs = -Infinity;

  constructor(history: History) {
    this.#history = history;
    this.#recallable = history.messages.map(onOneLine);
    const streams = { input: process.stdin, output: process.stderr };
    this.#terminal = createInterface({ ...streams, history: this.#recallable, historySize: Number.MAX_SAFE_INTEGER });
    this.#terminal.on("history", (lines: string[]) => (this.#recallable = lines));
    this.#terminal.on("line", (line: string) => this.#take(line));
    this.#terminal.on("close", () => {
      this.#isClosed = true;
      this.#onInterrupt?.();
      this.#wake();
    });
    // Readline sees Ctrl-C as a key while it draws on a terminal; otherwise it is a signal.
    this.#terminal.on("SIGINT", () => this.#interrupt());
    process.on("SIGINT", this.#onSignal);
    process.stdin.on("keypress", this.#onKey);
  }

  /** The next message, with all its lines, or undefined once the user has left. */
  async read(): Promise<string | undefined> {
    const lines = this.#lines;
    for (this.#prompt(); !this.#isClosed; this.#prompt()) {
      if (lines.length === 0 || this.#isContinued()) await this.#nextEvent();
      for (let seen = 0; seen < lines.length; await setTimeout(PASTE_GAP_MS)) seen = lines.length;
      this.#isQuoting = lines.length > 0 && isQuoteOpen(lines, this.#isQuoting);
      if (lines.length > 0 && !this.#isContinued()) return this.#finishMessage();
    }
    return undefined;
  }

  /** Gives the reply to a question, or "" for Ctrl-C or Ctrl-D. Lines that were typed ahead are no reply. */
  async ask(question: string): Promise<string> {
    const typedAhead = this.#lines.splice(0);
    if (this.#isClosed) return "";
    this.#terminal.setPrompt(`${printable(question)} `);
    this.#terminal.prompt(true);
    this.#onInterrupt = (): void => {
      this.#dropLine();
      process.stderr.write("\n");
      this.#wake();
    };
    await this.#nextEvent();
    this.#onInterrupt = undefined;
    const reply = this.#lines.shift() ?? "";
    this.#lines.unshift(...typedAhead);
    this.#refillHistory();
    return reply.trim();
  }

  /** Runs work that Ctrl-C stops. */
  async whileStoppable(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const stopper = new AbortController();
    let presses = 0;
    this.#onInterrupt = (): void => {
      stopper.abort();
      // Saving the session waits for the engine, which may be slow or stuck.
      if (++presses === 2) printNote("Still stopping. One more Ctrl-C ends tierwise at once, without saving.");
      if (presses > 2) endBySignal("SIGINT");
    };
    if (this.#isClosed) stopper.abort();
    try {
      await work(stopper.signal);
    } finally {
      this.#onInterrupt = undefined;
    }
  }

  close(): void {
    process.off("SIGINT", this.#onSignal);
    process.stdin.off("keypress", this.#onKey);
    this.#terminal.close();
  }

  readonly #onSignal = (): void => {
    if (performance.now() - this.#signalledMs < ECHO_MS) return;
    this.#signalledMs = performance.now();
    this.#interrupt();
  };

  readonly #onKey = (_: string, { name, ctrl }: Key): void => {
    if (name === "up" || (ctrl && name === "p")) this.#hasRecalled = true;
    if (!(ctrl && name === "c")) this.#warnedMs = -Infinity;
  };

  #take(line: string): void {
    const recalled = (): string =>
      this.#history.messages.find((message) => onOneLine(message) === line) ?? line.replaceAll(LINE_END, "\n");
    this.#lines.push(this.#hasRecalled ? recalled() : line);
    this.#hasRecalled = false;
    this.#wake();
  }

  /** Whether the lines so far wait for more: in a quote, after a backslash, or after a paste that ended within a line. */
  #isContinued(): boolean {
    return this.#isQuoting || this.#terminal.line !== "" || (this.#lines.at(-1)?.endsWith("\\") ?? false);
  }

  #finishMessage(): string {
    const message = this.#lines.splice(0).join("\n");
    if (message.trim() !== "") this.#history.add(message);
    this.#refillHistory();
    return message;
  }

  #refillHistory(): void {
    this.#recallable.splice(0, Infinity, ...this.#history.messages.map(onOneLine));
  }

  #prompt(): void {
    if (this.#isClosed) return;
    this.#terminal.setPrompt(this.#lines.length > 0 && this.#isContinued() ? PROMPTS.further : PROMPTS.first);
    this.#terminal.prompt(true);
  }

  #nextEvent(): Promise<void> {
    return new Promise<void>((resolve) => (this.#wake = resolve));
  }

  #dropLine(): void {
    if (this.#isClosed) return;
    this.#terminal.write(null, { ctrl: true, name: "e" });
    this.#terminal.write(null, { ctrl: true, name: "u" });
  }

  #interrupt(): void {
    if (this.#onInterrupt) {
      this.#onInterrupt();
    } else if (this.#terminal.line || this.#lines.length > 0) {
      this.#lines.length = 0;
      this.#dropLine();
    } else if (performance.now() - this.#warnedMs < LEAVE_MS) {
      this.#terminal.close();
    } else {
      this.#warnedMs = performance.now();
      printNote("\nTo leave, press Ctrl-C again or Ctrl-D, or type /bye.");
    }
    this.#wake();
  }
}
