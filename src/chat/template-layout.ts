import { randomUUID } from "node:crypto";
import { type ErrorCode, TierwiseError } from "../errors.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { inCallOrder, oneCallATurn, withCallsAsText, withDeclaration, withOwnIds } from "./calls/history.js";
import { HERMES } from "./calls/syntax.js";
import type { Turn } from "./message.js";
import {
  type Layout,
  type Prompt,
  type PromptSettings,
  THINK_CLOSE,
  THINK_OPEN,
  type ThinkTags,
  thinkTagsOf,
} from "./prompt.js";
import type { Shield } from "./shield.js";
import { ChatTemplate } from "./template.js";
import type { Tool } from "./tool.js";

const isInstruction = ({ role }: Turn): boolean => role === "system" || role === "developer";

/**
 * Fits system text to a template that takes it only at the start, or not at all. What comes late becomes user text
 * where it stands: moving it to the start would change every position after it, and lose the cached state.
 */
function placeInstructions(turns: readonly Turn[], template: ChatTemplate): Turn[] {
  const known = turns.map((turn): Turn => {
    return turn.role === "developer" && !template.knowsDeveloper ? { ...turn, role: "system" } : turn;
  });
  if (template.takesLateSystem) return known;
  const placed: Turn[] = [];
  let isLeading = template.takesSystem;
  for (const [index, turn] of known.entries()) {
    isLeading &&= isInstruction(turn);
    const role = isInstruction(turn) && !isLeading ? "user" : turn.role;
    const last = placed.at(-1);
    // Some templates insist that the roles alternate.
    const joinsUser = role === "user" && last?.role === "user" && [known[index - 1], turn].some(isInstruction);
    if (last && (isLeading || joinsUser)) last.content += `\n\n${turn.content}`;
    else placed.push({ ...turn, role });
  }
  return placed;
}

/** Some templates insist that the user speaks, or speaks first. An empty turn satisfies them. */
function withQuestion(turns: Turn[], tools: readonly Tool[], template: ChatTemplate): Turn[] {
  const found = turns.findIndex((turn) => !isInstruction(turn));
  const first = found < 0 ? turns.length : found;
  if (turns[first]?.role === "user") return turns;
  const isTaken = turns.some(({ role }) => role === "user")
    ? template.takesAnswerFirst
    : template.takesNoQuestion(tools);
  return isTaken ? turns : [...turns.slice(0, first), { role: "user", content: "", calls: [] }, ...turns.slice(first)];
}

/** Shows where a template puts the text that is continued. The text itself would lose its last spaces there. */
const OPEN_TEXT = randomUUID();

/** Renders the earlier turns, and then all up to the end of the last turn's text or thinking. */
function renderBegun(
  turns: readonly Turn[],
  settings: PromptSettings,
  template: ChatTemplate,
  think: ThinkTags,
): [string, string] {
  const earlier = turns.slice(0, -1);
  const last = turns[earlier.length];
  const field = settings.continues === "text" ? "content" : "reasoning";
  const [start, ...rest] = template
    .render([...earlier, { ...last, [field]: OPEN_TEXT }], false, settings)
    .split(OPEN_TEXT);
  const history = earlier.length > 0 ? template.render(earlier, false, settings) : "";
  if (rest.length > 0) return [history, start + last[field]];
  if (field === "content" || !template.source.includes(think.close)) {
    throw new Error(`it does not show the ${settings.continues} of the message that is to be continued`);
  }
  // Many templates show no thinking but that which the model is about to write.
  const opened = template.render(earlier, true, { ...settings, thinking: true });
  const opening = think.open + think.label;
  return [history, `${opened}${opened.trimEnd().endsWith(opening) ? "" : `${opening}\n`}${last.reasoning}`];
}

