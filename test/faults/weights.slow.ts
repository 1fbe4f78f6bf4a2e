import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { convertModel } from "../../src/convert/convert.js";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { tierwise } from "../cli/support.js";
import { GREEDY, open, read, user } from "../library/support.js";
import { eventsOf } from "../server/support.js";
import { fixture, scratchFolder } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { safetensorsBytes } from "../support/safetensors.js";
import { ASK, ENDLESS, modelFile, SOON, STREAMING, serving, twins } from "./support.js";

const TWINS = twins();
const answerIn = ({ choices }) => choices[0].logprobs.content;
const cachedIn = ({ usage }) => usage.prompt_tokens_details.cached_tokens;
const overwrite = (path, bytes) => fs.writeFileSync(path, bytes, { flag: "r+" });
const newHome = () => ({ TIERWISE_HOME: scratchFolder() });

/** What each twin answers from a fresh home. */
const fresh = [];
async function freshAnswers(context) {
  for (const bytes of fresh.length === 0 ? TWINS : []) {
    const server = await serving(context, modelFile(bytes), STREAMING, newHome());
    fresh.push(answerIn(await server.ask()));
  }
  expect(fresh[0]).not.toEqual(fresh[1]);
  return fresh;
}

test("two models of one fingerprint share no prefix, and each keeps its own", async (context) => {
  const [answers, paths, home] = [await freshAnswers(context), TWINS.map(modelFile), newHome()];
  expect(openCheckpoint(paths[0]).fingerprint).toBe(openCheckpoint(paths[1]).fingerprint);
  for (const [round, twin] of [0, 1, 0].entries()) {
    const server = await serving(context, paths[twin], STREAMING, home);
    const reply = await server.ask();
    expect([answerIn(reply), cachedIn(reply) > 0]).toEqual([answers[twin], round === 2]);
    await server.stop();
  }
});

test("a session keeps its conversation, and not its state, under other weights or after a move", async () => {
  const [original, tuned] = TWINS.map(modelFile);
  const [first, second] = ["a", "b"].map((name) => join(scratchFolder(), name));
  const turn = (model, session, text) =>
    tierwise(["run", model, text, "--session", session, "--temperature", 0, "--max-tokens", 4, "--json"]);
  await turn(original, first, "Hello there");
  fs.copyFileSync(first, second);
  const moved = join(scratchFolder(), "moved.gguf");
  fs.renameSync(original, moved);
  for (const [model, session] of [
    [tuned, first],
    [moved, second],
  ]) {
    const { stdout, stderr } = await turn(model, session, "More");
    expect(stderr).toMatch(/changed, copied or moved, so its conversation will be computed again/);
    const { usage } = JSON.parse(stdout);
    expect([usage.cachedTokens, usage.promptTokens > 20]).toEqual([0, true]);
  }
});

test("overwriting a model while it streams is a 5xx that names the change, and saves nothing", async (context) => {
  const [answers, path, home] = [await freshAnswers(context), modelFile(TWINS[0]), newHome()];
  const server = await serving(context, path, STREAMING, home);
  const [stream, plain] = [await server.post("/v1/completions", { ...ENDLESS, prompt: "Once" }), server.ask()];
  // It keeps changing, so it is not loaded again meanwhile.
  const writer = setInterval(() => overwrite(path, TWINS[1]), 50);
  context.onTestFinished(() => clearInterval(writer));
  const error = { type: "server_error", code: "model_changed", message: expect.stringMatching(/files were changed/) };
  expect((await eventsOf(stream)).at(-1).error).toMatchObject(error);
  expect(await plain).toMatchObject({ status: 503, error });
  expect(await server.health()).toMatchObject({ code: 503, status: "changed" });
  expect(server.log()).toContain(`${path} was changed`);
  expect(fs.existsSync(join(home.TIERWISE_HOME, "prefixes"))).toBe(false);

  clearInterval(writer);
  overwrite(path, TWINS[0]);
  await expect.poll(server.health, SOON).toMatchObject({ code: 200 });
  expect(answerIn(await server.ask())).toEqual(answers[0]);
});

test("a truncated model is a 503 without its path, for as long as that lasts", async (context) => {
  const path = modelFile();
  const server = await serving(context, path);
  const before = await server.ask();
  fs.truncateSync(path, 100_000);
  const reply = await server.ask();
  expect(reply).toMatchObject({ status: 503, error: { type: "server_error" } });
  expect(JSON.stringify(reply)).not.toMatch(/model\.gguf|scratch/);
  await expect.poll(server.log, SOON).toMatch(/cannot be loaded.*is incomplete/);
  expect(await server.health()).toMatchObject({ code: 503 });
  overwrite(path, TWINS[0]);
  await expect.poll(server.health, SOON).toMatchObject({ code: 200 });
  expect(answerIn(await server.ask())).toEqual(answerIn(before));
});

