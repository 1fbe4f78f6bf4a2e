import type { Template } from "@huggingface/jinja";
import { compileTemplate } from "./jinja.js";
import type { Turn } from "./message.js";

/** Templates disagree on the form of a past tool call. */
interface CallStyle {
  argumentsAsText: boolean;
  emptyContent: "" | null;
}

const CALL_STYLES: CallStyle[] = [
  { argumentsAsText: false, emptyContent: "" },
  { argumentsAsText: true, emptyContent: "" },
  { argumentsAsText: false, emptyContent: null },
  { argumentsAsText: true, emptyContent: null },
];

// Sample turns, whose texts are easy to find again. Mistral's templates want call ids of nine characters.
const sample = (role: Turn["role"], content: string): Turn => ({ role, content, calls: [] });
const QUESTION = sample("user", "sample_question");
const ANSWER = sample("assistant", "sample_answer");
const FOLLOW_UP = sample("user", "sample_follow_up");
const INSTRUCTION = sample("system", "sample_instruction");
const ARGUMENT = "sample_argument";
const CALL = { ...sample("assistant", ""), calls: [{ id: "sample123", name: "f", arguments: { x: ARGUMENT } }] };
const RESULT = { ...sample("tool", "sample_result"), callId: "sample123", name: "f" };

function toTemplateMessage({ role, content, reasoning, calls, callId, name }: Turn, style: CallStyle): object {
  const toolCalls = calls.map((call) => {
    const needsText = style.argumentsAsText && typeof call.arguments !== "string";
    const args = needsText ? JSON.stringify(call.arguments) : call.arguments;
    return { id: call.id, type: "function", function: { name: call.name, arguments: args } };
  });
  const hasCalls = calls.length > 0;
  return {
    role,
    content: hasCalls ? content || style.emptyContent : content,
    ...(reasoning && { reasoning_content: reasoning }),
    // This is gpt-oss's name for it. Its template refuses a call that has both reasoning and content.
    ...(reasoning && !(hasCalls && content) && { thinking: reasoning }),
    ...(hasCalls && { tool_calls: toolCalls }),
    ...(callId && { tool_call_id: callId }),
    ...(name && { name }),
  };
}

/** A model's Jinja template, and what it can do. Templates declare nothing, so that is learnt from sample chats. */
export class ChatTemplate {
  readonly knowsDeveloper: boolean;
  readonly takesSystem: boolean;
  /** Whether system text in mid-conversation stays in its place. */
  readonly takesLateSystem: boolean;
  /** Texts that begin where a message ends. */
  readonly messageStarts: string[];
  private readonly template: Template;
  private callStyle = CALL_STYLES[0];

  constructor(
    readonly source: string,
    private readonly variables: Readonly<Record<string, string>>,
  ) {
    this.template = compileTemplate(source);
    this.knowsDeveloper = /["']developer["']/.test(source);
    this.takesSystem = this.tryRender([INSTRUCTION, QUESTION]).includes(INSTRUCTION.content);
    const instructions = this.knowsDeveloper ? [INSTRUCTION, sample("developer", INSTRUCTION.content)] : [INSTRUCTION];
    this.takesLateSystem = instructions.every((instruction) =>
      this.textAfter(ANSWER.content, [QUESTION, ANSWER, instruction, FOLLOW_UP])?.includes(instruction.content),
    );
    this.learnCallStyle();
    this.messageStarts = [
      this.textAddedBy(ANSWER, QUESTION.content, [QUESTION]),
      this.textAddedBy(FOLLOW_UP, ANSWER.content, [QUESTION, ANSWER]),
      this.textAddedBy(RESULT, ARGUMENT, [QUESTION, CALL]),
    ];
  }

  render(turns: readonly Turn[], opensReply: boolean, thinking?: boolean): string {
    return this.template.render({
      ...this.variables,
      messages: turns.map((turn) => toTemplateMessage(turn, this.callStyle)),
      add_generation_prompt: opensReply,
      tools: null,
      ...(thinking !== undefined && { enable_thinking: thinking, thinking }),
      // gpt-oss always thinks; this is the least that it can.
      ...(thinking === false && { reasoning_effort: "low" }),
    });
  }

  private learnCallStyle(): void {
    for (this.callStyle of CALL_STYLES) if (this.tryRender([QUESTION, CALL, RESULT]).includes(ARGUMENT)) return;
    this.callStyle = CALL_STYLES[0];
  }

  /** Compares only what follows `anchor`, the end of the last turn, since templates rewrite earlier turns. */
  private textAddedBy(next: Turn, anchor: string, turns: Turn[]): string {
    const closing = this.textAfter(anchor, turns);
    const longer = this.textAfter(anchor, [...turns, next]);
    return closing !== undefined && longer?.startsWith(closing) ? longer.slice(closing.length) : "";
  }

  private textAfter(anchor: string, turns: Turn[]): string | undefined {
    return this.tryRender(turns).split(anchor).at(1);
  }

  private tryRender(turns: Turn[]): string {
    try {
      return this.render(turns, false);
    } catch {
      return "";
    }
  }
}
