import { TierwiseError } from "../../errors.js";
import type { Model } from "../../library/model.js";
import type { Session } from "../../library/session.js";
import { homeFolder } from "../../platform/home.js";
import { formatHardware, printError, printNote } from "../output.js";
import type { AnswerFlags } from "../turn.js";
import { runCommand } from "./commands.js";
import { makeRoom, warnIfFilling } from "./context.js";
import { type Attachment, Conversation } from "./conversation.js";
import { showLastTurn } from "./files.js";
import { History } from "./history.js";
import { ChatInput } from "./input.js";
import { parseEntry } from "./syntax.js";

async function send(typed: string, conversation: Conversation, input: ChatInput): Promise<void> {
  const text = conversation.withAttachments(typed);
  if (!(await makeRoom(conversation, input, text))) {
    printNote("The message was not sent. Up recalls it.");
    return;
  }
  await input.whileStoppable(async (signal: AbortSignal): Promise<void> => {
    const usage = await conversation.answer(text, signal);
    if (usage) warnIfFilling(conversation, usage);
  });
}

/** One failed answer or command does not end the chat. */
function reportFailure(error: unknown): void {
  if (!(error instanceof TierwiseError)) throw error;
  printError(error.message);
}

/** Chats in the terminal until the user leaves. */
export async function chat(
  model: Model,
  session: Session,
  flags: AnswerFlags & { history?: boolean },
  attachments: Attachment[] = [],
): Promise<void> {
  const conversation = new Conversation(model, session, { ...flags });
  conversation.attachments = attachments;
  printNote(`${model.name} on ${formatHardware(model)}, with a context of ${model.context} tokens.`);
  showLastTurn(conversation);
  printNote("/help lists the commands. Ctrl-C stops an answer, and Ctrl-D or /bye leaves.");
  const input = new ChatInput(new History(flags.history === false ? undefined : homeFolder("history.json")));
  try {
    for (let typed = await input.read(); typed !== undefined; typed = await input.read()) {
      const { command, text } = parseEntry(typed);
      if (command !== undefined) {
        await runCommand(command, text, conversation, input).catch(reportFailure);
      } else if (text.trim() !== "") {
        await send(text, conversation, input).catch(reportFailure);
        const names = conversation.attachments.map(({ name }) => name);
        if (names.length > 0) printNote(`Still attached: ${names.join(", ")}. /file none takes that off.`);
        process.stderr.write("\n");
      }
    }
    process.stderr.write("\n");
  } finally {
    input.close();
  }
}
