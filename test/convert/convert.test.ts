import { cpSync, existsSync, mkdirSync, readdirSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { checkChecksums } from "../../src/convert/verify.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { readChatSettings } from "../../src/formats/tokenizer/chat-settings.js";
import { loadTokenizer } from "../../src/formats/tokenizer/vocabulary.js";
import { buildModel } from "../../src/models/registry.js";
import { freeDiskBytes } from "../../src/platform/files.js";
import { extentsOf } from "../../src/store/experts/bank.js";
import { fixture, scratchFolder } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { BACKEND_NAMES, MODELS, sameBits } from "../support/runtime.js";
import { contentsOf, errorsOf, gaussianModel, logitsAt, newFolder, pack } from "./support.js";

vi.mock("../../src/platform/files.js", { spy: true });

const banksOf = (path) => buildModel(openCheckpoint(path)).parts.banks;
const MOE_MODELS = MODELS.filter(({ path }) => banksOf(path).length > 0);
const CODECS = ["vq3r", "vq4p"];

function textSettings(path) {
  const checkpoint = openCheckpoint(path);
  const tokenizer = loadTokenizer(checkpoint);
  return { ids: tokenizer.encode("Héllo, 世界 123"), ...readChatSettings(checkpoint, tokenizer) };
}

describe("--experts keep", () => {
  test.each(MOE_MODELS)("gives the same logits, tokens and template for $name", async ({ path }) => {
    const packed = await pack(path);
    expect(sameBits(await logitsAt(packed, { expertCacheBytes: 0 }), await logitsAt(path))).toBe(true);
    expect(textSettings(packed)).toEqual(textSettings(path));

    const source = openCheckpoint(path);
    const expertStarts = new Set(
      banksOf(path).flatMap((bank) => extentsOf(bank.sources(0)).map(({ file, offset }) => `${file} ${offset}`)),
    );
    for (const name of openCheckpoint(packed).tensors.keys()) {
      const { file, offset } = source.tensors.get(name);
      expect(expertStarts.has(`${file} ${offset}`), `${name} is stored twice`).toBe(false);
    }
  });

  test("makes each expert one aligned read, and leaves out what the model never uses", async () => {
    const packed = await pack(gaussianModel({ hidden: 24, width: 13, experts: 3 }));
    const { offset, bytes } = banksOf(packed)[0].envelope(2).extent;
    expect([offset, bytes]).toEqual([8192, 4096]);
    expect(openCheckpoint(packed).tensors.has("visual.unused.weight")).toBe(false);
  });

  test.each(["", "model.gguf"])("needs nothing of its source, and can be converted again (%s)", async (file) => {
    const [original, copy] = [fixture("models", "qwen3_moe"), scratchFolder()];
    cpSync(original, copy, { recursive: true });
    const packed = await pack(join(copy, file));
    expect(contentsOf(copy)).toEqual(contentsOf(original));
    rmSync(copy, { recursive: true });
    const again = await pack(packed);
    expect(sameBits(await logitsAt(again), await logitsAt(join(original, file)))).toBe(true);
    expect(textSettings(again)).toEqual(textSettings(join(original, file)));
  });
});

describe.each(CODECS)("--experts %s", (experts) => {
  test("computes with the weights that verify measures, in rows that do not fill a block", async () => {
    const source = gaussianModel({ hidden: 72, width: 40, experts: 4 });
    const [packed, original] = [await pack(source, { experts }), await logitsAt(source)];
    const error = relativeError(await logitsAt(packed), original);
    expect(error).toBeGreaterThan(0);
    expect(error).toBeLessThan(0.1);
    expect(sameBits(await logitsAt(await pack(packed)), await logitsAt(packed))).toBe(true);
  });

  test("writes the same bytes on every backend and any number of threads", async () => {
    const source = gaussianModel();
    const expected = contentsOf(await pack(source, { experts }));
    for (const backend of BACKEND_NAMES) {
      expect(contentsOf(await pack(source, { experts, backend, threads: 3 })), backend).toEqual(expected);
    }
  });
});

describe.each(["q8", "q4"])("--trunk %s", (trunk) => {
  test.each(["qwen3_5_moe", "qwen3_5_moe_fp8", "deepseek_v3"])("stores what loading would make of %s", async (name) => {
    const source = fixture("models", name);
    const packed = await pack(source, { trunk });
    const encodings = Array.from(openCheckpoint(packed).tensors.values(), ({ encoding }) => encoding.name);
    expect(encodings).toContain(`${trunk.toUpperCase()}_0`);
    // Loading still has to quantise a matrix that it transposes.
    expect(sameBits(await logitsAt(packed, { trunk }), await logitsAt(source, { trunk }))).toBe(true);
  });

  test("is refused for a trunk that is already quantised", async () => {
    const packed = await pack(fixture("models", "qwen3_moe"), { trunk: "q8" });
    await expect(pack(packed, { trunk })).rejects.toThrow(/does not apply .* --trunk keep/);
  });
});

const ODD_SOURCES = MOE_MODELS.filter(({ name }) => /fp8|gpt_oss|k3/.test(name));

test.each(ODD_SOURCES)("vq4p converts $name", async ({ path }) => {
  const packed = await pack(path, { experts: "vq4p" });
  expect((await checkChecksums(openCheckpoint(packed))).problems).toEqual([]);
  expect(Math.max(...(await errorsOf(packed, path)))).toBeLessThan(0.17);
  expect((await logitsAt(packed)).every(Number.isFinite)).toBe(true);
});

describe("refuses, before it writes anything,", () => {
  const refusal = async (source, options, message) => {
    const out = newFolder();
    await expect(pack(source, options, out)).rejects.toThrow(message);
    expect(existsSync(out)).toBe(false);
  };

  test("a model without experts", () => refusal(fixture("models", "llama"), {}, /no routed experts/));

  test("a codec whose vectors do not divide the rows", () =>
    refusal(gaussianModel({ width: 12 }), { experts: "vq3r" }, /rows of 12 weights.*multiple of 8.*--experts keep/));

  test("too small a budget, naming one that works", async () => {
    const source = gaussianModel();
    await refusal(source, { ramBytes: 2 ** 20 }, /needs .* MiB.*budget is 1.0 MiB/);
    const message = await pack(source, { ramBytes: 1 }).catch(String);
    await pack(source, { ramBytes: Number(/--ram (\d+)M/.exec(message)[1]) * 2 ** 20 });
  });

  test("too small a disk", () => {
    vi.mocked(freeDiskBytes).mockReturnValueOnce(1000);
    return refusal(gaussianModel(), {}, /needs .* more disk space.*has 1000 bytes free/);
  });

  test("a folder that holds a model, or anything else", async () => {
    const source = gaussianModel();
    for (const [out, message] of [
      [await pack(source), /already holds a model/],
      [gaussianModel(), /is not empty/],
    ]) {
      const before = contentsOf(out);
      await expect(pack(source, {}, out)).rejects.toThrow(message);
      expect(contentsOf(out)).toEqual(before);
    }
  });

  test("a file in the folder's place", async () => {
    const out = newFolder();
    writeFileSync(out, "notes");
    await expect(pack(gaussianModel(), {}, out)).rejects.toThrow(/is a file/);
    expect(statSync(out).size).toBe(5);
  });

  test("a place inside the source, by any path", async () => {
    const source = gaussianModel();
    const link = newFolder();
    symlinkSync(source, link, "junction");
    for (const out of [source, join(source, "a", "b"), join(link, "packed")]) {
      await expect(pack(source, {}, out)).rejects.toThrow(/is inside, the model to convert/);
    }
    expect(readdirSync(source)).toEqual(["config.json", "model.safetensors"]);
  });
});

test("fills an empty folder, and makes missing parents", async () => {
  const [source, empty] = [gaussianModel(), newFolder()];
  mkdirSync(empty);
  expect(contentsOf(await pack(source, {}, join(dirname(empty), "a", "b")))).toEqual(
    contentsOf(await pack(source, {}, empty)),
  );
});

test("names the expert whose weights are not numbers", async () => {
  const change = (name, data) => name.endsWith("1.down_proj") && data.fill(Number.NaN, 5, 6);
  await expect(pack(gaussianModel({ change }), { experts: "vq4p" })).rejects.toThrow(/Expert 1 of layer 0 .* NaN/);
});
