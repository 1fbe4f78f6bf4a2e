import { TierwiseError } from "../errors.js";
import { callIndex, inCallOrder } from "./calls/history.js";
import { KIMI_K3, tagTypeOf } from "./calls/syntax.js";
import { stringifyExact } from "./exact-json.js";
import { spacedJson } from "./json-text.js";
import type { ToolCall, Turn } from "./message.js";
import type { Layout, Prompt, PromptSettings } from "./prompt.js";
import type { Shield } from "./shield.js";

export const K3 = { open: "<|open|>", close: "<|close|>", separator: "<|sep|>", end: "<|end_of_msg|>" };

type Attributes = Record<string, string>;

/** Texts that are each tokenized alone, as Kimi K3 was trained. */
type Segments = string[];

function opening(tag: string, attributes: Attributes = {}): Segments {
  const quote = (value: string): string => value.replaceAll("&", "&amp;").replaceAll('"', "&quot;");
  const pairs = Object.entries(attributes).flatMap(([key, value]) => [` ${key}`, '="', quote(value), '"']);
  return [K3.open, tag, ...pairs, K3.separator];
}

function element(tag: string, attributes: Attributes, content: Segments): Segments {
  return [...opening(tag, attributes), ...content, K3.close, tag, K3.separator];
}

function callElement(call: ToolCall, index: number): Segments {
  const argument = ([key, value]: [string, unknown]): Segments => {
    const type = tagTypeOf(value);
    return element("argument", { key, type }, [typeof value === "string" ? value : spacedJson(value)]);
  };
  const args =
    typeof call.arguments === "string"
      ? element("json", { type: "object" }, [call.arguments])
      : Object.entries(call.arguments).flatMap(argument);
  return element("call", { tool: call.name, index: String(index + 1) }, args);
}

function assistantMessage({ reasoning, content, calls }: Turn, thinking: boolean): Segments {
  return element("message", { role: "assistant" }, [
    ...(thinking ? element("think", {}, [reasoning ?? ""]) : []),
    ...element("response", {}, [content]),
    ...(calls.length > 0 ? element("tools", {}, calls.flatMap(callElement)) : []),
  ]);
}

function* messages(turns: readonly Turn[], thinking: boolean): Generator<Segments> {
  let calls: ToolCall[] = [];
  let results = 0;
  for (const turn of inCallOrder(turns)) {
    if (turn.role === "assistant") {
      [calls, results] = [turn.calls, 0];
      yield assistantMessage(turn, thinking);
    } else if (turn.role === "tool") {
      const index = callIndex(calls, turn, results++);
      const tool = turn.name ?? calls[index]?.name ?? "";
      yield element("message", { role: "tool", tool, index: String(index + 1) }, [turn.content]);
    } else {
      yield element("message", { role: turn.role === "user" ? "user" : "system" }, [turn.content]);
    }
  }
}

/** The model is told of `medium` too, but its release refuses that value. */
const EFFORTS = new Map([
  ["low", "low"],
  ["medium", "high"],
  ["high", "high"],
  ["xhigh", "max"],
  ["max", "max"],
]);

const EFFORT_GUIDE =
  "`thinking_effort` guides on how much to think in your thinking channel (not including the response channel), " +
  "supported values include `low`, `medium`, `high`, and `max`.";

function effortOf({ reasoningEffort, templateVariables: variables }: PromptSettings): string {
  const asked = variables?.thinking_effort ?? variables?.reasoning_effort ?? reasoningEffort ?? "max";
  const effort = EFFORTS.get(asked as string);
  if (!effort)
    throw new TierwiseError(
      `Kimi K3 has no thinking effort ${stringifyExact(asked).slice(0, 40)}. Use low, high or max.`,
    );
  return effort;
}

/** The system messages before a conversation. Their wording is part of the format. */
function* preamble(settings: PromptSettings): Generator<Segments> {
  const { tools = [], thinking = true } = settings;
  const message = (type: string, text: string): Segments => element("message", { role: "system", type }, [text]);
  if (tools.length > 0) {
    const heading = "# Tools\nHere are the available tools, described in JSONSchema.";
    yield message("tool-declare", `${heading}\n\n\`\`\`json\n${stringifyExact(tools, { sortsKeys: true })}\n\`\`\``);
  }
  if (thinking) {
    yield message(
      "thinking-effort",
      `${EFFORT_GUIDE}\nNow the system is invoked with \`thinking_effort=${effortOf(settings)}\`.`,
    );
  }
}

/** A reply up to where the model takes over. `begun` is a turn that it continues. */
function replyStart(begun: Turn | undefined, opens: Prompt["opens"], thinking: boolean): Segments {
  const { reasoning = "", content = "" } = begun ?? {};
  const start = opening("message", { role: "assistant" });
  if (opens === "thinking") return [...start, ...opening("think"), reasoning];
  return [...start, ...(thinking ? element("think", {}, [reasoning]) : []), ...opening("response"), content];
}

/** Kimi K3 has no Jinja template: its conversations are nested elements. */
export function k3Layout(shield: Shield): Layout {
  const prompt = (turns: readonly Turn[], settings: PromptSettings): Prompt => {
    const { thinking = true, continues } = settings;
    const safe = shield.protect([...turns]);
    const begun = continues && safe.pop();
    const opens = continues ?? (thinking ? "thinking" : "text");
    const tokens: number[] = [];
    const boundaries: number[] = [];
    const append = (segments: Segments): void => {
      for (const segment of segments) for (const id of shield.encode(segment)) tokens.push(id);
    };
    const start = preamble({ ...settings, tools: shield.protect(settings.tools) });
    for (const message of [...start, ...messages(safe, thinking)]) {
      append([...message, K3.end]);
      boundaries.push(tokens.length);
    }
    append(replyStart(begun, opens, thinking));
    return { tokens, boundaries, opens, ...(continues && { continues: true }) };
  };
  return { syntax: KIMI_K3, prompt };
}
