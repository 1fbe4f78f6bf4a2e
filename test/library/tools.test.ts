import { join } from "node:path";
import { expect, it } from "vitest";
import { checkChatOptions } from "../../src/library/answer-options.js";
import { toolOf } from "../chat/families.js";
import { scratchFolder } from "../support/files.js";
import { HYBRID, open, read, user } from "./support.js";

const SWITCH = toolOf("light", { on: { type: "boolean" } });

it("holds a model of noise to a schema and to a call, which a session keeps", async () => {
  const model = await open(HYBRID, { context: 1024 });
  const schema = { enum: ["yes", "no"] };
  for (const parts of [model.chat([user("q")], { schema, think: false }), model.complete("q", { schema })]) {
    expect(await read(parts)).toMatchObject({ text: expect.stringMatching(/^ ?"(yes|no)"$/), finishReason: "stop" });
  }
  expect(() => model.countTokens([user("q")], { schema: { not: {} } })).toThrow(/"not" at #/);

  const session = model.createSession();
  const options = { tools: [SWITCH], toolChoice: { name: "light" }, think: false, seed: 1 };
  expect(await read(session.chat("q", options))).toMatchObject({ text: "", finishReason: "toolCalls" });
  const [{ id, function: call }] = session.messages[1].tool_calls;
  expect([call.name, JSON.parse(call.arguments)]).toEqual(["light", { on: expect.any(Boolean) }]);
  await read(session.chat([{ role: "tool", tool_call_id: id, content: "done" }], { tools: [SWITCH], maxTokens: 1 }));
  const path = join(scratchFolder(), "session");
  await session.save(path);
  expect(session.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant"]);
  expect((await model.loadSession(path)).messages).toEqual(session.messages);
});

it("gives a long call in pieces, and a session keeps it once", async () => {
  const session = (await open(HYBRID, { context: 1024 })).createSession();
  const text = "word ".repeat(20).trim();
  const options = { tools: [toolOf("note", { text: { const: text } })], toolChoice: { name: "note" }, think: false };
  const pieces = [];
  for await (const part of session.chat("q", options)) if (part.type === "toolCallDelta") pieces.push(part.arguments);
  expect(pieces.length).toBeGreaterThan(3);
  expect(JSON.parse(pieces.join(""))).toEqual({ text });
  expect(session.messages[1].tool_calls).toMatchObject([{ function: { arguments: pieces.join("") } }]);
});

const circular = { properties: {} };
circular.properties = { self: circular };

it.each([
  [{ tools: [{ name: "f" }] }, /tools\[0\]\.type/],
  [{ tools: [toolOf('a"b', {})] }, /tools\[0\]\.function\.name/],
  [{ tools: [SWITCH, SWITCH] }, /Two tools are named light/],
  [{ tools: [SWITCH], toolChoice: { name: "dark" } }, /"dark"/],
  [{ toolChoice: "required" }, /no tools/],
  [{ schema: "{}" }, /schema must be/],
  [{ schema: circular }, /Use \$ref/],
])("names what is wrong with tools or a schema (%#)", (options, message) => {
  expect(() => checkChatOptions(options)).toThrow(message);
});
