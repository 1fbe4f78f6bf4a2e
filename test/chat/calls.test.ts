import fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { CallExtractor } from "../../src/chat/calls/extractor.js";
import { CallParser } from "../../src/chat/calls/parser.js";
import { recogniseSyntax } from "../../src/chat/calls/syntax.js";
import { Tags } from "../../src/chat/tags.js";
import { FAMILY_NAMES, family, grammarOf, readReply, summarize, toolOf, WEATHER } from "./families.js";
import { assistant, tool, user } from "./formats.js";

const ZURICH = ["weather", { city: "Zürich", days: 3 }];
const tools = [WEATHER];
const called = (...calls) => ({ thinking: "", text: "", calls, finishReason: "toolCalls" });
const past = (values, id = "a") => ({ id, type: "function", function: { name: "weather", arguments: values } });

describe.each(FAMILY_NAMES)("%s", (name) => {
  const chat = family(name);
  const { tokenizer, format, render, calling, answering, makesSeveral } = chat;
  const most = makesSeveral ? 2 : 1;

  it("reads calls and answers", () => {
    expect(readReply(chat, calling(most), { tools })).toEqual(called(...Array(most).fill(ZURICH)));
    expect(readReply(chat, calling(most), { tools, parallelToolCalls: false })).toEqual(called(ZURICH));
    const text = " a {b} <c>\n";
    expect(readReply(chat, answering(text), { tools })).toEqual({
      thinking: "",
      text,
      calls: [],
      finishReason: "stop",
    });
  });

  it("never gives a call that the limit cut", () => {
    const whole = calling(1);
    const tokens = tokenizer.encode(whole.slice(0, whole.lastIndexOf("3") + 1));
    for (let length = 0; length <= tokens.length; length += 7) {
      expect(readReply(chat, tokens.slice(length), { tools }).calls).toEqual([]);
      expect(readReply(chat, tokens.slice(0, length), { tools })).toMatchObject({ calls: [], finishReason: "length" });
    }
  });

  it("shows tools, calls and results in the prompt, and keeps typed tags as text", () => {
    const promptWith = (text) => {
      const described = toolOf("weather", { [`key${text}`]: { enum: ["deep", text] } }, { description: text });
      const turns = [
        user("q"),
        assistant(null, { tool_calls: [past({ city: `first${text}` }), past({ city: "second" }, "b")] }),
      ];
      const results = [tool("of b", { tool_call_id: "b" }), tool(`of a${text}`, { tool_call_id: "a" })];
      return [[...turns, ...results], { tools: [described] }];
    };
    expect(render(...promptWith(""))).toMatch(/deep.*first.*second.*of b/s);
    expect(render(...promptWith(""))).toMatch(/of a.*of b/s);
    const added = (text) => format.prompt(...promptWith(text)).tokens.filter((id) => id > 255);
    expect(added(tokenizer.added.map(({ text }) => text).join(""))).toEqual(added(""));
  });

  it("follows the tool choice", () => {
    const all = [toolOf("ping", {}), WEATHER];
    const replies = [answering("No"), calling(1), calling(most), calling(1).replace("3", "x")];
    const allowed = (options) => replies.map(grammarOf(chat, { tools: all, ...options }).allows);
    expect(allowed({ toolChoice: "required" })).toEqual([false, true, true, false]);
    expect(allowed({ toolChoice: "required", parallelToolCalls: false })).toEqual([false, true, !makesSeveral, false]);
    expect(allowed({ toolChoice: { name: "weather" } })).toEqual([false, true, !makesSeveral, false]);
    expect(allowed({ toolChoice: { name: "ping" } })).toEqual([false, false, false, false]);
    expect(allowed({ toolChoice: "none" })).toEqual([true, false, false, false]);
    expect(allowed({ tools: [toolOf("ping", {}, { strict: true }), WEATHER] })).toEqual([true, true, true, false]);
    expect(allowed({ schema: { type: "null" } })).toEqual([false, true, true, false]);
    expect(grammarOf(chat, { schema: { type: "null" } }).allows(answering("null"))).toBe(true);
  });

  it("gives the same result however the text is cut", () => {
    const tags = new Tags(tokenizer);
    const sample = render([user("q"), assistant("", { tool_calls: [past({ x: 1 })] })]);
    const syntax = recogniseSyntax(`<|start_of_role|>${sample}`, sample);
    const call = name === "gpt-oss" ? `<|start|>${chat.call}` : calling(1);
    const read = (pieces, type, isWhole) => {
      const extractor = new CallExtractor(new CallParser(syntax, tags, tools));
      return summarize([...pieces.flatMap((text) => extractor.push({ type, text })), ...extractor.finish(isWhole)]);
    };
    expect(read([tags.mark(call)], "text", true).calls).toEqual([ZURICH]);
    const fragment = fc.oneof(
      fc.constantFrom(call, "\n", " ", "a", "<", "🌿", "}", ...syntax.starts, ...syntax.closers),
      fc.nat(call.length).map((end) => call.slice(0, end)),
    );
    const sizes = fc.array(fc.integer({ min: 1, max: 20 }), { minLength: 1 });
    const type = fc.constantFrom("text", "thinking");
    fc.assert(
      fc.property(
        fc.array(fragment, { maxLength: 6 }),
        sizes,
        type,
        fc.boolean(),
        (fragments, sizes, type, isWhole) => {
          const text = tags.mark(fragments.join(""));
          // A token is never cut.
          const units = tags
            .split(fragments.join(""))
            .flatMap((piece) =>
              typeof piece === "string" ? [...piece] : tags.mark(Buffer.from(tokenizer.bytesOf(piece)).toString()),
            );
          const pieces = [];
          while (units.length > 0) pieces.push(units.splice(0, sizes[pieces.length % sizes.length]).join(""));
          expect(read(pieces, type, isWhole)).toEqual(read([text], type, isWhole));
        },
      ),
      { seed: 8, numRuns: 40 },
    );
  });
});

