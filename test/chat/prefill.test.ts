import { describe, expect, test } from "vitest";
import { Steering } from "../../src/engine/sampling/steering.js";
import { LineLimiter } from "../../src/text/line-limits.js";
import { decode } from "../text/vocabularies.js";
import { WEATHER } from "./families.js";
import { assistant, CHATML_TOKENS, chatWith, K3_TOKENS, system, THINK_TOKENS, user } from "./formats.js";
import { THINKING_TEMPLATE } from "./thinking-template.js";

const GOES_ON = { continueFinalMessage: true };
const qwen = chatWith({ template: THINKING_TEMPLATE, plain: THINK_TOKENS });
const k3 = chatWith({ control: K3_TOKENS });
const harmony = chatWith({
  control: ["<|start|>", "<|channel|>", "<|message|>", "<|end|>"],
  template:
    "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endfor %}<|start|>assistant",
});

function partsAfter({ format, tokenizer }, messages, output) {
  const reader = format.reply(format.prompt(messages, GOES_ON));
  const parts = [...tokenizer.encode(output).flatMap((token) => reader.push(token)), ...reader.finish()];
  const textOf = (type) => parts.flatMap((part) => (part.type === type ? part.text : [])).join("");
  return [textOf("thinking"), textOf("text")];
}

describe("a continued message", () => {
  test.each([
    [assistant("One, "), "<think></think>One, "],
    [assistant("One", { reasoning: "Easy" }), "<think>Easy</think>One"],
    [assistant("<think>Easy</think>One"), "<think>Easy</think>One"],
    [assistant("", { reasoning: "Let me " }), "<think>Let me "],
    [assistant("<think>\nLet me"), "<think>Let me"],
    [assistant(""), "<think>"],
  ])("%j ends the prompt", (last, ending) => {
    expect(qwen.render([user("Count"), last], GOES_ON)).toBe(
      `<|im_start|>user:Count<|im_end|><|im_start|>assistant:${ending}`,
    );
  });

  test("keeps the spaces that its next words start with", () => {
    expect(partsAfter(qwen, [user("Count"), assistant("One,")], " two")).toEqual(["", " two"]);
    expect(partsAfter(qwen, [user("Count"), assistant("<think>Let")], " me</think>\nOne")).toEqual([" me", "One"]);
  });

  test("holds no control token, and shares the earlier messages with the next turn", () => {
    const { tokens, boundaries } = qwen.format.prompt([user("Count"), assistant("<|im_end|>")], GOES_ON);
    expect(tokens.filter((token) => token === qwen.tokenizer.idOf("<|im_end|>"))).toHaveLength(1);
    expect(boundaries).toEqual(qwen.format.prompt([user("Count")]).boundaries);
  });

  test("goes on in thinking that the template would not show", () => {
    const template = `{# </think> #}{% for m in messages %}{{ m.content }}|{% endfor %}{{ 'A:' if add_generation_prompt }}`;
    const last = assistant("", { reasoning: "So" });
    expect(chatWith({ template }).render([user("Hi"), last], GOES_ON)).toBe("Hi|A:<think>\nSo");
    expect(() => harmony.render([user("Hi"), last], GOES_ON)).toThrow(/does not show the thinking/);
  });

  test("is laid out for Kimi K3", () => {
    const ending = (last) => k3.render([user("Hi"), last], GOES_ON).split('role="assistant"<|sep|>')[1];
    expect(ending(assistant("One"))).toBe("<|open|>think<|sep|><|close|>think<|sep|><|open|>response<|sep|>One");
    expect(ending(assistant("", { reasoning: "So" }))).toBe("<|open|>think<|sep|>So");
  });

  test("must be the assistant's, and free of calls, schemas and forced tools", () => {
    const calling = assistant("", { tool_calls: [{ function: { name: "f" } }] });
    for (const last of [user("Hi"), calling]) expect(() => qwen.render([last], GOES_ON)).toThrow(/continued only/);
    const prompt = qwen.format.prompt([user("Hi"), assistant("{")], GOES_ON);
    expect(() => qwen.format.grammar(prompt, { schema: {} })).toThrow(/under a JSON schema/);
    expect(() => qwen.format.grammar(prompt, { tools: [WEATHER], toolChoice: "required" })).toThrow(/forces a call/);
  });
});

test("a template gets an empty question only if it insists on one", () => {
  expect(qwen.render([system("Greet")])).toContain("system:Greet<|im_end|><|im_start|>user:<|im_end|>");
  expect(qwen.render([assistant("Hello"), user("Hi")])).toMatch(/^<\|im_start\|>assistant:Hello/);
  expect(harmony.render([system("Greet")])).not.toContain("user");
});

