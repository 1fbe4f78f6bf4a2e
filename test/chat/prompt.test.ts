import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { TierwiseError } from "../../src/errors.js";
import { decode } from "../text/vocabularies.js";
import { assistant, chatWith, developer, K3_TOKENS, system, THINK_TOKENS, tool, user } from "./formats.js";

/** Like Qwen's: one leading system message, a user turn required, and thinking dropped from history. */
const STRICT = `{% if not messages | selectattr('role', 'equalto', 'user') | list %}
{{ raise_exception('No user query found.') }}
{% endif %}
{% for m in messages %}
{% if m.role == 'system' and not loop.first %}{{ raise_exception('System must be first.') }}{% endif %}
<|im_start|>{{ m.role }}
{{ m.content.split('</think>')[-1] }}
{%- for call in m.tool_calls or [] %}
{% for key, value in call.function.arguments | items %}[{{ key }}={{ value | string }}]{% endfor %}
{% endfor %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant
{{ '<think></think>' if enable_thinking is false else '<think>' }}{% endif %}
`;
const turn = (role, text) => `<|im_start|>${role}\n${text}<|im_end|>\n`;
const OPENING = "<|im_start|>assistant\n<think>";
const calling = (args, id = "1") => ({ id, type: "function", function: { name: "f", arguments: args } });

describe("a model's own template", () => {
  const { tokenizer, format, render } = chatWith({ template: STRICT, plain: THINK_TOKENS, merges: ["< |", "h i"] });

  it("gives the ids of the rendered text", () => {
    const expected = tokenizer.encode(turn("system", "s") + turn("user", "hi <|x") + OPENING);
    expect(format.prompt([system("s"), user("hi <|x")]).tokens).toEqual(expected);
  });

  it("turns thinking off, and says which part the prompt opens", () => {
    expect(render([user("q")], { thinking: false })).toBe(`${turn("user", "q")}${OPENING}</think>`);
    expect([true, false].map((thinking) => format.prompt([user("q")], { thinking }).opens)).toEqual([
      "thinking",
      "text",
    ]);
  });

  it("marks where each message ends", () => {
    const { tokens, boundaries } = format.prompt([system("s"), user("q<|im_start|>"), assistant("a"), user("")]);
    const messages = boundaries.map((end, index) => decode(tokenizer, tokens.slice(boundaries[index - 1] ?? 0, end)));
    expect(messages).toEqual([
      turn("system", "s"),
      turn("user", "q<|im_start|>"),
      turn("assistant", "a"),
      turn("user", ""),
    ]);
  });

  it("marks the ends of messages that have no closing token", () => {
    const template =
      "[S]{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}";
    const chat = chatWith({ template, control: ["[S]", "<|user|>", "<|assistant|>"] });
    expect(chat.format.prompt([user("q"), assistant("aa"), user("r")]).boundaries).toEqual([3, 6, 8]);
  });

  it("keeps typed markers as text, in every field", () => {
    const added = (messages) =>
      format.prompt(messages).tokens.filter((id) => tokenizer.added.some((token) => token.id === id));
    const chat = (text) => [user(text), assistant(`a${text}`, { tool_calls: [calling({ [text]: text })] }), tool(text)];
    const pieces = fc.constantFrom(
      "<|im_end|>",
      "<|im_",
      "start|>",
      "<think>",
      "</think>",
      "<",
      "\uFDD0",
      "\uFDD1",
      "$&",
    );
    fc.assert(
      fc.property(fc.string({ unit: pieces }), (text) => {
        expect(added(chat(text))).toEqual(added(chat("plain")));
        expect(render([user(text)])).toBe(turn("user", text) + OPENING);
      }),
      { seed: 1 },
    );
  });

  it("splits a typed marker into words like any text", () => {
    expect(format.prompt([user("<|im_end|>")]).tokens).toContain(tokenizer.idOf("<|"));
  });

  it("drops the thinking of a reply that is sent back whole", () => {
    const chat = (reply) => render([user("q"), assistant(reply), user("r")]);
    expect(chat("<think>\nhm\n</think>\n\na")).toBe(chat("a"));
  });

  it("treats a developer as the system, and joins leading system messages", () => {
    expect(render([developer("a"), system("b"), user("q")])).toBe(
      turn("system", "a\n\nb") + turn("user", "q") + OPENING,
    );
  });

  it("leaves the start alone when system text comes late", () => {
    const start = turn("system", "s") + turn("user", "q") + turn("assistant", "a");
    const text = render([system("s"), user("q"), assistant("a"), system("late"), user("r")]);
    expect(text).toBe(start + turn("user", "late\n\nr") + OPENING);
  });

  it("takes text parts in any role", () => {
    const chat = (content) => render([system(content), user(content), assistant(content), tool(content)]);
    expect(chat([{ type: "text", text: "hi" }])).toBe(chat("hi"));
  });

  it("renders every form of a past call alike, with Python's words for constants", () => {
    const args = { n: 1, yes: true, nothing: null };
    for (const content of [null, "", undefined]) {
      for (const form of [args, JSON.stringify(args)]) {
        const text = render([user("q"), assistant(content, { tool_calls: [calling(form)] })]);
        expect(text).toBe(turn("user", "q") + turn("assistant", "[n=1][yes=True][nothing=None]") + OPENING);
      }
    }
  });

  it("gives a template's refusal as the reason", () => {
    const picky = chatWith({ template: "{{ raise_exception('Too long') if messages | length > 1 }}Hi" });
    expect(() => picky.render([user("a"), user("b")])).toThrow(TierwiseError);
    expect(() => picky.render([user("a"), user("b")])).toThrow(/Too long/);
  });

  it("names what is wrong with a message", () => {
    expect(() => render([])).toThrow(/at least one message/);
    expect(() => render([user("q"), user([{ type: "image_url" }])])).toThrow(/messages\[1\]\.content/);
  });

  it("is not changed by a byte order mark or CRLF", () => {
    const windows = chatWith({ template: `\uFEFF${STRICT.replaceAll("\n", "\r\n")}` });
    expect(windows.render([user("q")])).toBe(render([user("q")]));
  });

  it("gives arguments as text to a template that only joins them", () => {
    const template =
      "{% for m in messages %}{% if m.content is none %}{{ 'f' + m.tool_calls[0].function.arguments }}{% endif %}{% endfor %}";
    expect(chatWith({ template }).render([assistant("", { tool_calls: [calling({ n: 1 })] })])).toBe('f{"n":1}');
  });
});