describe("XML-style arguments", () => {
  const chat = family("Qwen3.5 (XML)");
  const typed = toolOf("f", {
    s: { type: "string" },
    n: { type: "integer" },
    o: { anyOf: [{ type: "array" }, { type: "null" }] },
  });
  const call = (body) => `<tool_call>\n<function=f>\n${body}</function>\n</tool_call>`;
  const argument = (key, value) => `<parameter=${key}>\n${value}\n</parameter>\n`;
  const read = (output) => readReply(chat, output, { tools: [typed] });

  it.each([
    ["s", "00731", "00731"],
    ["s", "1e3", "1e3"],
    ["s", "true", "true"],
    ["s", '"a"', '"a"'],
    ["s", "", ""],
    ["s", "\n  if (a < b && c) {\n\t}\n", "\n  if (a < b && c) {\n\t}\n"],
    ["s", "</parameter>\n</function></think> <tool_call>", "</parameter>\n</function></think> <tool_call>"],
    ["n", "12", 12],
    ["n", "00731", 731],
    ["n", "many", "many"],
    ["o", "[1, 2]", [1, 2]],
    ["o", "None", null],
    ["unknown", "12", 12],
  ])("follow the schema: %s = %j", (key, text, value) => {
    expect(read(call(argument(key, text)))).toEqual(called(["f", { [key]: value }]));
  });

  it.each([
    call(argument("n", 1) + argument("s", "a")),
    call(`${argument("s", "a")}<parameter=n>\n1\n`),
    call(argument("s", "a") + argument("n", 1)).replace("\n</tool_call>", ""),
    call(argument("s", "a") + argument("n", 1)).replace("</function>\n</tool_call>", ""),
    call(argument("s", "a") + argument("n", 1)).replace("<tool_call>\n", ""),
  ])("are read out of order, or without a tag that adds nothing: %j", (output) => {
    expect(read(output)).toEqual(called(["f", { s: "a", n: 1 }]));
  });

  it("end where the next call begins", () => {
    const open = call(argument("n", 1)).replace("</tool_call>", "");
    expect(read(open + open)).toEqual(called(["f", { n: 1 }], ["f", { n: 1 }]));
  });

  it.each([
    call(`<parameter=s>\na\n${argument("n", 1)}`),
    "<tool_call>\n<function=f>\n<parameter=s>\na",
    "Use <tool_call> tags.",
  ])("are text when in doubt: %j", (text) =>
    expect(read(text)).toEqual({ thinking: "", text, calls: [], finishReason: "stop" }),
  );
});