/** Some clients send a reply back whole. Templates would cut the thinking off, but the shield hides its tags. */
function separateReasoning(turn: Turn): Turn {
  const end = turn.role === "assistant" && turn.content.startsWith(THINK_OPEN) ? turn.content.indexOf(THINK_CLOSE) : -1;
  if (end < 0 || turn.reasoning) return turn;
  return {
    ...turn,
    reasoning: turn.content.slice(THINK_OPEN.length, end).trim(),
    content: turn.content.slice(end + THINK_CLOSE.length).replace(/^\n+/, ""),
  };
}

/** Makes up for what the template cannot do with tools. Gives the turns, and the tools that it should declare. */
function placeTools(turns: readonly Turn[], tools: readonly Tool[], template: ChatTemplate): [Turn[], Tool[]] {
  const syntax = template.syntax ?? HERMES;
  // Calls that could not be read back must not be asked for.
  const isForeign = tools.length > 0 && !template.syntax;
  let placed = inCallOrder(turns);
  if (syntax.callId) placed = withOwnIds(placed, syntax.callId);
  if (syntax.isSingle) placed = oneCallATurn(placed);
  if (isForeign || !template.showsCalls) placed = withCallsAsText(placed, syntax);
  if (tools.length > 0 && (isForeign || !template.showsTools)) return [withDeclaration(placed, tools, syntax), []];
  return [placed, tools.map((tool) => template.fitTool(tool))];
}

function explained<T>(explain: (reason: string) => string, work: () => T, code?: ErrorCode): T {
  try {
    return work();
  } catch (cause) {
    throw new TierwiseError(explain((cause as Error).message.replace(/\.$/, "")), {
      cause,
      code: cause instanceof TierwiseError ? cause.code : code,
    });
  }
}

export function templateLayout(
  source: string,
  namedTokens: Readonly<Record<string, string>>,
  tokenizer: Tokenizer,
  shield: Shield,
): Layout {
  const template = explained(
    (reason) => `The model's chat template cannot be read: ${reason}. Use --raw to give the prompt as it is.`,
    () => new ChatTemplate(source, namedTokens),
    "template_failed",
  );
  // Messages cannot hold control tokens, so each of these starts a message, and no prefix needs to be rendered.
  const openers = new Set(
    template.messageStarts.map((text) => tokenizer.encode(text)[0]).filter((id) => tokenizer.isControl(id)),
  );

  const think = thinkTagsOf(tokenizer);
  const knowsThinking = source.includes(think.close);
  const hasThinkToken = tokenizer.idOf(think.open) !== undefined;

  const prompt = (turns: readonly Turn[], settings: PromptSettings): Prompt => {
    const separated = knowsThinking ? turns.map(separateReasoning) : turns;
    const [history, text] = explained(
      (reason) => `The model's chat template refuses these messages: ${reason}.`,
      () => {
        const [placed, tools] = placeTools(shield.protect(separated), shield.protect(settings.tools ?? []), template);
        const safe = withQuestion(placeInstructions(placed, template), tools, template);
        const shown = { ...settings, tools, templateVariables: shield.protect(settings.templateVariables) };
        if (settings.continues) return renderBegun(safe, shown, template, think);
        return [false, true].map((opensReply) => template.render(safe, opensReply, shown));
      },
    );
    const [tokens, historyTokens] = [text, history].map((own) => shield.encode(settings.pictures?.spell(own) ?? own));

    const boundaries: number[] = [];
    let position = 0;
    for (let hasText = false; position < tokens.length && tokens[position] === historyTokens[position]; position++) {
      if (hasText && openers.has(tokens[position])) boundaries.push(position);
      hasText ||= !tokenizer.isControl(tokens[position]);
    }
    if (position > 0) boundaries.push(position);
    const laidOut = { tokens, boundaries, ...settings.pictures?.spansIn(text, tokens) };
    if (settings.continues) return { ...laidOut, opens: settings.continues, continues: true };
    const ending = text.trimEnd();
    const mayThink = settings.thinking !== false && (knowsThinking || hasThinkToken) && !ending.endsWith(think.close);
    return { ...laidOut, opens: ending.endsWith(think.open + think.label) ? "thinking" : "text", mayThink };
  };
  return { syntax: template.syntax ?? HERMES, prompt };
}
