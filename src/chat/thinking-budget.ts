import { TAG_UNIT, type ThinkingBudget } from "../engine/sampling/steering.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { hasTokens } from "./builtin-templates.js";
import { K3 } from "./k3-layout.js";
import { type Prompt, thinkTagsOf } from "./prompt.js";
import type { Tags } from "./tags.js";

interface Marks {
  opening: string;
  closing: string;
  forced: string;
}

/** Undefined if the reply cannot think. */
function marksOf(tokenizer: Tokenizer, { opens, mayThink, continues, syntax }: Prompt): Marks | undefined {
  if (opens === undefined || (opens === "text" && continues)) return undefined;
  if (hasTokens(tokenizer, ["<|start|>", "<|channel|>", "<|message|>"])) {
    // With tools, the model must stay free to address one.
    const forced = `<|end|><|start|>assistant${syntax === undefined ? "<|channel|>final<|message|>" : ""}`;
    return { opening: "<|channel|>analysis<|message|>", closing: "<|end|>", forced };
  }
  if (opens === "text" && !mayThink) return undefined;
  const { open, label, close } = thinkTagsOf(tokenizer);
  if (!hasTokens(tokenizer, Object.values(K3))) return { opening: open + label, closing: close, forced: close };
  return { opening: "", closing: K3.close, forced: `${K3.close}think${K3.separator}` };
}

/** How the engine can tell where a reply to this prompt thinks, and end that. */
export function thinkingMarks(
  tokenizer: Tokenizer,
  tags: Tags,
  prompt: Prompt,
): Pick<ThinkingBudget, "opening" | "closing" | "forced"> | undefined {
  const marks = marksOf(tokenizer, prompt);
  const unitsOf = (text: string): number[] =>
    tags.split(text).flatMap((piece) => (typeof piece === "number" ? TAG_UNIT + piece : [...Buffer.from(piece)]));
  return (
    marks && {
      opening: prompt.opens === "thinking" ? undefined : unitsOf(marks.opening),
      closing: unitsOf(marks.closing),
      forced: tokenizer.encode(marks.forced),
    }
  );
}
