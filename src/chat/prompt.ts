import type { PictureSpan } from "../formats/pictures/views.js";
import type { Tokenizer } from "../text/tokenizer.js";
import type { CallSyntax } from "./calls/syntax.js";
import type { Turn } from "./message.js";
import type { PromptPictures } from "./pictures.js";
import type { TemplateVariables } from "./template-variables.js";
import type { Tool } from "./tool.js";

export interface Prompt {
  readonly tokens: number[];
  /** Token positions at which messages end, ascending. The last is just before the generation prompt. */
  readonly boundaries: number[];
  readonly pictures?: PictureSpan[];
  /** The part of its reply that the prompt leaves the model in. Absent for raw text, which has no parts. */
  readonly opens?: "text" | "thinking";
  /** Whether the model may open a think tag itself. */
  readonly mayThink?: boolean;
  /** Whether that part has begun in the prompt, so that the reply goes on in the middle of a text. */
  readonly continues?: boolean;
  /** Tokens that end the reply, besides the model's own. */
  readonly endTokens?: number[];
  /** With tools, the id of the calls' syntax. The thread that reads the reply then need not run the template. */
  readonly syntax?: number | string;
}

/** For what is left out, the model's own default holds. */
export interface PromptSettings {
  thinking?: boolean;
  reasoningEffort?: "low" | "medium" | "high";
  tools?: readonly Tool[];
  /** The last turn is the assistant's, and the reply goes on with this part of it. */
  continues?: "text" | "thinking";
  /** They win over the variables that the other settings give. */
  templateVariables?: TemplateVariables;
  /** Those that the turns have marks of. */
  pictures?: PromptPictures;
}

/** Lays a conversation out as the model was trained to see it. */
export interface Layout {
  readonly syntax: CallSyntax;
  prompt(turns: readonly Turn[], settings: PromptSettings): Prompt;
}

export const THINK_OPEN = "<think>";
export const THINK_CLOSE = "</think>";

/** What stands around a model's thinking. The `label` is plain text that follows the opening tag. */
export interface ThinkTags {
  readonly open: string;
  readonly label: string;
  readonly close: string;
}

const USUAL_THINK_TAGS: ThinkTags = { open: THINK_OPEN, label: "", close: THINK_CLOSE };
const GEMMA_THINK_TAGS: ThinkTags = { open: "<|channel>", label: "thought", close: "<channel|>" };

export const thinkTagsOf = (tokenizer: Tokenizer): ThinkTags =>
  tokenizer.idOf(GEMMA_THINK_TAGS.close) === undefined ? USUAL_THINK_TAGS : GEMMA_THINK_TAGS;