test.for([1, 2])(
  "no order of serving, overwriting and restarting gives another answer (seed %i)",
  async (seed, context) => {
    const [answers, path, home, random] = [
      await freshAnswers(context),
      modelFile(TWINS[0]),
      newHome(),
      seededRandom(seed),
    ];
    const times = modelFile();
    let [server, twin] = [await serving(context, path, STREAMING, home), 0];
    const writes = [
      () => overwrite(path, TWINS[twin]),
      // As `cp -p` and `rsync -t` do, this leaves the size and the modification time as they were.
      () => {
        execFileSync("touch", ["-r", path, times]);
        overwrite(path, TWINS[twin]);
        execFileSync("touch", ["-r", times, path]);
      },
    ];
    for (let step = 0; step < 6; step++) {
      // Two writes in a row restore the file.
      for (let count = 1 + Math.floor(random() * 2); count > 0; count--) {
        twin = 1 - twin;
        writes[Math.floor(random() * writes.length)]();
      }
      if (random() < 0.4) {
        await server.stop(random() < 0.5 ? "SIGKILL" : "SIGTERM");
        server = await serving(context, path, STREAMING, home);
      }
      let reply = await server.ask();
      if (reply.status === 503) {
        await expect.poll(server.health, SOON).toMatchObject({ code: 200 });
        reply = await server.ask();
      }
      expect(answerIn(reply), `step ${step}`).toEqual(answers[twin]);
    }
  },
);

test("a server takes up a file that is renamed over its model", async (context) => {
  const [answers, path] = [await freshAnswers(context), modelFile(TWINS[0])];
  const server = await serving(context, path);
  fs.renameSync(modelFile(TWINS[1]), path);
  const first = await server.ask();
  if (first.status !== 503) expect(answerIn(first)).toEqual(answers[1]);
  await expect.poll(server.log, SOON).toContain("so it was loaded again");
  expect(answerIn(await server.ask())).toEqual(answers[1]);
});

test.each([
  ["overwritten", overwrite],
  ["replaced", (path, bytes) => fs.renameSync(modelFile(bytes), path)],
])("the library answers from the new weights after its idle model's file is %s", async (_, write) => {
  const ratedBy = async (model) => {
    const logprobs = [];
    for await (const part of model.chat(ASK.messages, { ...GREEDY, logprobs: 0 })) logprobs.push(part.logprob);
    return logprobs;
  };
  const [path, notices] = [modelFile(TWINS[0]), []];
  const model = await open(path, { onNotice: (notice) => notices.push(notice) });
  const before = await ratedBy(model);
  write(path, TWINS[1]);
  const after = await ratedBy(model);
  expect(after).not.toEqual(before);
  expect(after).toEqual(await ratedBy(await open(modelFile(TWINS[1]))));
  expect(notices).toEqual([expect.stringContaining("so it was loaded again")]);
});

test("a loaded Flash-Next keeps working when its folder is renamed, with each n-gram shard in its own file", async () => {
  const source = fixture("models", "qwen4_exp");
  const stored = fs.readFileSync(join(source, "model.safetensors"));
  const start = 8 + Number(stored.readBigUInt64LE());
  const { __metadata__, ...header } = JSON.parse(stored.subarray(8, start));
  const fileOf = (name) => `${/shard_\d+/.exec(name)?.[0] ?? "rest"}.safetensors`;
  const weight_map = Object.fromEntries(Object.keys(header).map((name) => [name, fileOf(name)]));
  const tensors = Object.entries(header).map(
    ([
      name,
      {
        dtype,
        shape,
        data_offsets: [from, to],
      },
    ]) => {
      return { name, dtype, shape, data: stored.subarray(start + from, start + to) };
    },
  );
  const files = { "m/model.safetensors.index.json": JSON.stringify({ weight_map }) };
  for (const file of Object.values(weight_map))
    files[`m/${file}`] = safetensorsBytes(tensors.filter(({ name }) => fileOf(name) === file));
  for (const name of ["config.json", "tokenizer.json", "tokenizer_config.json"])
    files[`m/${name}`] = fs.readFileSync(join(source, name));
  const folder = join(folderWith(files), "m");
  const [model, whole] = [await open(folder, { expertCache: 0 }), await open(source)];
  fs.renameSync(folder, join(dirname(folder), "renamed"));
  const answerOf = async (of) => (await read(of.chat([user("Hello there")], GREEDY))).tokens;
  expect(await answerOf(model)).toEqual(await answerOf(whole));
});

test("an unfinished conversion is not continued from a fine-tune of its source", async () => {
  const [path, out] = [modelFile(TWINS[0]), join(scratchFolder(), "out")];
  const onProgress = ({ phase }) => expect(phase).toBe("trunk");
  const options = { experts: "keep", trunk: "keep", onProgress };
  await expect(convertModel(openCheckpoint(path), out, options)).rejects.toThrow(/experts/);
  overwrite(path, TWINS[1]);
  await expect(convertModel(openCheckpoint(path), out, options)).rejects.toThrow(/source has since been changed/);
});
