import { afterEach, describe, expect, test } from "vitest";
import { FUNCTIONS } from "../../src/backends/cuda/driver.js";
import { converse, expectFallback, mixedOptions, QWEN, testFailures, testPlacements } from "../gpu/test-models.js";
import { logitsOf, withRuntime } from "../support/runtime.js";
import { standIn, standInCards } from "./stand-in.js";

const open = async (index = 0) => (await standInCards({ cards: 2 }))[index].open();
afterEach(() => expect(standIn.misuses()).toBe(""));

describe("placements", () => testPlacements(open));
// The last test fails every call of the driver beneath.
describe("failures", () => testFailures(open, 5));

test("with everything resident, a token is one graph and one wait", async () => {
  await withRuntime(QWEN.path, { gpu: await standInCards(), place: "all" }, async (runtime) => {
    const state = runtime.createSequence();
    await logitsOf(runtime, QWEN.tokens.slice(0, 5), 1, state);
    standIn.reset();
    await logitsOf(runtime, QWEN.tokens.slice(5, 15), 1, state);
    expect(["cuGraphLaunch", "cuStreamSynchronize", "cuLaunchKernel"].map(standIn.calls)).toEqual([10, 10, 0]);
  });
});

test("a failure of each driver call in turn still gives the right answer, and leaves no context", async () => {
  const options = await mixedOptions((await standInCards())[0]);
  standIn.reset();
  expect(await converse(options)).toMatchObject({ notices: [], backend: expect.stringContaining("cuda") });
  // Every other call only makes the context current, so one in seven of those will do.
  const symbols = Object.keys(FUNCTIONS).filter((symbol) => symbol !== "cuCtxDestroy_v2");
  const failures = symbols.flatMap((symbol) =>
    Array.from({ length: standIn.calls(symbol) }, (_, i) => ({ symbol, nth: i + 1 })),
  );
  const chosen = failures.filter(({ symbol, nth }) => symbol !== "cuCtxSetCurrent" || nth % 7 === 0);
  let fallbacks = 0;
  for (const { symbol, nth } of chosen) {
    standIn.failCall(nth, { symbol, ruins: nth % 3 > 0 });
    const { error, notices, backend } = await converse(options);
    const where = `call ${nth} of ${symbol}`;
    expect([standIn.contexts(), standIn.misuses()], where).toEqual([0, ""]);
    // The last calls come after the answer, as the model is unloaded.
    if (notices.length === 0) expect(error, where).toBeLessThan(1e-4);
    else expectFallback({ error, notices: notices.filter((text) => !text.startsWith("Nothing")), backend }, where);
    fallbacks += Math.sign(notices.length);
  }
  expect(fallbacks).toBeGreaterThan(0.9 * chosen.length);
  console.log(`Failed ${chosen.length} driver calls, of which ${fallbacks} came before the answer.`);
});
