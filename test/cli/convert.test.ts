import { join } from "node:path";
import { expect, test } from "vitest";
import { flipByte, gaussianModel, newFolder, pack } from "../convert/support.js";
import { fixture } from "../support/files.js";
import { expectRefusal, json, tierwise } from "./support.js";

const GGUF = fixture("models", "qwen3_moe", "model.gguf");

test("convert writes a model that verify, info and run accept", async () => {
  const out = newFolder();
  expect(await json(["convert", GGUF, out, "--experts", "vq3r", "--ram", "256M"])).toMatchObject({ path: out });
  const { ok, expertError, layers } = await json(["verify", out, "--source", GGUF]);
  expect([ok, expertError > 0, expertError < 0.17]).toEqual([true, true, true]);
  expect(layers.map(({ layer }) => layer)).toEqual([0, 1, 2, 3]);
  expect((await tierwise(["info", out])).stdout).toMatch(/packed \(packed\).*VQ3R/s);
  expect((await json(["run", out, "Hello", "--max-tokens", 2])).finishReason).toBeDefined();
});

test("verify fails above an error of 0.30", async () => {
  const [packed, other] = [await pack(gaussianModel()), gaussianModel({ seed: 2 })];
  const { code, stdout, stderr } = await tierwise(["verify", packed, "--source", other, "--json"]);
  expect([code, JSON.parse(stdout).ok]).toEqual([1, false]);
  expect(JSON.parse(stdout).expertError).toBeCloseTo(Math.SQRT2, 1);
  expect(stderr).toMatch(/layer 0 differ from the source by 1\.\d+, .*0\.30/);
});

test("verify names every corrupt expert", async () => {
  const packed = await pack(gaussianModel({ layers: 2 }));
  flipByte(join(packed, "experts-0.bin"), 100);
  flipByte(join(packed, "experts-1.bin"), -1);
  const { code, stderr } = await tierwise(["verify", packed]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/Expert 0 of layer 0 .*\nExpert 1 of layer 1 /)]);
});

test("mistakes are refused", async () => {
  await expectRefusal(["convert", GGUF, newFolder(), "--experts", "vq2"], /keep, vq3r, vq4p/);
  await expectRefusal(["convert", GGUF, ""], /name is empty/);
  await expectRefusal(["verify", GGUF], /has no checksums/);
  await expectRefusal(["verify", fixture("pack", "version-1-keep"), "--source", GGUF], /is not the source of/);
});
