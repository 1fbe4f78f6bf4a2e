import { ContextOverflow, TierwiseError } from "../../errors.js";
import type { Runtime } from "./types.js";

export function checkTokens(tokens: readonly number[], vocabulary: number): void {
  const index = tokens.findIndex((token) => !(Number.isInteger(token) && token >= 0 && token < vocabulary));
  if (index < 0) return;
  throw new TierwiseError(
    `Token ${tokens[index]}, at position ${index}, is not in the model's vocabulary. Ids run from 0 to ${vocabulary - 1}.`,
  );
}

/** Refuses `what` unless the context holds that many tokens. */
export function checkContext({ plan, facts }: Pick<Runtime, "plan" | "facts">, tokens: number, what: string): void {
  if (tokens <= plan.context) return;
  const remedy =
    tokens <= facts.maxContext
      ? "Shorten it, or raise --context."
      : `Shorten it: this model's limit is ${facts.maxContext}.`;
  const message = `${what} has ${tokens} tokens, but the context holds ${plan.context}. ${remedy}`;
  throw new ContextOverflow(message, tokens, plan.context);
}

/** Refuses a prompt that the model cannot continue. */
export function checkPrompt(model: Pick<Runtime, "plan" | "facts">, tokens: readonly number[]): void {
  if (tokens.length === 0) throw new TierwiseError("The prompt is empty. Give the model some text to continue.");
  checkTokens(tokens, model.facts.vocabulary);
  checkContext(model, tokens.length, "The prompt");
}

export function checkGivesLogits({ facts }: Pick<Runtime, "facts">): void {
  if (facts.embedsOnly) throw new TierwiseError("This model has no output matrix, so it can only give embeddings.");
}
