import { type Message, piecesOf } from "../../chat/message.js";
import type { Tokenizer } from "../../text/tokenizer.js";

/** Up to this many characters are encoded whole, so that a refusal has the exact count. */
const LONG_CHARACTERS = 2 ** 18;
const SLICE_CHARACTERS = 2 ** 14;
/** Counts in slices are close but not exact, so only a prompt that is well beyond the context is judged by them. */
const MARGIN = 1.25;

/** Most templates leave ids and names out, so they count only beyond their usual length. */
const LABEL_CHARACTERS = 64;

const lastQuestionOf = (messages: readonly Message[]): number => messages.findLastIndex(({ role }) => role === "user");

/** The reasoning from before the last question, which most templates drop. */
export const oldReasoning = (messages: readonly Message[]): string[] =>
  messages.slice(0, lastQuestionOf(messages) + 1).flatMap(({ reasoning }) => reasoning || []);

export function replaceOldReasoning(messages: readonly Message[], reasoning: string): Message[] {
  const lastQuestion = lastQuestionOf(messages);
  return messages.map((message, index) =>
    message.reasoning && index <= lastQuestion ? { ...message, reasoning } : message,
  );
}

/** What any template will show: all but the old reasoning. */
export function textsOf(messages: readonly Message[], tools: unknown = []): string[] {
  const lastQuestion = lastQuestionOf(messages);
  const texts = messages.flatMap(({ content, reasoning, tool_calls, tool_call_id, name }, index) => {
    const calls = (tool_calls ?? []).map(({ id, function: call }) => ({ id, ...call }));
    const labels = [tool_call_id, name, ...calls.flatMap((call) => [call.id, call.name])];
    return [
      ...piecesOf(content).filter((piece) => typeof piece === "string"),
      index > lastQuestion ? reasoning : "",
      ...calls.map((call) => (typeof call.arguments === "string" ? call.arguments : JSON.stringify(call.arguments))),
      ...labels.map((label) => label?.slice(LABEL_CHARACTERS)),
    ];
  });
  return [...texts, JSON.stringify(tools)].filter((text): text is string => Boolean(text));
}

/**
 * An estimate of the tokens in texts that are far too long for the context, and undefined for any others. It encodes
 * little more than a context's worth.
 */
export function estimateExcess(tokenizer: Tokenizer, texts: readonly string[], context: number): number | undefined {
  const characters = texts.reduce((sum, text) => sum + text.length, 0);
  if (characters <= LONG_CHARACTERS) return undefined;
  let [tokens, done] = [0, 0];
  for (const text of texts) {
    for (let start = 0; start < text.length; start += SLICE_CHARACTERS) {
      const slice = text.slice(start, start + SLICE_CHARACTERS);
      tokens += tokenizer.encode(slice).length;
      done += slice.length;
      if (tokens > context * MARGIN) return Math.round((tokens * characters) / done);
    }
  }
  return undefined;
}
