import { afterEach, expect, test, vi } from "vitest";
import { withTimeLimit } from "../../src/platform/time-limit.js";

afterEach(() => vi.restoreAllMocks());

test.each([
  ["a whole core", 1, 1],
  ["next to none", 0.01, 2],
])("endless work that got %s is stopped (share %d, tries %i)", (_, share, tries) => {
  vi.spyOn(process, "cpuUsage").mockReturnValue({ user: 1000 * 300 * share, system: 0 });
  let begun = 0;
  const endless = () => {
    begun++;
    /(a+)+b/.test("a".repeat(60));
  };
  expect(() => withTimeLimit(300, endless, () => new Error("Too slow."))).toThrow("Too slow.");
  expect(begun).toBe(tries);
});
