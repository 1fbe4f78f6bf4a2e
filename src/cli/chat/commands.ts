import { TierwiseError } from "../../errors.js";
import { formatCount, printNote } from "../output.js";
import { type Conversation, textOf } from "./conversation.js";
import { attachFile, attachPicture, loadChat, saveChat } from "./files.js";
import type { ChatInput } from "./input.js";
import { changeSetting } from "./settings.js";

interface Command {
  /** What may follow its name. Without this, nothing may. */
  takes?: string;
  help: string;
  /** Raw text has neither turns nor a system prompt. */
  needsTurns?: boolean;
  run(text: string, conversation: Conversation, input: ChatInput): unknown;
}

function system(text: string, conversation: Conversation): void {
  if (text !== "") conversation.setSystem(text === "none" ? undefined : text);
  const prompt = conversation.system.map(textOf).join("\n\n");
  printNote(prompt === "" ? "There is no system prompt." : `The system prompt is: ${prompt}`);
}

function file(text: string, conversation: Conversation): void {
  if (text === "none") {
    conversation.attachments = [];
    printNote("No file is attached.");
  } else {
    attachFile(conversation, text);
  }
}

function drop(text: string, conversation: Conversation): void {
  const { length } = conversation.turns;
  if (!/^([1-9]\d*)?$/.test(text)) throw new TierwiseError(`/drop takes a number of turns from 1, not ${text}.`);
  const count = Math.min(text === "" ? Math.ceil(length / 2) : Number(text), length);
  conversation.dropOldest(count);
  printNote(`Dropped the oldest ${formatCount(count, "turn")}, and kept ${length - count}.`);
}

function clear(_: string, conversation: Conversation): void {
  conversation.clear();
  printNote("This is a new conversation.");
}

const KEYS_HELP = [
  ['"""', "Starts and ends a message of several lines. A paste needs none."],
  ["Up, Down", "Recall earlier messages."],
  ["Ctrl-C", "Stops an answer, or clears the line."],
];

function help(): void {
  const commands = Array.from(COMMANDS, ([name, { takes = "", help }]) => [`/${name} ${takes}`, help]);
  printNote([...commands, ...KEYS_HELP].map(([usage, meaning]) => usage.padEnd(20) + meaning).join("\n"));
}

const COMMANDS: Map<string, Command> = new Map(
  Object.entries<Command>({
    save: {
      takes: "[FILE]",
      help: "Saves the conversation.",
      run: (text, conversation, input) => saveChat(conversation, input, text),
    },
    load: {
      takes: "FILE",
      help: "Continues a saved conversation.",
      run: (text, conversation, input) => loadChat(conversation, input, text),
    },
    system: { takes: "[TEXT|none]", help: "Shows, sets or removes the system prompt.", needsTurns: true, run: system },
    set: {
      takes: "[NAME VALUE]",
      help: "Shows or changes settings: /set temperature 0.2",
      run: (text, { flags }) => changeSetting(flags, text),
    },
    file: { takes: "FILE|none", help: "Sends a text file with the next message.", run: file },
    image: {
      takes: "FILE",
      help: "Sends a picture with the next message.",
      needsTurns: true,
      run: (text, conversation) => attachPicture(conversation, text),
    },
    drop: { takes: "[COUNT]", help: "Forgets the oldest turns, by default half.", needsTurns: true, run: drop },
    clear: { help: "Starts again, with the same system prompt.", run: clear },
    help: { help: "Shows this list.", run: help },
    bye: { help: "Leaves, as Ctrl-D does.", run: (_text, _conversation, input) => input.close() },
  }),
);

const ALIASES = new Map(Object.entries({ exit: "bye", quit: "bye", "?": "help", "": "help" }));

export async function runCommand(
  name: string,
  text: string,
  conversation: Conversation,
  input: ChatInput,
): Promise<void> {
  const command = COMMANDS.get(ALIASES.get(name) ?? name.toLowerCase());
  if (!command) {
    throw new TierwiseError(`There is no command /${name}. /help lists them. To send it as text, put it in """.`);
  }
  if (text !== "" && !command.takes) throw new TierwiseError(`/${name} takes nothing after it.`);
  if (command.needsTurns && conversation.flags.raw) throw new TierwiseError(`/${name} does not work with --raw.`);
  await command.run(text, conversation, input);
}
