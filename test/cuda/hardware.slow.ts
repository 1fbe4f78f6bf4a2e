// Cards that differ from the usual one, played by the stand-in.
import { afterEach, expect, onTestFinished, test } from "vitest";
import { Suite, suiteChecks } from "../gpu/suite.js";
import { openWith, standIn, standInCards } from "./stand-in.js";

afterEach(() => expect(standIn.misuses()).toBe(""));

/** Runs one check of the suite, which must pass. Gives the names of the kernels that it used, and its dispatches. */
async function runOn(hardware, name) {
  const { device, kernels } = await openWith(hardware);
  const suite = new Suite(device);
  onTestFinished(async () => {
    suite.close();
    await device.close();
  });
  const [check] = suiteChecks({ only: `^${name}` });
  expect(await suite.run({ ...check, seeds: 2 })).toBeUndefined();
  return { kernels, dispatches: device.counters.dispatches };
}

test.each([
  ["attend float16 the first tokens, with heads of 64", "attend_halves"],
  ["multiply high trunk list, 40 rows", "tiles_32_2"],
])("without tensor cores, %s does without %s", async (name, kernel) => {
  expect((await runOn({}, name)).kernels).toContain(kernel);
  expect((await runOn({ tensorCores: false }, name)).kernels).not.toContain(kernel);
});

test.each([
  "attend float32 a prompt that outgrows its selection",
  "attend float16 a ring that has wrapped",
  "attendPooled, outgrowing its choice",
  "selectKeys a prompt",
  "multiply high expert group, four tokens",
])("%s is cut into launches of bounded work", async (name) => {
  const whole = await runOn({}, name);
  expect((await runOn({ launchWork: 2000 }, name)).dispatches).toBeGreaterThan(whole.dispatches);
});

test("a driver that defers work is queried, and its answer that work remains is no failure", async () => {
  await runOn({}, "queue: staging follows");
  expect(standIn.calls("cuStreamQuery")).toBe(0);
  await runOn({ defersWork: true }, "queue: staging follows");
  expect(standIn.calls("cuStreamQuery")).toBeGreaterThan(0);
});

test("a flush queries a driver that defers work", async () => {
  const { device } = await openWith({ defersWork: true });
  device.flush();
  await device.close();
  expect(standIn.calls("cuStreamQuery")).toBe(1);
});

test("what an integrated part has free does not follow its driver's figure", async () => {
  const [card] = await standInCards({ integrated: true, mebibytes: 256 });
  // Each device's workspace lowers that figure for the next.
  const devices = [await card.open(), await card.open()];
  for (const device of devices) await device.close();
  expect(devices.map(({ freeBytes }) => freeBytes)).toEqual([64 << 20, 64 << 20]);
});

test("a few tokens with codebooks use lookup tables", async () => {
  expect((await runOn({}, "multiply exact expert group of VQ3R, 1 rows")).kernels).toContain("lookups_few_tokens");
});
