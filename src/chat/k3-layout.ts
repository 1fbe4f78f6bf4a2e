import type { ToolCall, Turn } from "./message.js";
import type { Layout } from "./prompt.js";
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

/** JSON with a space after each comma and colon. Its only line breaks are those of the indentation. */
const spacedJson = (value: unknown): string =>
  JSON.stringify(value ?? null, null, 1).replace(/(,?)\n */g, (_, comma) => (comma ? ", " : ""));

function callElement(call: ToolCall, index: number): Segments {
  const argument = ([key, value]: [string, unknown]): Segments => {
    const type = value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
    return element("argument", { key, type }, [typeof value === "string" ? value : spacedJson(value)]);
  };
  const args = typeof call.arguments === "string" ? [call.arguments] : Object.entries(call.arguments).flatMap(argument);
  return element("call", { tool: call.name, index: String(index + 1) }, args);
}

function assistantMessage({ reasoning, content, calls }: Turn, thinking: boolean): Segments {
  return element("message", { role: "assistant" }, [
    ...(thinking ? element("think", {}, [reasoning ?? ""]) : []),
    ...element("response", {}, [content]),
    ...(calls.length > 0 ? element("tools", {}, calls.flatMap(callElement)) : []),
  ]);
}

/** Results go in the order of their calls, whatever order they came in. */
function resultMessages(results: Turn[], calls: ToolCall[]): Segments[] {
  return results
    .map((turn, arrival) => {
      const index = calls.findIndex(({ id }) => id === turn.callId);
      return { turn, index: index < 0 ? arrival : index };
    })
    .sort((a, b) => a.index - b.index)
    .map(({ turn, index }) => {
      const tool = turn.name ?? calls[index]?.name ?? "";
      return element("message", { role: "tool", tool, index: String(index + 1) }, [turn.content]);
    });
}

function* messages(turns: readonly Turn[], thinking: boolean): Generator<Segments> {
  let calls: ToolCall[] = [];
  const results: Turn[] = [];
  for (const [index, turn] of turns.entries()) {
    if (turn.role === "assistant") {
      calls = turn.calls;
      yield assistantMessage(turn, thinking);
    } else if (turn.role === "tool") {
      results.push(turn);
      if (turns[index + 1]?.role !== "tool") yield* resultMessages(results.splice(0), calls);
    } else {
      yield element("message", { role: turn.role === "user" ? "user" : "system" }, [turn.content]);
    }
  }
}

/** Kimi K3 has no Jinja template: its conversations are nested elements. */
export function k3Layout(shield: Shield): Layout {
  return (turns, thinking = true) => {
    const tokens: number[] = [];
    const boundaries: number[] = [];
    const append = (segments: Segments): void => {
      for (const segment of segments) for (const id of shield.encode(segment)) tokens.push(id);
    };
    for (const message of messages(shield.protect(turns), thinking)) {
      append([...message, K3.end]);
      boundaries.push(tokens.length);
    }
    append([...opening("message", { role: "assistant" }), ...opening(thinking ? "think" : "response")]);
    return { tokens, boundaries, opens: thinking ? "thinking" : "text" };
  };
}
