import { TierwiseError } from "../errors.js";
import { type ChatSettings, readChatSettings, type SamplingDefaults } from "../formats/chat-settings.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { builtinTemplate, hasTokens } from "./builtin-templates.js";
import { K3, k3Layout } from "./k3-layout.js";
import { type Message, toTurns } from "./message.js";
import type { Layout, Prompt } from "./prompt.js";
import { ReplyReader } from "./reply.js";
import { Shield } from "./shield.js";
import { templateLayout } from "./template-layout.js";

export type { ReplyPart } from "./channels.js";
export type { Prompt, ReplyReader };

/** How one model's conversations become tokens, and its tokens a reply. */
export interface ChatFormat {
  readonly endTokens: number[];
  readonly sampling: SamplingDefaults;
  prompt(messages: readonly Message[], options?: { thinking?: boolean }): Prompt;
  /** Exactly this text, after a BOS if the model wants one. */
  raw(text: string): Prompt;
  reply(prompt: Prompt, options?: { stop?: readonly string[] }): ReplyReader;
}

function chooseLayout(modelName: string, settings: ChatSettings, tokenizer: Tokenizer): Layout {
  const shield = new Shield(tokenizer, settings.endTokens);
  if (!settings.template && hasTokens(tokenizer, Object.values(K3))) return k3Layout(shield);
  const template = settings.template ?? builtinTemplate(tokenizer);
  if (!template) {
    throw new TierwiseError(`${modelName} has no chat template, so it can only continue a text. Use --raw for that.`);
  }
  return templateLayout(template, settings.namedTokens, tokenizer, shield);
}

export function createChatFormat(checkpoint: Checkpoint, tokenizer: Tokenizer): ChatFormat {
  const settings = readChatSettings(checkpoint, tokenizer);
  const { endTokens, sampling, startToken } = settings;
  // Chosen at the first chat, so that a missing or broken template does not stand in the way of raw text.
  let layout: Layout | undefined;
  return {
    endTokens,
    sampling,
    prompt(messages, options = {}): Prompt {
      layout ??= chooseLayout(checkpoint.name, settings, tokenizer);
      return layout(toTurns(messages), options.thinking);
    },
    raw(text): Prompt {
      const tokens = tokenizer.encode(text);
      if (startToken !== undefined && tokens[0] !== startToken) tokens.unshift(startToken);
      return { tokens, boundaries: [] };
    },
    reply: (prompt, options = {}) => new ReplyReader(tokenizer, endTokens, prompt, options.stop ?? []),
  };
}
