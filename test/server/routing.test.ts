import { describe, expect, test, vi } from "vitest";
import { TierwiseError } from "../../src/errors.js";
import { nameModels } from "../../src/server/models/names.js";
import { requestedName } from "../../src/server/models/requested-name.js";
import { BODIES, finish, gate, HI, PATHS, routerOf, say, scripted, serve } from "./support.js";

const CHAT = "/v1/chat/completions";

/** A server with the models a, b and c, each of which answers with its name. `events` has each load and close. */
async function serveThree(steps = {}, settings = {}) {
  const events = [];
  const models = ["a", "b", "c"].map((name) => {
    const model = scripted([...(steps[name] ?? []), say(name), finish()]);
    model.facts.name = name;
    model.onLoad = () => events.push(`load ${name}`);
    model.close = async () => events.push(`close ${name}`);
    return model;
  });
  const router = routerOf(models);
  const acquire = vi.spyOn(router, "acquire");
  const server = await serve(router, settings);
  const ask = async (model, options = {}) =>
    (await server.openai.chat.completions.create({ model, messages: HI }, options)).choices[0].message.content;
  /** Sends a request, and waits until it has its model or waits for it. */
  const enqueue = async (model, options = {}) => {
    const calls = acquire.mock.calls.length;
    const answer = ask(model, options).catch((error) => error);
    await expect.poll(() => acquire.mock.calls.length, { interval: 5 }).toBe(calls + 1);
    return { answer };
  };
  return { ...server, models, events, ask, enqueue };
}

test("a request's name chooses its model on every route, and no name means the first", async () => {
  const { post, ask, models, events, anthropic } = await serveThree();
  for (const path of PATHS) expect((await post(path, { ...BODIES[path], model: "B:latest" })).status).toBe(200);
  expect(models.map(({ asked }) => asked.length)).toEqual([0, PATHS.length, 0]);
  await anthropic.messages.countTokens({ model: "c", messages: HI });
  expect(await ask(undefined)).toBe("a");
  expect(events).toEqual(["close a", "load b", "close b", "load c", "close c", "load a"]);
});

test("an unknown name gets a 404 that lists the models, and nothing is swapped", async () => {
  const { ask, openai, anthropic, events } = await serveThree();
  const message = expect.stringContaining('"d" was not found. This server has a, b, c.');
  await expect(ask("d")).rejects.toMatchObject({ status: 404, code: "model_not_found", message });
  await expect(anthropic.messages.create({ model: "d", messages: HI, max_tokens: 1 })).rejects.toThrow(
    "not_found_error",
  );
  await expect(openai.models.retrieve("d")).rejects.toMatchObject({ status: 404 });
  const { data } = await openai.models.list();
  expect(data.map(({ id, loaded }) => `${id} ${loaded}`)).toEqual(["a true", "b false", "c false"]);
  expect(events).toEqual([]);
});

test("a model is swapped out when its answers end, and a load serves all who wait for it", async () => {
  const { wait, open } = gate();
  const { enqueue, events, url } = await serveThree({ a: [wait] });
  const requests = [];
  for (const name of ["a", "b", "a", "c", "b"]) requests.push(await enqueue(name));
  expect(events).toEqual([]);
  expect((await fetch(`${url}/health`)).status).toBe(200);
  open();
  expect(await Promise.all(requests.map(({ answer }) => answer))).toEqual(["a", "b", "a", "c", "b"]);
  expect(events).toEqual(["close a", "load b", "close b", "load a", "close a", "load c"]);
});

test("a client that leaves while it waits holds nobody up, and those who wait count for the queue", async () => {
  const { wait, open } = gate();
  const { ask, enqueue, events, models } = await serveThree({ a: [wait] }, { queue: 2 });
  const leaver = new AbortController();
  const requests = [await enqueue("a"), await enqueue("b", { signal: leaver.signal }), await enqueue("a")];
  await expect(ask("c")).rejects.toMatchObject({ status: 429 });
  leaver.abort();
  await expect.poll(() => models[0].asked.length).toBe(2);
  open();
  expect(await requests[2].answer).toBe("a");
  expect(events).toEqual([]);
});

test("a model that will not load fails only its own requests, and is tried again", async () => {
  const { ask, models, lines } = await serveThree();
  models[1].onLoad = vi.fn().mockRejectedValueOnce(new TierwiseError("/secret/b.gguf does not exist."));
  const failure = await ask("b").catch((error) => error);
  expect(failure).toMatchObject({ status: 503, code: "load_failed", message: expect.not.stringContaining("secret") });
  expect(lines).toContain("/secret/b.gguf does not exist.");
  expect([await ask("c"), await ask("b")]).toEqual(["c", "b"]);
});

test("a dead engine gives way to another model, but one that may still hold memory does not", async () => {
  const { ask, models, events, url } = await serveThree();
  models[0].trouble = "failed";
  await expect(ask("a")).rejects.toMatchObject({ status: 503 });
  expect(await ask("b")).toBe("b");
  models[1].trouble = "stalled";
  await expect(ask("c")).rejects.toMatchObject({ code: "engine_stalled" });
  models[1].trouble = undefined;
  models[1].close = () => Promise.reject(new Error("stuck"));
  for (const name of ["c", "a"]) await expect(ask(name)).rejects.toMatchObject({ status: expect.any(Number) });
  expect(await (await fetch(`${url}/health`)).json()).toMatchObject({ status: "failed" });
  expect(events).toEqual(["close a", "load b"]);
});

test("the server's sampling settings stand in for those that a request leaves out", async () => {
  const { post, asked } = await serve(scripted(), { defaults: { temperature: 0.2, topK: 5, maxTokens: 7 } });
  await post(CHAT, { messages: HI, temperature: 0, top_k: null });
  expect(asked[0].options).toMatchObject({ temperature: 0, topK: 5, maxTokens: 7 });
});

describe("the name in a body", () => {
  const body = JSON.stringify({ messages: [{ model: "inner", content: '"model": "\\' }], model: 'é"' }, null, 1);

  test.each([
    ["UTF-8", Buffer.from(body)],
    ["UTF-8 with a mark", Buffer.from(`\ufeff${body}`)],
    ["UTF-16", Buffer.from(`\ufeff${body}`, "utf16le")],
  ])("is found in %s", (_, bytes) => expect(requestedName(bytes)).toBe('é"'));

  test.each(["{}", '{"model": null}', '{"model": ""}'])("is absent from %s", (text) =>
    expect(requestedName(Buffer.from(text))).toBeUndefined(),
  );

  test.each(["", "[]", '{"model": 1}', '{"a": [', '{"model": "\\x"}'])("is refused in %j", (text) =>
    expect(() => requestedName(Buffer.from(text))).toThrow(expect.objectContaining({ status: 400 })),
  );
});

test("models that share a name go by what was typed, and no name means two", () => {
  const [x, y] = ["x", "y"].map((folder) => ({ own: "model", given: `${folder}/model.gguf` }));
  expect(nameModels([x, y, { own: "z", given: "ollama:z", alias: "best" }])).toEqual([
    { name: "x/model.gguf", otherNames: ["x/model.gguf"] },
    { name: "y/model.gguf", otherNames: ["y/model.gguf"] },
    { name: "best", otherNames: ["z", "ollama:z"] },
  ]);
  expect(() => nameModels([x, x])).toThrow("Two models are called x/model.gguf");
  expect(() => nameModels([{ ...x, alias: " " }])).toThrow("--alias needs a name");
});