describe("a reply with calls", () => {
  const chat = family("Qwen3 (JSON)");
  const { call, format, tokenizer } = chat;
  const read = (output, options = {}) => readReply(chat, output, { tools, ...options });
  const parts = (output) => {
    const reader = format.reply(format.prompt([user("q")]), { tools });
    return tokenizer.encode(output).flatMap((token) => reader.push(token));
  };

  it("keeps thinking and text apart from them", () => {
    expect(read(`<think>hm</think>\n\nOne moment.\n\n${call}\n`)).toEqual({
      ...called(ZURICH),
      thinking: "hm",
      text: "One moment.",
    });
  });

  it("gives each as soon as it is whole, with an id of its own and its numbers unrounded", () => {
    const [first, second] = parts(`${call}\n${call.replace("3", "12345678901234567891")}`);
    expect(first.id).not.toBe(second.id);
    expect(second.arguments).toContain("12345678901234567891");
    expect(summarize(parts("Use <tool_call> tags")).text).toBe("Use <tool_call> tags");
  });

  it("may end inside its thinking, but a mention stays thinking", () => {
    expect(read(`<think>Use <tool_call>.\n${call}\n`)).toEqual({ ...called(ZURICH), thinking: "Use <tool_call>." });
    for (const thinking of [`Like ${call}`, `Like ${call} or not`, "Use <tool_call>{"]) {
      expect(read(`<think>${thinking}</think>No`)).toEqual({ thinking, text: "No", calls: [], finishReason: "stop" });
    }
    expect(read(`<think>${call} or not`).calls).toEqual([]);
  });

  it("forgives raw line breaks and other orders, and returns a broken call as text", () => {
    expect(read('<tool_call>{"arguments": "{\\"a\\": 1}", "name": "g"}')).toEqual(called(["g", { a: 1 }]));
    expect(read(call.replace("ü", "\n</tool_call>")).calls[0][1].city).toBe("Z\n</tool_call>rich");
    const text = '<tool_call>{"name": oops}</tool_call>';
    expect(read(`${text}\n${call}`)).toEqual({ ...called(ZURICH), text });
  });

  it("applies stop strings to text alone", () => {
    expect(read(call, { stop: ["rich"] })).toEqual(called(ZURICH));
  });

  it("is only text without tools, or if the tag is spelled out", () => {
    expect(readReply(chat, call).text).toBe(call);
    expect(read([...Buffer.from(call)]).text).toBe(call);
  });

  it("may be spelled out by Granite, and lack its last bracket", () => {
    const granite = family("Granite 3.1");
    expect(readReply(granite, `<tool_call>[${granite.call}`, { tools })).toEqual(called(ZURICH));
  });

  it("is JSON, not a call, from Llama unless it names a tool", () => {
    const text = '{"name": "Bob", "parameters": {}}';
    expect(readReply(family("Llama 3"), text, { tools }).text).toBe(text);
  });

  it.each([
    "<|channel|>analysis<|message|>hm<|end|><|start|>assistant to=functions.weather<|channel|>commentary json<|message|>",
    " to=functions.weather<|channel|>commentary json<|message|>",
    "<|channel|>analysis to=functions.weather<|constrain|>json<|message|>",
  ])("may name gpt-oss's recipient in either place: %j", (header) => {
    const reply = readReply(family("gpt-oss"), `${header}${JSON.stringify(ZURICH[1])}<|call|>`, { tools });
    expect(reply).toMatchObject({ text: "", calls: [ZURICH] });
  });
});

it.each(["Llama 3", "Granite 3.1"])("%s's call is not parsed again at each bracket inside it", (name) => {
  const parse = vi.spyOn(CallParser.prototype, "parse");
  onTestFinished(() => parse.mockRestore());
  const chat = family(name);
  const city = '}]"\\'.repeat(200);
  const reply = chat.calling(1).replace('"Zürich"', JSON.stringify(city));
  expect(readReply(chat, reply, { tools })).toEqual(called(["weather", { city, days: 3 }]));
  expect(parse).toHaveBeenCalledOnce();
  expect(readReply(chat, chat.calling(1).replace("3", "]".repeat(200)), { tools }).calls).toEqual([]);
  expect(parse).toHaveBeenCalledTimes(2);
});
