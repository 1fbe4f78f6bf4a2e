// A software adapter gets fewer and smaller shaders than a card. This passes one off as a card, to run the others.
import { afterAll, beforeAll, expect, test } from "vitest";
import { dawnFor, requestDevice } from "../../src/backends/webgpu/dawn.js";
import { WebGpuDevice } from "../../src/backends/webgpu/device.js";
import { findCards } from "../../src/backends/webgpu/index.js";
import { Suite, suiteChecks } from "../gpu/suite.js";

let suite = null;
beforeAll(async () => {
  const [card] = await findCards(true);
  const gpu = await requestDevice(await (await dawnFor(card.model)).requestAdapter());
  suite = new Suite(new WebGpuDevice({ ...card, software: false }, gpu, card.totalBytes));
});
afterAll(async () => {
  suite?.close();
  await suite?.device.close();
});

// Each further seed would bind the operands in another way, and so compile the shaders again.
test.each([
  "attend float32 a latent of a real size",
  "attend float16 128 heads on one",
  "attendPooled, with heads of 64",
  "multiply exact Q4_K",
  "multiply exact expert group, a prompt",
  "multiply exact expert group of VQ3R, 1 rows",
  "multiplyChosen exact Q4_K",
  "multiplyChosen VQ3R",
])("%s", async (name) => {
  const [check] = suiteChecks({ only: `^${name}$` });
  expect(await suite.run({ ...check, seeds: 1 })).toBeUndefined();
});