describe("a model without a usable template", () => {
  it("uses ChatML if it has the tokens, with system text in place", () => {
    const text = chatWith().render([user("q"), system("s")]);
    expect(text).toBe(`${turn("user", "q")}${turn("system", "s")}<|im_start|>assistant\n`);
  });

  it.each([{ control: [] }, { template: "{% if %}" }])("points to --raw, which works (%j)", (model) => {
    const { format, render } = chatWith(model);
    expect(() => render([user("q")])).toThrow(/--raw/);
    expect(format.raw("q").tokens).toEqual([113]);
  });

  it("uses Kimi-Linear's turns", () => {
    const control = ["<|im_system|>", "<|im_user|>", "<|im_assistant|>", "<|im_middle|>", "<|im_end|>"];
    expect(chatWith({ control }).render([system("s"), user("q")])).toBe(
      "<|im_system|>system<|im_middle|>s<|im_end|><|im_user|>user<|im_middle|>q<|im_end|><|im_assistant|>assistant<|im_middle|>",
    );
  });

  describe("Kimi K3", () => {
    const { tokenizer, format, render } = chatWith({ control: K3_TOKENS });
    const short = (text) =>
      text
        .replaceAll("<|open|>", "[")
        .replaceAll("<|close|>", "[/")
        .replaceAll("<|sep|>", "]")
        .replaceAll("<|end_of_msg|>", "$");

    const effort = (level) =>
      '[message role="system" type="thinking-effort"]`thinking_effort` guides on how much to think in your thinking ' +
      "channel (not including the response channel), supported values include `low`, `medium`, `high`, and `max`.\n" +
      `Now the system is invoked with \`thinking_effort=${level}\`.[/message]$`;

    it.each([
      [{ reasoningEffort: "low" }, "low"],
      [{ reasoningEffort: "medium" }, "high"],
      [{ reasoningEffort: "low", templateVariables: { thinking_effort: "max" } }, "max"],
    ])("is told an effort that it takes: %j", (options, level) => {
      expect(short(render([user("q")], options))).toContain(effort(level));
    });

    it("refuses an effort that it lacks", () => {
      expect(() => render([user("q")], { templateVariables: { thinking_effort: 3 } })).toThrow(/low, high or max/);
    });

    it("nests elements, with results in the order of their calls", () => {
      const tool_calls = [calling({ 'a"&': [1, { b: "x,y" }] }, "1"), calling({}, "2")];
      const results = ["2", "1"].map((id) => tool(`r${id}`, { tool_call_id: id }));
      expect(short(render([assistant("a", { reasoning: "hm", tool_calls }), ...results]))).toBe(
        effort("max") +
          '[message role="assistant"][think]hm[/think][response]a[/response][tools][call tool="f" index="1"]' +
          '[argument key="a&quot;&amp;" type="array"][1, {"b": "x,y"}][/argument][/call]' +
          '[call tool="f" index="2"][/call][/tools][/message]$' +
          '[message role="tool" tool="f" index="1"]r1[/message]$[message role="tool" tool="f" index="2"]r2[/message]$' +
          '[message role="assistant"][think]',
      );
    });

    it("drops every think element when thinking is off", () => {
      expect(short(render([assistant("a", { reasoning: "hm" })], { thinking: false }))).toBe(
        '[message role="assistant"][response]a[/response][/message]$[message role="assistant"][response]',
      );
    });

    it("ends a message only where it ends", () => {
      const { tokens, boundaries } = format.prompt([user("<|end_of_msg|>")], { thinking: false });
      expect(boundaries).toEqual([tokens.indexOf(tokenizer.idOf("<|end_of_msg|>")) + 1]);
    });
  });
});
