// What a chat does about a context that fills up.
import { TierwiseError } from "../../errors.js";
import type { Usage } from "../../library/answer.js";
import { textLimits } from "../../library/memory.js";
import { formatCount, formatPercent, printError, printNote } from "../output.js";
import type { Conversation } from "./conversation.js";
import { saveChat } from "./files.js";
import type { ChatInput } from "./input.js";

/** Shares of the context. Dropping frees much at once, since all that is kept must be read again afterwards. */
const SHARES = { warned: 0.75, leastForAnswer: 0.1, keptByDropping: 0.5 };

export function warnIfFilling({ model: { context }, flags }: Conversation, usage: Usage): void {
  const used = usage.promptTokens + usage.generatedTokens;
  if (used < SHARES.warned * context) return;
  const state = used >= context ? "full" : `${formatPercent(used / context)} full`;
  const remedy = flags.raw ? "/clear starts again" : "/drop forgets the oldest turns";
  printNote(`The context of ${context} tokens is ${state}. /save keeps the conversation, and ${remedy}.`);
}

/** The fewest turns to drop, by bisection. The last turn stays if it can, since the message likely follows from it. */
function turnsToDrop(conversation: Conversation, text: string, mostTokens: number): number {
  const { length } = conversation.turns;
  if (conversation.countTokens(text, length - 1) > mostTokens) return length;
  let [low, high] = [1, length - 1];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (conversation.countTokens(text, middle) <= SHARES.keptByDropping * conversation.model.context) high = middle;
    else low = middle + 1;
  }
  return low;
}

async function saveFirst(conversation: Conversation, input: ChatInput): Promise<boolean> {
  const name = await input.ask("Save to which file?");
  try {
    return name !== "" && (await saveChat(conversation, input, name));
  } catch (error) {
    if (!(error instanceof TierwiseError)) throw error;
    printError(error.message);
    return false;
  }
}

/** Offers to drop turns if `text` would leave its answer too little room. Says whether to send it. */
export async function makeRoom(conversation: Conversation, input: ChatInput, text: string): Promise<boolean> {
  const { model, flags } = conversation;
  const { context } = model;
  const { length } = conversation.turns;
  // Where dropping cannot help, sending gives the refusal that says why.
  if (length === 0 || Buffer.byteLength(text) > textLimits({ context }).promptBytes) return true;
  const mostTokens = context - Math.min(flags.maxTokens ?? Infinity, Math.ceil(SHARES.leastForAnswer * context));
  const tokens = conversation.countTokens(text);
  if (tokens <= mostTokens || conversation.countTokens(text, length) >= context) return true;

  const count = turnsToDrop(conversation, text, mostTokens);
  printNote(`With this message the conversation takes ${tokens} tokens, and the context holds ${context}.`);
  if (flags.session !== undefined) printNote(`Turns that are dropped leave ${flags.session} too.`);
  const question = `[d]rop the oldest ${formatCount(count, "turn")} of ${length}, [s]ave and then drop, or [C]ancel?`;
  for (;;) {
    const choice = (await input.ask(question)).toLowerCase();
    if (/^(c|cancel|)$/.test(choice)) return false;
    if (/^d(rop)?$/.test(choice) || (/^s(ave)?$/.test(choice) && (await saveFirst(conversation, input)))) break;
  }
  conversation.dropOldest(count);
  return true;
}
