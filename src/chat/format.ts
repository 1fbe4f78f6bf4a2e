import type { Grammar, Spellings } from "../engine/sampling/constraint-grammar.js";
import type { ThinkingBudget } from "../engine/sampling/steering.js";
import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { NO_TOWER, type NoSight, type Sight } from "../formats/pictures/views.js";
import { type ChatSettings, readChatSettings, type SamplingDefaults } from "../formats/tokenizer/chat-settings.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { builtinTemplate, hasTokens } from "./builtin-templates.js";
import { CallParser } from "./calls/parser.js";
import { idOfSyntax, syntaxWithId } from "./calls/syntax.js";
import { type Demands, needsGrammar, replyGrammar } from "./grammar/reply.js";
import { shareSpellings } from "./grammar/spellings.js";
import { type Infill, infillTokens } from "./infill.js";
import { K3, k3Layout } from "./k3-layout.js";
import { type Message, toTurns } from "./message.js";
import { PromptPictures } from "./pictures.js";
import { checkContinuedText, withOpenTurn } from "./prefill.js";
import { type Layout, type Prompt, type PromptSettings, thinkTagsOf } from "./prompt.js";
import { type CallReading, ReplyReader } from "./reply.js";
import { Shield } from "./shield.js";
import { Tags } from "./tags.js";
import { templateLayout } from "./template-layout.js";
import { thinkingMarks } from "./thinking-budget.js";
import { plainTool, type ToolSettings } from "./tool.js";

export type { Prompt, ReplyReader };

export interface PictureSettings {
  sight?: Sight | NoSight;
  /** With these, the URLs of the messages' pictures are indices into them. */
  pictureFiles?: readonly Uint8Array[];
}

type ConversationSettings = Omit<PromptSettings, "continues" | "pictures"> &
  ToolSettings &
  PictureSettings & { continueFinalMessage?: boolean };

/** How one model's conversations become tokens, and its tokens a reply. */
export interface ChatFormat {
  readonly endTokens: number[];
  readonly sampling: SamplingDefaults;
  prompt(messages: readonly Message[], settings?: ConversationSettings): Prompt;
  /** Exactly this text, after a BOS if the model wants one. */
  raw(text: string): Prompt;
  /** Refuses a model that has no fill-in-the-middle tokens. */
  infill(infill: Infill): Prompt;
  /** What ends the reply's thinking after this many tokens. Undefined if it cannot think. */
  thinkingBudget(prompt: Prompt, tokens: number): ThinkingBudget | undefined;
  /** What holds the reply to these demands, if anything must. It refuses a schema that cannot be enforced. */
  grammar(prompt: Prompt, demands: Demands): Grammar | undefined;
  reply(prompt: Prompt, options?: ToolSettings & { stop?: readonly string[] }): ReplyReader;
}

function chooseLayout(modelName: string, settings: ChatSettings, tokenizer: Tokenizer): Layout {
  const shield = new Shield(tokenizer, settings.endTokens);
  if (!settings.template && hasTokens(tokenizer, Object.values(K3))) return k3Layout(shield);
  const template = settings.template ?? builtinTemplate(tokenizer, settings.architecture);
  if (!template) {
    throw new TierwiseError(`${modelName} has no chat template, so it can only continue a text. Use --raw for that.`);
  }
  return templateLayout(template, settings.namedTokens, tokenizer, shield);
}

function once<Value>(make: () => Value): () => Value {
  let value: Value | undefined;
  return () => {
    value ??= make();
    return value;
  };
}

export const createChatFormat = (checkpoint: Checkpoint, tokenizer: Tokenizer): ChatFormat =>
  chatFormatOf(checkpoint.name, readChatSettings(checkpoint, tokenizer), tokenizer);

export function chatFormatOf(modelName: string, settings: ChatSettings, tokenizer: Tokenizer): ChatFormat {
  const { endTokens, sampling, startToken } = settings;
  // Chosen at the first chat, so that a missing or broken template does not stand in the way of raw text.
  const plainLayout = once(() => chooseLayout(modelName, settings, tokenizer));
  const toolLayout = once(() => chooseLayout(modelName, { ...settings, template: settings.toolTemplate }, tokenizer));
  const layoutFor = (tools: ToolSettings["tools"]): Layout =>
    tools?.length && settings.toolTemplate ? toolLayout() : plainLayout();
  const tags = once(() => new Tags(tokenizer));
  const spellings = once((): Spellings => shareSpellings(tokenizer));
  const callReading = (
    prompt: Prompt,
    { tools = [], toolChoice, parallelToolCalls }: ToolSettings,
  ): CallReading | undefined => {
    if (tools.length === 0 || toolChoice === "none") return undefined;
    const parser = new CallParser(
      prompt.syntax === undefined ? layoutFor(tools).syntax : syntaxWithId(prompt.syntax),
      tags(),
      tools,
    );
    return { parser, mostCalls: parallelToolCalls === false ? 1 : Infinity };
  };
  const started = (tokens: number[]): number[] =>
    startToken === undefined || tokens[0] === startToken ? tokens : [startToken, ...tokens];
  return {
    endTokens,
    sampling,
    prompt(
      messages,
      { thinking, reasoningEffort, templateVariables, tools, toolChoice, continueFinalMessage, ...seeing } = {},
    ): Prompt {
      const layout = layoutFor(tools);
      // Tools that may not be called stay in the prompt, for the cache's sake, where one token can be barred. A model
      // that spells its calls out would get half-way through one.
      const { starts, closers } = layout.syntax;
      const isHidden = toolChoice === "none" && (closers.length === 0 || tags().idsIn([starts[0]]).length === 0);
      const shown = isHidden ? undefined : tools?.map(plainTool);
      const pictures = new PromptPictures(tokenizer, seeing.sight ?? NO_TOWER, seeing.pictureFiles);
      const marked = toTurns(messages, pictures.mark);
      const [turns, continues] = continueFinalMessage ? withOpenTurn(marked) : [marked];
      const prompt = layout.prompt(turns, {
        thinking,
        reasoningEffort,
        templateVariables,
        tools: shown,
        continues,
        pictures,
      });
      return tools?.length ? { ...prompt, syntax: idOfSyntax(layout.syntax) } : prompt;
    },
    raw(text): Prompt {
      return { tokens: started(tokenizer.encode(text)), boundaries: [] };
    },
    infill(infill): Prompt {
      const { tokens, endTokens: more } = infillTokens(tokenizer, infill);
      return { tokens: started(tokens), boundaries: [], endTokens: more };
    },
    thinkingBudget(prompt, tokens): ThinkingBudget | undefined {
      const marks = thinkingMarks(tokenizer, tags(), prompt);
      return marks && { ...marks, tokens, spellings: spellings() };
    },
    grammar(prompt, demands): Grammar | undefined {
      if (!needsGrammar(demands)) return undefined;
      if (prompt.continues && prompt.opens === "text") checkContinuedText(demands);
      const syntax = prompt.opens === undefined ? undefined : layoutFor(demands.tools).syntax;
      const dialect = { tags: tags(), think: thinkTagsOf(tokenizer), syntax, addsSpace: tokenizer.addsSpace };
      return { ...replyGrammar(dialect, prompt, demands), spellings: spellings() };
    },
    reply(prompt, options = {}): ReplyReader {
      const ends = [...endTokens, ...(prompt.endTokens ?? [])];
      return new ReplyReader(tokenizer, ends, prompt, options.stop ?? [], callReading(prompt, options));
    },
  };
}
