import { describe, expect, it } from "vitest";
import { chatWith, K3_TOKENS, THINK_TOKENS, user } from "./formats.js";

function read({ format, tokenizer }, prompt, output, stop = []) {
  const reader = format.reply(prompt, { stop });
  const parts = [...tokenizer.encode(output).flatMap((token) => reader.push(token)), ...reader.finish()];
  expect(parts.map(({ text }) => text)).not.toContain("");
  const joined = (type) => parts.flatMap((part) => (part.type === type ? part.text : [])).join("");
  return { thinking: joined("thinking"), text: joined("text"), stoppedBy: reader.stoppedBy };
}

const replyOf = (chat, output, stop = []) => read(chat, chat.format.prompt([user("q")]), output, stop);

describe.each([
  ["tokens", THINK_TOKENS],
  ["plain text", []],
])("think tags as %s", (_, plain) => {
  const chat = chatWith({ plain });
  const opened = chatWith({ plain, template: "{{ messages[0].content }}{{ '<think>\\n' if add_generation_prompt }}" });

  it("separates thinking that the model opens", () => {
    expect(replyOf(chat, "\n<think>\na\n\n<b\n</think>\n\n語 ")).toEqual({ thinking: "a\n\n<b", text: "語 " });
  });

  it("separates thinking that the template opened", () => {
    expect(replyOf(opened, "a</think>b")).toEqual({ thinking: "a", text: "b" });
    expect(replyOf(opened, "cut short </thi")).toEqual({ thinking: "cut short </thi", text: "" });
  });

  it.each([" a\n", "<thi", "<this>", " "])("passes %j through", (text) => {
    expect(replyOf(chat, text)).toEqual({ thinking: "", text });
  });

  it("applies stop strings to the answer alone", () => {
    expect(replyOf(opened, "END</think>okEND more", ["END"])).toEqual({
      thinking: "END",
      text: "ok",
      stoppedBy: "END",
    });
    expect(replyOf(chat, "okEN", ["END"]).text).toBe("okEN");
  });

  it("shows no control token", () => {
    expect(replyOf(chat, "a<|im_start|>b<|im_end|>").text).toBe("ab");
  });

  it("leaves raw text whole", () => {
    expect(read(chat, chat.format.raw("q"), "<think>a</think> b").text).toBe("<think>a</think> b");
  });
});

it("goes on thinking past a spelled-out tag when the real one is a token", () => {
  const { format, tokenizer } = chatWith({ plain: THINK_TOKENS });
  const reader = format.reply(format.prompt([user("q")]));
  const parts = [tokenizer.idOf("<think>"), ...Buffer.from("</think>a")].flatMap((token) => reader.push(token));
  expect(parts.at(-1)).toEqual({ type: "thinking", text: "a" });
});

it("reads gpt-oss's channels", () => {
  const control = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>"];
  const chat = chatWith({ control, template: "<|start|>assistant" });
  const output = "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Yes<|return|>";
  expect(replyOf(chat, output)).toEqual({ thinking: "hm", text: "Yes" });
  expect(chat.format.endTokens).toEqual([chat.tokenizer.idOf("<|return|>")]);
});

it("reads Kimi K3's elements", () => {
  const output = "hm<|close|>think<|sep|><|open|>response<|sep|>Yes<|close|>response<|sep|><|close|>message<|sep|>";
  expect(replyOf(chatWith({ control: K3_TOKENS }), output)).toEqual({ thinking: "hm", text: "Yes" });
});
