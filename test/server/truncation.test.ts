import { expect, test } from "vitest";
import { truncatedPrompt } from "../../src/server/text-thread/truncation.js";

const promptOf = (messages) => ({ tokens: messages.map(({ content }) => content), boundaries: [] });
const roleAt = (index) => (index === 0 ? "system" : ["tool", "user", "assistant"][index % 3]);

test("truncation keeps the instructions and the most messages, and parts no result from its call", () => {
  for (let length = 2; length < 30; length++) {
    const messages = Array.from({ length }, (_, index) => ({ role: roleAt(index), content: index }));
    const starts = messages.flatMap(({ role }, index) => (index > 0 && role !== "tool" ? index : []));
    for (let most = 1; most <= length; most++) {
      const start = starts.find((index) => 1 + length - index <= most) ?? starts.at(-1);
      expect(truncatedPrompt(messages, most, promptOf)).toEqual(promptOf([messages[0], ...messages.slice(start)]));
    }
  }
});
