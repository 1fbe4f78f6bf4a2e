// What differs between operating systems.
import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { loadingProblem } from "../../src/backends/webgpu/loading-problem.js";
import { napAfter } from "../../src/backends/webgpu/naps.js";

afterEach(() => vi.restoreAllMocks());

test.each([
  ["linux", 2, false],
  ["linux", 4, true],
  ["win32", 100, false],
  ["win32", 200, true],
])("on %s, whether a wait of %i ms sleeps is %s", async (platform, waitedMs, sleeps) => {
  const clock = vi.spyOn(performance, "now").mockReturnValue(0);
  const sleep = vi.spyOn(Atomics, "wait").mockReturnValue("timed-out");
  const stop = napAfter(3, platform);
  clock.mockReturnValue(waitedMs);
  await nextTurn();
  stop();
  expect(sleep.mock.calls.length > 0).toBe(sleeps);
});

test("a binary that the system refuses is explained by what it needs", () => {
  const refusal = Object.assign(new Error("a symbol is missing\nand more"), { code: "ERR_DLOPEN_FAILED" });
  const problem = "the package webgpu does not load (a symbol is missing)";
  expect(loadingProblem(refusal, "darwin")).toBe(`${problem}. It needs macOS 15 or later`);
  expect(loadingProblem(refusal, "linux")).toContain(`${problem}. It needs glibc 2.34`);
  expect(loadingProblem(refusal, "win32")).toBe(problem);
  expect(loadingProblem(new Error("a symbol is missing"), "linux")).toBe(problem);
});
