// The fixture's numbers are those of transformers, in float32.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { expect, onTestFinished, test, vi } from "vitest";
import { baselineBackend } from "../../src/backends/baseline/index.js";
import { Region } from "../../src/backends/memory.js";
import { Ops } from "../../src/backends/ops.js";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { readGgufFile } from "../../src/formats/gguf/file.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { ViewDecoder } from "../../src/formats/pictures/decode.js";
import { openProjector, projectorFilesOf } from "../../src/formats/projector-files.js";
import { TowerPass, writePatches } from "../../src/layers/vision.js";
import { buildTower } from "../../src/models/vision-tower.js";
import { readValues } from "../../src/store/sources/host-values.js";
import { tensorRows } from "../../src/store/sources/source.js";
import { json } from "../cli/support.js";
import { lentCard } from "../gpu/cards.js";
import { hostCard } from "../gpu/host-device.js";
import { readFloats, scratchFolder } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { writeGguf } from "../support/gguf.js";
import { relativeError } from "../support/numbers.js";
import { BACKEND_NAMES, sameBits, withRuntime } from "../support/runtime.js";
import { asking, EXACT, EXPECTED, FOLDER, GGUF, lastLogits, promptOf, RESIZED, visionFile } from "./support.js";

const MESSAGES = [
  asking("the and sum needed what", EXACT, "are model every weather", RESIZED, "sum is needed the going"),
];
const LOGITS = readFloats(visionFile("logits.f32"));
const EXACTLY = { precision: "exact", threads: 2 };
const PROJECTOR = visionFile("mmproj-model.gguf");

const logitsWith = (path, options = {}, step = undefined) =>
  withRuntime(path, { ...EXACTLY, ...options }, (runtime) =>
    lastLogits(runtime, promptOf(GGUF, runtime.sight, MESSAGES), 8, step),
  );

test("pixels are the reference's, resized or not", async () => {
  const { shape, sight } = buildTower(openCheckpoint(FOLDER), "qwen3vl_merger", 64);
  for (const [i, span] of promptOf(FOLDER, sight("", 2048), MESSAGES).pictures.entries()) {
    const ops = new Ops(baselineBackend.kernels, new Region(2 ** 22).allocate(baselineBackend), 0);
    const pass = new TowerPass(shape, ops, 4, await new ViewDecoder().pixelsOf(span), span.view.crop, undefined);
    const out = ops.tensor(4 * span.tokens, 1536);
    writePatches(pass, { mean: [0.5, 0.5, 0.5], deviation: [0.5, 0.5, 0.5] }, 0, out);
    const expected = readFloats(visionFile(EXPECTED.images[i].pixels));
    expect(relativeError(out.reshape(expected.length).floats(0), expected)).toBeLessThan(1e-6);
  }
});

test.each(
  BACKEND_NAMES.flatMap((backend) => [
    [backend, "safetensors", FOLDER],
    [backend, "GGUF", GGUF],
  ]),
)("%s gives the reference's positions, embeddings and logits from %s", (backend, _, path) =>
  withRuntime(path, { ...EXACTLY, backend }, async (runtime) => {
    const prompt = promptOf(path, runtime.sight, MESSAGES);
    expect(prompt.tokens).toEqual(EXPECTED.tokens);
    expect(relativeError(await lastLogits(runtime, prompt, 8), LOGITS)).toBeLessThan(1e-4);
    const { rope } = runtime.vision.forRun(prompt.pictures);
    expect([0, 1, 2].map((axis) => prompt.tokens.map((_, i) => rope.positionsAt(i)[axis]))).toEqual(EXPECTED.positions);
    for (const [i, { hash }] of prompt.pictures.entries()) {
      const expected = readFloats(visionFile(EXPECTED.images[i].embeddings));
      const actual = runtime.vision.embeddings.get(hash).reshape(expected.length).floats(0);
      expect(relativeError(actual, expected)).toBeLessThan(1e-4);
    }
  }),
);

test("no bit depends on chunks, threads, or whether the tower's weights are kept", async () => {
  const whole = await logitsWith(GGUF);
  for (const [step, options] of [
    [1, { threads: 1 }],
    [7, { expertCacheBytes: 0, imageMaxTokens: 12 }],
  ])
    expect(sameBits(await logitsWith(GGUF, options, step), whole)).toBe(true);
  expect(relativeError(await logitsWith(GGUF, { precision: "high" }), LOGITS)).toBeLessThan(5e-3);
});

test("a picture of several blocks of patches fits its scratch memory, on which the backends agree", async () => {
  const large = await sharp(EXACT).resize(416, 352).png().toBuffer();
  const [first, second] = await Promise.all(
    [{ backend: "portable" }, { backend: "auto", precision: "high" }].map((options) =>
      withRuntime(GGUF, { ...EXACTLY, context: 256, ...options }, (runtime) =>
        lastLogits(runtime, promptOf(GGUF, runtime.sight, [asking(large)]), 2),
      ),
    ),
  );
  expect(relativeError(first, second)).toBeLessThan(5e-3);
});

