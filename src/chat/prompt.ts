import type { Turn } from "./message.js";

export interface Prompt {
  readonly tokens: number[];
  /** Token positions at which messages end, ascending. The last is just before the generation prompt. */
  readonly boundaries: number[];
  /** The part of its reply that the prompt leaves the model in. Absent for raw text, which has no parts. */
  readonly opens?: "text" | "thinking";
}

/** Lays a conversation out as the model was trained to see it. Without `thinking`, the model's own default holds. */
export type Layout = (turns: readonly Turn[], thinking: boolean | undefined) => Prompt;

export const THINK_OPEN = "<think>";
export const THINK_CLOSE = "</think>";
