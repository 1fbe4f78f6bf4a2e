import type { Prompt } from "../../chat/format.js";
import type { Message } from "../../chat/message.js";
import { TierwiseError } from "../../errors.js";

/**
 * Drops the fewest of the oldest messages that leave a prompt of at most `mostTokens`. The instructions at the start
 * stay, and a call stays with its results. If even the last message is too long, the prompt is that message's.
 */
export function truncatedPrompt(
  messages: readonly Message[],
  mostTokens: number,
  promptOf: (messages: readonly Message[]) => Prompt,
): Prompt {
  const first = messages.findIndex(({ role }) => role !== "system" && role !== "developer");
  if (first < 0) return promptOf(messages);
  const starts = messages.flatMap(({ role }, index) =>
    index === first || (index > first && role !== "tool") ? index : [],
  );
  const from = (cut: number): Prompt => promptOf([...messages.slice(0, first), ...messages.slice(starts[cut])]);
  const fitting = (cut: number): Prompt | undefined => {
    try {
      const prompt = from(cut);
      return prompt.tokens.length <= mostTokens ? prompt : undefined;
    } catch (error) {
      if (error instanceof TierwiseError && (error.code === "context_overflow" || error.code === "too_large"))
        return undefined;
      throw error;
    }
  };
  let best = fitting(0);
  if (best) return best;
  // The steps from the end double until one is too far, so that no prompt is tried that is far beyond the context.
  let [tooEarly, early] = [0, starts.length];
  for (let step = 1; early - tooEarly > 1; step *= 2) {
    const cut = Math.max(early - step, (tooEarly + early) >> 1);
    const prompt = fitting(cut);
    if (prompt) [best, early] = [prompt, cut];
    else tooEarly = cut;
  }
  return best ?? from(starts.length - 1);
}
