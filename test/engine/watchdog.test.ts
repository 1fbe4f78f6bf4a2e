import { afterEach, expect, test, vi } from "vitest";
import { Watchdog } from "../../src/engine/worker/watchdog.js";

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** `pass` lets seconds go by in which the worker uses this share of a core, and gives the state after them. */
function watched({ hasStarted = true } = {}) {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  let user = 0;
  vi.spyOn(process, "cpuUsage").mockImplementation(() => ({ user, system: 0 }));
  vi.spyOn(performance, "eventLoopUtilization").mockReturnValue({ active: 0 });
  const onStall = vi.fn();
  const watchdog = new Watchdog(onStall);
  const pass = (seconds, share) => {
    for (let second = 0; second < seconds; second++) {
      user += 1e6 * share;
      vi.advanceTimersByTime(1000);
    }
    return watchdog.state;
  };
  watchdog.watch(true);
  watchdog.beats[0] = Number(hasStarted);
  pass(1, 0);
  return { watchdog, pass, onStall };
}

test("a worker that hangs is suspected, then given up, and fine again at its next beat", () => {
  const { watchdog, pass, onStall } = watched();
  expect([pass(9, 0.001), pass(1, 0.001), pass(19, 0.001)]).toEqual(["fine", "suspected", "suspected"]);
  expect(onStall).not.toHaveBeenCalled();
  expect(pass(1, 0.001)).toBe("stalled");
  expect(onStall).toHaveBeenCalledOnce();
  watchdog.beats[0]++;
  expect(pass(1, 0)).toBe("fine");
});

test.each([1, 0.01])("one that computes on %d of a core has ten minutes", (share) => {
  const { pass } = watched();
  expect([pass(599, share), pass(1, share)]).toEqual(["fine", "stalled"]);
});

test("so has one that is still starting", () => {
  const { pass } = watched({ hasStarted: false });
  expect([pass(590, 0), pass(10, 0)]).toEqual(["fine", "stalled"]);
});
