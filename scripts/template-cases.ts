import type { Message } from "../src/chat/message.js";
import type { PromptSettings } from "../src/chat/prompt.js";
import type { Tool } from "../src/chat/tool.js";

export interface Case {
  name: string;
  messages: Message[];
  settings: PromptSettings;
  /** What a prompt must show of the case. */
  words: string[];
}

const tool = (name: string, description: string, properties: object, more = {}): Tool => ({
  type: "function",
  function: { name, description, parameters: { type: "object", properties, ...more } },
});

const TOOLS = [
  tool(
    "get_weather",
    'The "weather" in a città, <b>now</b> & later.\nIt\'s 晴れ 🌿',
    {
      city: { type: "string", description: "A name" },
      unit: { type: "string", enum: ["celsius", "kelvin"], default: "celsius" },
      days: { type: "integer", minimum: 1, maximum: 7.5 },
    },
    { required: ["city"], additionalProperties: false },
  ),
  tool("edit", "Edits", {
    code: { type: "string" },
    dry: { type: "boolean", default: false },
    note: { type: ["string", "null"], default: null },
    lines: { type: "array", items: { type: "integer" } },
    style: { type: "object", properties: { tabs: { type: "boolean" }, font: { type: "string" } }, required: [] },
  }),
  tool("ping", "Pings", {}),
];

/** Some templates show no more of a schema than this, and need every description. */
const PLAIN = tool(
  "get_weather",
  "The weather",
  { city: { type: "string", description: "A name" }, days: { type: "integer", description: "A count" } },
  { required: ["city"] },
);

const NESTED = tool(
  "draw",
  "Draws",
  { shapes: { type: "array", items: { $ref: "#/$defs/shape" } }, anything: true, size: { enum: [1, 2], default: 1 } },
  { $defs: { shape: { type: "object", properties: { corner_radius: { type: "number" } } } } },
);

const WEATHER = { city: "Zürich", days: 3 };
const EDIT = {
  code: '  if (a < b && c) {\n\tsay("it\'s");\n  }\n',
  dry: true,
  note: null,
  lines: [1, 2],
  style: { tabs: false, font: "it's" },
};

// Kimi reads a call's name from its id, so these are the ids that it would be given.
const call = (name: string, values: Record<string, unknown>, index: number): NonNullable<Message["tool_calls"]>[0] => ({
  id: `functions.${name}:${index}`,
  type: "function",
  function: { name, arguments: values },
});
const result = (name: string, index: number): Message => ({
  role: "tool",
  content: `result_${index}`,
  tool_call_id: `functions.${name}:${index}`,
});

const SYSTEM: Message = { role: "system", content: "Be brief." };
const QUESTION: Message = { role: "user", content: "First question: 語?" };
const ANSWER: Message = { role: "assistant", content: "An answer.", reasoning: "A thought." };
const FOLLOW_UP: Message = { role: "user", content: "Second question" };
const CALLING: Message = {
  role: "assistant",
  content: "",
  reasoning: "Ask.",
  tool_calls: [call("get_weather", WEATHER, 0)],
};
const ROUND = [QUESTION, CALLING, result("get_weather", 0)];
const EDITING: Message = { role: "assistant", content: "I will edit.", tool_calls: [call("edit", EDIT, 1)] };
const BOTH: Message = {
  role: "assistant",
  content: "",
  tool_calls: [call("get_weather", WEATHER, 0), call("ping", {}, 1)],
};

const CONVERSATIONS: [name: string, messages: Message[], tools: Tool[] | undefined, words: string[]][] = [
  ["a question", [QUESTION], undefined, []],
  ["a second turn", [SYSTEM, QUESTION, ANSWER, FOLLOW_UP], undefined, []],
  ["tools", [QUESTION], TOOLS, ["kelvin", "font"]],
  ["tools and a system prompt", [SYSTEM, QUESTION], TOOLS, ["kelvin", "font"]],
  ["a schema with $defs", [QUESTION], [NESTED], ["corner_radius"]],
  ["a call without tools", ROUND, undefined, ["Zürich", "result_0"]],
  ["a call", [SYSTEM, ...ROUND], TOOLS, ["kelvin", "Zürich", "result_0"]],
  ["a call of a plain tool", [SYSTEM, ...ROUND], [PLAIN], ["A count", "Zürich", "result_0"]],
  ["two rounds", [...ROUND, EDITING, result("edit", 1)], TOOLS, ["kelvin", "Zürich", "say(", "result_1"]],
  ["two calls", [QUESTION, BOTH, result("get_weather", 0), result("ping", 1)], TOOLS, ["kelvin", "Zürich", "result_1"]],
  ["a turn after calls", [...ROUND, ANSWER, FOLLOW_UP], TOOLS, ["kelvin", "Zürich", "result_0"]],
];

const THINKING: PromptSettings[] = [{}, { thinking: true }, { thinking: false }, { reasoningEffort: "low" }];

export const CASES: Case[] = CONVERSATIONS.flatMap(([name, messages, tools, words]) =>
  THINKING.map((thinking) => ({
    name: `${name} ${JSON.stringify(thinking)}`,
    messages,
    settings: { ...thinking, tools },
    words,
  })),
);
