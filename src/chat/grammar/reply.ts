import type { Grammar } from "../../engine/sampling/constraint-grammar.js";
import { GrammarTooLarge } from "../budget.js";
import { type CallSyntax, HARMONY, KIMI_K3 } from "../calls/syntax.js";
import type { Prompt, ThinkTags } from "../prompt.js";
import { Schema } from "../schema/schema.js";
import type { Tags } from "../tags.js";
import type { Tool, ToolSettings } from "../tool.js";
import type { Item } from "./builder.js";
import { ANY_PARAMETERS, callRule } from "./calls.js";
import { TaggedText } from "./tagged-text.js";
import { schemaRule } from "./values.js";

export interface Demands extends ToolSettings {
  schema?: object;
  /** Whether a rule of `schema` that cannot be enforced is refused, which is the default. */
  strict?: boolean;
}

/** What the grammar must know of the model. Raw text has no syntax. */
export interface Dialect {
  tags: Tags;
  think: ThinkTags;
  syntax?: CallSyntax;
  addsSpace: boolean;
}

/** The two ways for a reply to go on after its thinking. */
interface Endings {
  answer: number;
  /** What may be said before calls. */
  preamble: Item;
  calls: number;
}

/** A model that is made to call may not know how to stop. */
const MOST_FORCED_CALLS = 16;

function harmonyReply(text: TaggedText, { opens, continues }: Prompt, { answer, preamble, calls }: Endings): number {
  if (continues && opens === "text") return answer;
  const { builder } = text;
  const end = text.rule("<|end|><|start|>assistant");
  const message = (channel: string, body: Item): number =>
    builder.optional(text.rule(`<|channel|>${channel}<|message|>`), body, end);
  return builder.sequence(
    continues ? builder.sequence(text.without(), end) : message("analysis", text.without()),
    builder.choice([
      builder.sequence(text.rule("<|channel|>final<|message|>"), answer),
      builder.sequence(preamble === "" ? "" : message("commentary", preamble), calls),
    ]),
  );
}

function k3Reply(text: TaggedText, { opens }: Prompt, { answer, preamble, calls }: Endings): number {
  const { builder } = text;
  const thought = builder.sequence(text.without(), text.rule("<|close|>think<|sep|><|open|>response<|sep|>"));
  const close = text.rule("<|close|>response<|sep|>");
  return builder.sequence(
    opens === "thinking" ? thought : "",
    builder.choice([builder.sequence(answer, close), builder.sequence(preamble, close, calls)]),
    text.rule("<|close|>message<|sep|>"),
  );
}

function thinkTagReply(
  text: TaggedText,
  { open, label, close }: ThinkTags,
  prompt: Prompt,
  { answer, preamble, calls }: Endings,
): number {
  const { builder } = text;
  const gap = builder.repeat("\n", 0, 2);
  const ending = builder.choice([answer, builder.sequence(preamble || gap, calls)]);
  text.reserve([open, close]);
  if (prompt.opens !== "thinking" && !prompt.mayThink) return ending;
  const thought = builder.sequence(text.without(close), text.rule(close), gap);
  const thinking = prompt.opens === "thinking" ? thought : builder.optional(gap, text.rule(open + label), thought);
  return builder.sequence(thinking, ending);
}

function callsRule(text: TaggedText, syntax: CallSyntax, demands: Demands): number {
  const { builder } = text;
  const { tools = [], toolChoice = "auto", parallelToolCalls } = demands;
  if (toolChoice === "none" || tools.length === 0) return builder.never;
  const isNamed = typeof toolChoice === "object";
  const offered = tools.map((tool) => tool.function).filter(({ name }) => !isNamed || name === toolChoice.name);
  const isForced = toolChoice !== "auto";
  const call = builder.choice(offered.map((tool) => callRule(text, syntax, tool, isForced && tool.strict === true)));
  const most = isNamed || syntax.isSingle || parallelToolCalls === false ? 1 : isForced ? MOST_FORCED_CALLS : Infinity;
  const [open, separator, close] = syntax.section.map((piece) => text.rule(piece));
  return builder.sequence(open, call, builder.repeat(builder.sequence(separator, call), 0, most - 1), close);
}

function build(
  { tags, think, syntax, addsSpace }: Dialect,
  prompt: Prompt,
  demands: Demands,
): Omit<Grammar, "spellings"> {
  const text = new TaggedText(tags);
  const { builder } = text;
  const { schema, strict = true, toolChoice = "auto" } = demands;
  const isForced = toolChoice !== "auto" && toolChoice !== "none";
  const isFree = !schema && !isForced;
  let answer = builder.never;
  if (schema) {
    answer = schemaRule(builder, new Schema(schema, "The schema", strict, builder));
  } else if (isFree) {
    answer = text.without(...(syntax?.starts ?? []), ...(syntax?.wrappers ?? []));
  }

  let reply = answer;
  if (syntax) {
    const calls = callsRule(text, syntax, demands);
    const endings = { answer: isForced ? builder.never : answer, preamble: isFree ? answer : "", calls };
    if (syntax === HARMONY) reply = harmonyReply(text, prompt, endings);
    else reply = syntax === KIMI_K3 ? k3Reply(text, prompt, endings) : thinkTagReply(text, think, prompt, endings);
  }
  const root = builder.sequence(addsSpace || !syntax ? builder.optional(" ") : "", reply);
  return { ...builder.finish(root), tags: [...text.tokens] };
}

/** Under `auto`, a model writes its calls freely unless a tool is strict. */
export function needsGrammar({ schema, tools = [], toolChoice = "auto" }: Demands): boolean {
  return (
    schema !== undefined || (toolChoice === "auto" ? tools.some((tool) => tool.function.strict) : tools.length > 0)
  );
}

/** For schemas that are too large: first the tools' arguments become free, and then the answer, where they may. */
function loosened(demands: Demands): Demands | undefined {
  const { tools = [], toolChoice = "auto", schema, strict = true } = demands;
  const mayBeFreed = ({ function: tool }: Tool): boolean =>
    tool.parameters !== ANY_PARAMETERS && (toolChoice === "auto" || !tool.strict);
  const freed = (tool: Tool): Tool =>
    mayBeFreed(tool) ? { ...tool, function: { ...tool.function, parameters: ANY_PARAMETERS } } : tool;
  if (tools.some(mayBeFreed)) return { ...demands, tools: tools.map(freed) };
  if (!schema || strict) return undefined;
  return { ...demands, schema: { type: (schema as { type?: unknown }).type }, strict: true };
}

/** The replies that meet the demands. Thinking is always free. */
export function replyGrammar(dialect: Dialect, prompt: Prompt, demands: Demands): Omit<Grammar, "spellings"> {
  try {
    return build(dialect, prompt, demands);
  } catch (error) {
    const looser = error instanceof GrammarTooLarge && loosened(demands);
    if (!looser) throw error;
    return replyGrammar(dialect, prompt, looser);
  }
}
