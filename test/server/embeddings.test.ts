import { expect, test } from "vitest";
import { TierwiseError } from "../../src/errors.js";
import { HI, routerOf, scripted, serve } from "./support.js";

const named = (name) => {
  const model = scripted();
  model.facts.name = name;
  return model;
};

test("OpenAI's client gets the same vectors as base64 and as numbers", async () => {
  const { openai, lines } = await serve(scripted());
  const request = { model: "any", input: ["a", "b"], dimensions: 3 };
  const packed = await openai.embeddings.create(request);
  const plain = await (await serve(scripted())).openai.embeddings.create({ ...request, encoding_format: "float" });
  expect(packed).toMatchObject({ object: "list", model: "any", usage: { prompt_tokens: 40, total_tokens: 40 } });
  expect(packed.data.map(({ index, embedding }) => [index, embedding.length])).toEqual([
    [0, 3],
    [1, 3],
  ]);
  expect(plain.data.map(({ embedding }) => embedding.map(Math.fround))).toEqual(
    packed.data.map(({ embedding }) => embedding),
  );
  expect(packed.data[0].embedding).not.toEqual(packed.data[1].embedding);
  expect(lines[0]).toMatch(/\/v1\/embeddings: 200 .* 2 embedded, with 40 tokens, req_/);
});

test("an input is a text, ids, or a list of either", async () => {
  const { post, lines } = await serve(scripted());
  const count = async (input) => (await (await post("/v1/embeddings", { input })).json()).data?.length;
  expect(await Promise.all(["a", [1, 2], [[1], [2, 3]]].map(count))).toEqual([1, 1, 2]);
  expect(lines.filter((line) => line.includes("given as ids"))).toHaveLength(2);
  for (const input of [undefined, "", [], ["a", ""], [1.5], {}]) {
    expect((await post("/v1/embeddings", { input })).status, JSON.stringify(input)).toBe(400);
  }
});

test("vectors that would not fit in memory are refused before any is computed", async () => {
  const { post, asked } = await serve(scripted());
  const response = await post("/v1/embeddings", { input: Array(2048).fill("a"), dimensions: 4096 });
  expect([response.status, asked]).toEqual([413, []]);
});

test("the embedding model takes any name, swaps nothing, and does not chat", async () => {
  const [chat, embedder] = [named("chat"), named("embedder")];
  const { openai } = await serve(routerOf([chat], embedder));
  for (const model of ["embedder", "text-embedding-3-small", "chat"])
    await openai.embeddings.create({ model, input: "a" });
  expect([embedder.asked.length, chat.asked.length]).toEqual([2, 1]);
  await expect(openai.chat.completions.create({ model: "embedder", messages: HI })).rejects.toThrow(
    "Ask chat for an answer",
  );
  expect((await openai.models.list()).data).toMatchObject([
    { id: "chat", capabilities: ["completion", "tools", "thinking"] },
    { id: "embedder", capabilities: ["embedding"], loaded: true },
  ]);
});

test("a fault's cause goes only to the log", async () => {
  const served = scripted();
  const prepare = served.prepareEmbeddings;
  const embed = () => Promise.reject(new TierwiseError("/secret", { code: "file_error" }));
  served.prepareEmbeddings = async (body) => ({ ...(await prepare(body)), embed });
  const { post, lines } = await serve(served);
  const response = await post("/v1/embeddings", { input: "a" });
  expect([response.status, (await response.text()).includes("secret"), lines[0]]).toEqual([503, false, "/secret"]);
});