test("the text model may be on a card, even one that fails after the pictures", async () => {
  const device = await hostCard().open();
  const onCard = (card) => logitsWith(GGUF, { gpu: [card], place: "all", imageMaxTokens: 12 }, 16);
  const sound = lentCard(device);
  expect(relativeError(await onCard(sound), LOGITS)).toBeLessThan(1e-4);
  expect(sound.calls).toContain("dispatch");
  const failAt = sound.calls.lastIndexOf("dispatch") - 3;
  const failing = lentCard(device, { failAt });
  expect(relativeError(await onCard(failing), LOGITS)).toBeLessThan(1e-4);
  expect(failing.calls.length).toBeGreaterThanOrEqual(failAt);
});

test("Ollama's bundled tensors give the same", async () => {
  const [model, projector] = [openCheckpoint(GGUF), openProjector(PROJECTOR)];
  const renames = [
    ["position_embd", "pos_embed"],
    ["patch_embd", "patch_embed"],
    ["post_ln", "merger.norm"],
    ["mm.0", "v.merger.linear_fc1"],
    ["mm.2", "v.merger.linear_fc2"],
    ["ffn_up", "mlp.linear_fc1"],
    ["ffn_down", "mlp.linear_fc2"],
    [".ln", ".norm"],
  ];
  const inF32 = (tensor) => ({ name: tensor.name, shape: tensor.shape, data: readValues(tensorRows(tensor)) });
  const tower = [...projector.tensors.values()].map(inF32).flatMap(({ name: old, shape, data }) => {
    const name = renames.reduce((text, [from, to]) => text.replace(from, to), old);
    if (old === "v.patch_embd.weight.1") return [];
    if (old === "v.patch_embd.weight") {
      const joint = inF32(openCheckpoint(FOLDER).tensors.get("model.visual.patch_embed.proj.weight"));
      return { ...joint, name, shape: [96 * 3, 2, 16, 16] };
    }
    if (!name.includes("qkv")) return { name, shape, data };
    const third = (i) => data.subarray((i * data.length) / 3, ((i + 1) * data.length) / 3);
    return ["q", "k", "v"].map((part, i) => ({
      name: name.replace("qkv", part),
      shape: [96, ...shape.slice(1)],
      data: third(i),
    }));
  });
  const sizes = {
    block_count: 2,
    embedding_length: 96,
    "attention.head_count": 4,
    patch_size: 16,
    spatial_merge_size: 2,
    shortest_edge: 8192,
  };
  const metadata = Object.fromEntries([
    ...readGgufFile(GGUF).values,
    ...Object.entries(sizes).map(([key, value]) => [`qwen35moe.vision.${key}`, value]),
  ]);
  const path = writeGguf(join(scratchFolder(), "blob"), metadata, [
    ...[...model.tensors.values()].map(inF32),
    ...tower,
  ]);
  expect(relativeError(await logitsWith(path), LOGITS)).toBeLessThan(1e-4);
});

test("a projector is found in Ollama's manifest", () => {
  const store = scratchFolder();
  const folder = join(store, "manifests", "hf.co", "owner", "repo");
  mkdirSync(folder, { recursive: true });
  const layer = (kind, digit) => ({
    mediaType: `application/vnd.ollama.image.${kind}`,
    digest: `sha256:${digit.repeat(64)}`,
  });
  writeFileSync(join(folder, "latest"), JSON.stringify({ layers: [layer("model", "a"), layer("projector", "b")] }));
  vi.stubEnv("OLLAMA_MODELS", store);
  onTestFinished(() => void vi.unstubAllEnvs());
  const blob = (digit) => join(store, "blobs", `sha256-${digit.repeat(64)}`);
  expect(["a", "c"].map((digit) => projectorFilesOf({ format: "gguf", path: blob(digit) }))).toEqual([[blob("b")], []]);
});

test.each([
  ["safetensors", FOLDER],
  ["GGUF", GGUF],
])("convert keeps the tower of %s", async (_, path) => {
  const out = join(scratchFolder(), "packed");
  await json(["convert", path, out, "--experts", "keep", "--threads", 1]);
  expect(relativeError(await logitsWith(out), LOGITS)).toBeLessThan(1e-4);
});

test("a missing or damaged tower, or one beyond the budget, costs only the pictures", async () => {
  const reasonOf = (path, options = {}) => withRuntime(path, { threads: 1, ...options }, ({ sight }) => sight.reason);
  const beside = (files) => join(folderWith({ "model.gguf": readFileSync(GGUF), ...files }), "model.gguf");
  const alone = beside({});
  expect(await reasonOf(alone)).toMatch(/mmproj-\*\.gguf beside it/);
  expect(await reasonOf(alone, { mmproj: PROJECTOR })).toBeUndefined();
  expect(await reasonOf(beside({ "mmproj-F16.gguf": readFileSync(PROJECTOR).subarray(0, 9999) }))).toMatch(
    /cannot be used.*mmproj-F16/,
  );
  await expect(reasonOf(alone, { mmproj: alone })).rejects.toThrow(/is not this model's vision projector/);

  const { plan } = await planRuntime(openCheckpoint(GGUF), { heat: "off", context: 128, threads: 1 });
  const parts = ["runtime", "unified", "trunk", "state", "scratch", "transit", "expertCache"];
  expect(parts.reduce((sum, part) => sum + plan[`${part}Bytes`], 0)).toBe(plan.totalBytes);
  const [, mebibytes] = /no room.*--ram (\d+)M/.exec(await reasonOf(GGUF, { ramBytes: plan.minimumBytes }));
  expect(await reasonOf(GGUF, { ramBytes: mebibytes * 2 ** 20 })).toBeUndefined();
});