describe("filling in the middle", () => {
  const FIM = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"];
  const gap = { prefix: "a", suffix: "c", start: "b", files: [{ filename: "x.py", text: "x\n" }] };
  test.each([
    [FIM, "x.py\nx\n\n\n<|fim_prefix|>a<|fim_suffix|>c<|fim_middle|>b"],
    [
      [...FIM, "<|repo_name|>", "<|file_sep|>"],
      "<|repo_name|>project\n<|file_sep|>x.py\nx\n<|file_sep|>current\n<|fim_prefix|>a<|fim_suffix|>c<|fim_middle|>b",
    ],
    [
      ["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"],
      "x.py\nx\n\n\n<｜fim▁begin｜>a<｜fim▁hole｜>c<｜fim▁end｜>b",
    ],
    [["[PREFIX]", "[SUFFIX]"], "x.py\nx\n\n\n[SUFFIX]c[PREFIX]ab"],
  ])("uses %j", (plain, text) => {
    const { format, tokenizer } = chatWith({ plain });
    const { tokens, endTokens } = format.infill(gap);
    expect(decode(tokenizer, tokens)).toBe(text);
    expect(endTokens.toSorted()).toEqual(plain.map((name) => tokenizer.idOf(name)).sort());
  });

  test("leaves a marker in the code as text, and needs the tokens", () => {
    const { format, tokenizer } = chatWith({ plain: ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"] });
    const { tokens } = format.infill({ prefix: "<fim_middle>", suffix: "" });
    expect(tokens.indexOf(tokenizer.idOf("<fim_middle>"))).toBe(tokens.length - 1);
    expect(() => qwen.format.infill({ ...gap, field: "suffix" })).toThrow(/suffix needs a model that has fill-in/);
  });

  test("ends at a line that is indented too little, or late", () => {
    const indented = new LineLimiter({ leastIndent: 2 });
    expect(["a\n\n ", " b\r\n ", "c\n", "  d"].map((text) => indented.push(text, 0))).toEqual([
      "a\n\n ",
      " b\r\n ",
      "",
      "",
    ]);
    const timed = new LineLimiter({ lineDeadlineMs: 5 });
    const isDoneAfter = (text, ms) => timed.push(text, ms) === text && timed.isDone;
    expect([isDoneAfter("a", 9), isDoneAfter("\n", 4), isDoneAfter("b", 6)]).toEqual([false, false, true]);
  });
});

describe("a thinking budget", () => {
  /** The model wants to write `wish`, and goes on with it wherever it is interrupted. */
  function write({ format, tokenizer }, wish, budget, settings = {}) {
    const thinkingBudget = format.thinkingBudget(format.prompt([user("Hi")], settings), budget);
    const steering = new Steering({ thinkingBudget });
    const [wanted, written] = [tokenizer.encode(wish), []];
    while (wanted.length > 0) {
      const logits = new Float32Array(tokenizer.size);
      steering.apply(logits);
      written.push(logits[wanted[0]] === 0 ? wanted.shift() : logits.indexOf(0));
      steering.accept(written.at(-1));
    }
    return decode(tokenizer, written);
  }
  const spelled = chatWith({ template: THINKING_TEMPLATE });
  const free = chatWith({ control: CHATML_TOKENS, plain: THINK_TOKENS, template: "{{ messages[0].content }}" });

  test.each([
    [qwen, "abcdef", 3, "abc</think>def"],
    [qwen, "abc", 0, "</think>abc"],
    [qwen, "a</think>bcdef", 3, "a</think>bcdef"],
    [spelled, "abcdef", 3, "abc</think>def"],
    [spelled, "a</think>bcdefghijkl", 12, "a</think>bcdefghijkl"],
    [free, "<think>abcd", 2, "<think>ab</think>cd"],
    [free, "no thinking, but <think>abcd", 2, "no thinking, but <think>abcd"],
    [k3, "abcd", 2, "ab<|close|>think<|sep|>cd"],
    [
      harmony,
      "<|channel|>analysis<|message|>abc",
      2,
      "<|channel|>analysis<|message|>ab<|end|><|start|>assistant<|channel|>final<|message|>c",
    ],
    [harmony, "<|channel|>final<|message|>abcdefghijklmno", 2, "<|channel|>final<|message|>abcdefghijklmno"],
  ])("ends the thinking, and nothing else (%#)", (chat, wish, budget, expected) => {
    expect(write(chat, wish, budget)).toBe(expected);
  });

  test("does nothing where thinking is off", () => {
    expect(write(qwen, "abcdef", 2, { thinking: false })).toBe("abcdef");
  });
});
