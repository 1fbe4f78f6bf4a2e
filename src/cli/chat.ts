import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { TierwiseError } from "../errors.js";
import { printError, printNote } from "./output.js";
import { ECHO_MS, endBySignal } from "./signals.js";

/** Lines that follow each other this closely were pasted, and belong to one message. */
const PASTE_GAP_MS = 30;

interface Chat {
  /** Prints the answer to a message. It ends quietly if `signal` is aborted. */
  answer(message: string, signal: AbortSignal): Promise<void>;
  clear(): void;
}

/** Reads messages from the terminal until Ctrl-D, /exit, or Ctrl-C on an empty line. */
export async function converse(chat: Chat): Promise<void> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr, prompt: "> " });
  const lines: string[] = [];
  let closed = false;
  let wake = (): void => {};
  let answering: AbortController | undefined;
  let stoppedMs = 0;

  terminal.on("line", (line) => {
    lines.push(line);
    wake();
  });
  terminal.on("close", () => {
    closed = true;
    answering?.abort();
    wake();
  });
  const interrupt = (): void => {
    if (answering?.signal.aborted) {
      // Saving the session waits for an engine that may be stuck.
      if (performance.now() - stoppedMs > ECHO_MS) endBySignal("SIGINT");
    } else if (answering) {
      stoppedMs = performance.now();
      answering.abort();
    } else if (terminal.line || lines.length > 0) {
      lines.length = 0;
      terminal.write(null, { ctrl: true, name: "e" });
      terminal.write(null, { ctrl: true, name: "u" });
    } else {
      terminal.close();
    }
  };
  // Readline sees Ctrl-C as a key while it draws on a terminal; otherwise it is a signal.
  terminal.on("SIGINT", interrupt);
  process.on("SIGINT", interrupt);

  const readMessage = async (): Promise<string | undefined> => {
    if (!closed) terminal.prompt(true);
    for (let seen = -1; !closed; ) {
      const isUnfinished = lines.length === 0 || lines.at(-1)?.endsWith("\\") || terminal.line;
      if (!isUnfinished && seen === lines.length) break;
      seen = lines.length;
      await (isUnfinished ? new Promise<void>((resolve) => (wake = resolve)) : setTimeout(PASTE_GAP_MS));
    }
    if (lines.length === 0) return undefined;
    return lines.splice(0).join("\n").replaceAll("\\\n", "\n");
  };

  try {
    for (let message = await readMessage(); message !== undefined; message = await readMessage()) {
      const command = message.trim();
      if (command === "/exit") return;
      if (command === "/clear") {
        chat.clear();
        printNote("This is a new conversation.");
      } else if (command !== "") {
        answering = new AbortController();
        await chat.answer(message, answering.signal).catch(reportFailure);
        answering = undefined;
        process.stderr.write("\n");
      }
    }
    process.stderr.write("\n");
  } finally {
    process.off("SIGINT", interrupt);
    terminal.close();
  }
}

/** One failed answer does not end the chat. */
function reportFailure(error: unknown): void {
  if (!(error instanceof TierwiseError)) throw error;
  printError(error.message);
}
