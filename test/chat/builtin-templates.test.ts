import { describe, expect, it } from "vitest";
import { chatFormatOf } from "../../src/chat/format.js";
import { decode } from "../text/vocabularies.js";
import { family, grammarOf, readReply, toolOf } from "./families.js";
import { assistant, system, tool, user } from "./formats.js";

const call = { id: "a", function: { name: "f", arguments: { city: "Oslo", days: [1] } } };
const EXCHANGE = [
  system("S"),
  user("Q"),
  assistant(null, { reasoning: "R", tool_calls: [call] }),
  tool("rain", { tool_call_id: "a" }),
];

describe("DeepSeek's releases, which have no template", () => {
  const { tokenizer } = family("DeepSeek V4");
  function render(architecture, messages, options) {
    const format = chatFormatOf(
      "m",
      { architecture, namedTokens: { bos_token: "^" }, endTokens: [], sampling: {} },
      tokenizer,
    );
    return decode(tokenizer, format.prompt(messages, options).tokens);
  }
  const calling = (section) =>
    `^S<｜User｜>Q<｜Assistant｜><think>R</think>\n\n<｜DSML｜${section}>\n<｜DSML｜invoke name="f">\n` +
    '<｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>\n' +
    `<｜DSML｜parameter name="days" string="false">[1]</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜${section}><｜end▁of▁sentence｜>`;

  it("lays out V4's and V3.2's calls and results", () => {
    expect(render("deepseek_v4", EXCHANGE, { thinking: true })).toBe(
      `${calling("tool_calls")}<｜User｜><tool_result>rain</tool_result><｜Assistant｜><think>`,
    );
    expect(render("deepseek_v32", EXCHANGE, { thinking: true })).toBe(
      `${calling("function_calls")}\n\n<function_results>\n<result>rain</result>\n</function_results>\n\n<think>`,
    );
  });

  it.each(["deepseek_v4", "deepseek32"])("%s thinks only when asked, and drops earlier thinking", (architecture) => {
    const turns = [user("Q"), assistant("A", { reasoning: "R" }), user("Q2")];
    const history = "^<｜User｜>Q<｜Assistant｜></think>A<｜end▁of▁sentence｜><｜User｜>Q2<｜Assistant｜>";
    expect(render(architecture, turns, {})).toBe(`${history}</think>`);
    expect(render(architecture, turns, { thinking: true })).toBe(`${history}<think>`);
  });
});

describe("Gemma 4", () => {
  const chat = family("Gemma 4");
  const quoted = (text) => text.replaceAll("`", '<|"|>');
  const tools = [toolOf("f", { city: { type: "string" } })];

  it("keeps the model's turn open across a call and its result", () => {
    expect(chat.render(EXCHANGE, { thinking: true, tools })).toBe(
      quoted(
        "<|turn>system\n<|think|>\nS<|tool>declaration:f{description:``,parameters:{properties:{city:{type:`STRING`}}," +
          "required:[`city`],type:`OBJECT`}}<tool|><turn|>\n<|turn>user\nQ<turn|>\n<|turn>model\n<|channel>thought\nR\n<channel|>" +
          "<|tool_call>call:f{city:`Oslo`,days:[1]}<tool_call|><|tool_response>response:f{value:`rain`}<tool_response|>",
      ),
    );
  });

  it("ends at its turn's end, and where a result is to come", () => {
    expect(chat.format.endTokens).toEqual(
      expect.arrayContaining(["<turn|>", "<|tool_response>"].map((text) => chat.tokenizer.idOf(text))),
    );
  });

  it("tells its thought channel from its answer, with or without a schema", () => {
    const reply = "<|channel>thought\nthought it over\n<channel|>null";
    expect(readReply(chat, reply, { thinking: true })).toMatchObject({ thinking: "thought it over", text: "null" });
    expect(readReply(chat, "<|channel>thought\n<channel|>Hi")).toMatchObject({ thinking: "", text: "Hi" });
    const allows = (thinking) => grammarOf(chat, { schema: { type: "null" }, thinking }).allows(reply);
    expect([allows(true), allows(false)]).toEqual([true, false]);
    expect(chat.render([user("Q")])).toBe("<|turn>user\nQ<turn|>\n<|turn>model\n<|channel>thought\n<channel|>");
  });

  it("reads nested arguments, whose strings may look like anything", () => {
    const text = quoted('<|tool_call>call:f{a b:{c:[`x:{y:"1"},\\`,null,{d:true}]},`e,`:-1.5,g:"h, i: j"}<tool_call|>');
    const values = { "a b": { c: ['x:{y:"1"},\\', null, { d: true }] }, "e,": -1.5, g: "h, i: j" };
    expect(readReply(chat, text, { tools }).calls).toEqual([["f", values]]);
  });

  it("is held to a schema in its own notation", () => {
    const strict = toolOf("f", {
      unit: { enum: ["c", 1, { k: ["v"] }] },
      "a:b": { type: "array", items: { type: "string" } },
    });
    const { allows } = grammarOf(chat, { tools: [strict], toolChoice: "required" });
    const units = ["`c`", "1", "{k:[`v`]}", "`f`", '"c"'];
    const allowed = units.map((unit) => allows(quoted(`<|tool_call>call:f{unit:${unit},\`a:b\`:[\`"\`]}<tool_call|>`)));
    expect(allowed).toEqual([true, true, true, false, false]);
  });
});
