import { describe, expect, it } from "vitest";
import { family, toolOf, WEATHER } from "./families.js";
import { assistant, chatWith, system, tool, user } from "./formats.js";

const past = (values) =>
  assistant("", { tool_calls: [{ id: "call_x", function: { name: "weather", arguments: values } }] });
const ROUND = [user("q"), past({ days: 3 }), tool("sunny", { tool_call_id: "call_x" })];

describe("tools in a prompt", () => {
  it("are declared after the system text if the template knows none, and results are the user's", () => {
    const text = family("a model that knows no tools").render([system("s"), ...ROUND], { tools: [WEATHER] });
    expect(text).toMatch(/^<\|im_start\|>system:s\n\n## Tools\n.*### weather\nParameters: \{"type": "object"/s);
    expect(text).toContain(
      'assistant:<tool_call>\n{"name": "weather", "arguments": {"days": 3}}\n</tool_call><|im_end|>' +
        "<|im_start|>user:<tool_response>\nsunny\n</tool_response>",
    );
  });

  it("are left out under the choice none only where a call cannot be barred by its token", () => {
    const shows = (name) =>
      family(name)
        .render([user("q")], { tools: [WEATHER], toolChoice: "none" })
        .includes("weather");
    expect(["Qwen3 (JSON)", "Granite 3.1", "a model that knows no tools"].map(shows)).toEqual([true, false, false]);
  });

  it("get the ids that Kimi expects, and Granite's role for results", () => {
    expect(family("Kimi").render(ROUND)).toMatch(
      /begin\|>functions\.weather:0<.*Return of functions\.weather:0\nsunny/s,
    );
    expect(family("Granite 3.1").render(ROUND)).toContain(
      '<|tool_call|>[{"name": "weather", "arguments": {"days": 3}}]<|start_of_role|>tool_response:sunny',
    );
  });

  it("are sorted and compact for Kimi K3", () => {
    expect(family("Kimi K3").render([user("q")], { tools: [toolOf("f", {})] })).toContain(
      '```json\n[{"function":{"name":"f","parameters":{"properties":{},"required":[],"type":"object"}},"type":"function"}]\n```',
    );
  });

  it("all reach a template that shows only the top of a schema, or fails on it", () => {
    const template =
      "{% for t in tools or [] %}{{ t.function.name + t.function.description }}" +
      "{% for k, v in t.function.parameters.properties | items %}{{ k + (v.type if v.type is defined else raise_exception('no')) }}{% endfor %}" +
      "{% endfor %}{% for m in messages %}{{ '<tool_call>' + m.tool_calls | first | tojson if m.tool_calls }}{% endfor %}";
    const { render } = chatWith({ template });
    expect(render([user("q")], { tools: [WEATHER] })).toBe("weathercitystringdaysinteger");
    for (const inner of [{ type: "array", items: { properties: { depth: {} } } }, { properties: { depth: {} } }]) {
      expect(render([user("q")], { tools: [toolOf("f", { inner })] })).toContain(JSON.stringify(inner));
    }
  });

  it("survive past arguments that are not JSON", () => {
    expect(family("Qwen3.5 (XML)").render([user("q"), past('{"cut')])).toContain('\n{"cut\n');
  });
});

it("gives a template the nearest effort that it takes", () => {
  const template = "{% set e = reasoning_effort | default('none') %}{{ raise_exception('no') if e == 'high' else e }}";
  const { render } = chatWith({ template });
  const efforts = [undefined, "medium", "high"].map((reasoningEffort) => render([user("q")], { reasoningEffort }));
  expect(efforts).toEqual(["none", "medium", "xhigh"]);
});

it("uses a model's tool_use template for tools alone, and gives one that always loops over them an empty list", () => {
  const looping =
    "{% for t in tools %}{{ t.function.name }}{% endfor %}:{% for m in messages %}{{ m.content }}" +
    "{{ '<tool_call>' + m.tool_calls[0].function | tojson if m.tool_calls }}{% endfor %}";
  const chat_template = [
    { name: "tool_use", template: looping },
    { name: "default", template: "plain" },
  ];
  const { render } = chatWith({ files: { "tokenizer_config.json": { chat_template } } });
  expect([render([user("q")]), render([user("q")], { tools: [WEATHER] })]).toEqual(["plain", "weather:q"]);
  expect(chatWith({ template: looping }).render([user("q")])).toBe(":q");
});
