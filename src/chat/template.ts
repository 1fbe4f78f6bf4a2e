import { fitTool } from "./calls/fit-tool.js";
import { type CallSyntax, recogniseSyntax } from "./calls/syntax.js";
import { stringifyExact } from "./exact-json.js";
import { compileTemplate, type Render } from "./jinja/compile.js";
import type { Turn } from "./message.js";
import { asParts, needsParts } from "./pictures.js";
import type { PromptSettings } from "./prompt.js";
import type { Tool } from "./tool.js";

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
const TOOL: Tool = {
  type: "function",
  function: { name: "sample_tool", description: "d", parameters: { type: "object", properties: {} } },
};

/** What to ask for if a template refuses the name of an effort. */
const EFFORT_NAMES = { low: ["low"], medium: ["medium", "high"], high: ["high", "xhigh", "max"] };

function toTemplateMessage(
  { role, content, reasoning, calls, callId, name }: Turn,
  style: CallStyle,
  resultRole = "tool",
  takesParts = false,
): object {
  const toolCalls = calls.map((call) => {
    const values = call.arguments;
    // Text that is not JSON, as a model once wrote it, must not make the conversation unusable.
    const asObject = typeof values === "string" ? { arguments: values } : values;
    const args = !style.argumentsAsText ? asObject : typeof values === "string" ? values : stringifyExact(values);
    return { id: call.id, type: "function", function: { name: call.name, arguments: args } };
  });
  const hasCalls = calls.length > 0;
  return {
    role: role === "tool" ? resultRole : role,
    content: takesParts ? asParts(content) : hasCalls ? content || style.emptyContent : content,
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
  /** Undefined if it writes calls in an unknown way, or not at all. */
  readonly syntax: CallSyntax | undefined;
  readonly showsCalls: boolean;
  readonly showsTools: boolean;
  private readonly template: Render;
  private callStyle = CALL_STYLES[0];
  /** transformers gives none. A template that loops over its tools without looking gets an empty list. */
  private noTools: [] | null = null;
  /** Some of SmolVLM's templates show a message only if it is a list of parts. */
  private takesParts = false;

  constructor(
    readonly source: string,
    private readonly variables: Readonly<Record<string, string>>,
  ) {
    this.template = compileTemplate(source);
    if (this.tryRender([QUESTION]) === "") this.noTools = [];
    const showsQuestion = (): boolean => this.tryRender([QUESTION]).includes(QUESTION.content);
    if (!showsQuestion()) {
      this.takesParts = true;
      this.takesParts = showsQuestion();
    }
    const asDeveloper = this.tryRender([sample("developer", INSTRUCTION.content), QUESTION]);
    // DeepSeek's templates name the role, and drop its text.
    this.knowsDeveloper = /["']developer["']/.test(source) && asDeveloper.includes(INSTRUCTION.content);
    this.takesSystem = this.tryRender([INSTRUCTION, QUESTION]).includes(INSTRUCTION.content);
    const instructions = this.knowsDeveloper ? [INSTRUCTION, sample("developer", INSTRUCTION.content)] : [INSTRUCTION];
    this.takesLateSystem = instructions.every((instruction) =>
      this.textAfter(ANSWER.content, [QUESTION, ANSWER, instruction, FOLLOW_UP])?.includes(instruction.content),
    );
    const exchange = this.learnCallStyle();
    this.showsCalls = exchange !== "";
    this.showsTools = this.tryRender([QUESTION], { tools: [TOOL] }).includes(TOOL.function.name);
    this.syntax = recogniseSyntax(source, exchange);
    this.messageStarts = [
      this.textAddedBy(ANSWER, QUESTION.content, [QUESTION]),
      this.textAddedBy(FOLLOW_UP, ANSWER.content, [QUESTION, ANSWER]),
      this.textAddedBy(RESULT, ARGUMENT, [QUESTION, CALL]),
    ];
  }

  render(turns: readonly Turn[], opensReply: boolean, settings: PromptSettings = {}): string {
    const { thinking, tools } = settings;
    // gpt-oss always thinks; low is the least that it can.
    const effort = settings.reasoningEffort ?? (thinking === false ? "low" : undefined);
    return this.template({
      ...this.variables,
      messages: turns.map((turn) =>
        toTemplateMessage(
          turn,
          this.callStyle,
          this.syntax?.resultRole,
          this.takesParts || needsParts(this.source, turn.content),
        ),
      ),
      add_generation_prompt: opensReply,
      tools: tools?.length ? tools : this.noTools,
      ...(thinking !== undefined && { enable_thinking: thinking, thinking }),
      ...(effort && this.effortVariables(effort)),
      ...settings.templateVariables,
    });
  }

  /** Whether it shows a conversation in which the user has said nothing. */
  takesNoQuestion(tools: readonly Tool[]): boolean {
    const alone = this.takesSystem ? INSTRUCTION : ANSWER;
    return this.tryRender([alone], { tools: tools.length > 0 ? [TOOL] : [] }).includes(alone.content);
  }

  get takesAnswerFirst(): boolean {
    return this.tryRender([ANSWER, QUESTION]) !== "";
  }

  fitTool(tool: Tool): Tool {
    return fitTool(tool, (form) => this.tryRender([QUESTION], { tools: [form] }));
  }

  private effortVariables(effort: keyof typeof EFFORT_NAMES): object | undefined {
    const options = EFFORT_NAMES[effort].map((name) => ({ reasoning_effort: name, thinking_effort: name }));
    const messages = [toTemplateMessage(QUESTION, this.callStyle)];
    return options.find((option) =>
      attempt(() => this.template({ ...this.variables, ...option, messages, tools: this.noTools })),
    );
  }

  /** Returns a rendered call, or "" if the template shows none. */
  private learnCallStyle(): string {
    for (this.callStyle of CALL_STYLES) {
      const text = this.tryRender([QUESTION, CALL, RESULT]);
      if (text.includes(ARGUMENT) && !text.includes("[object ")) return text;
    }
    this.callStyle = CALL_STYLES[0];
    return "";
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

  private tryRender(turns: Turn[], settings?: PromptSettings): string {
    return attempt(() => this.render(turns, false, settings));
  }
}

function attempt(render: () => string): string {
  try {
    return render();
  } catch {
    return "";
  }
}
