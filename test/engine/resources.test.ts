import { existsSync, readdirSync, truncateSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { loadRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { noiseTokens, writeNoiseModel } from "../support/noise-model.js";
import { logitsOf, withRuntime } from "../support/runtime.js";

const path = writeNoiseModel();
const OPTIONS = { threads: 4, expertCacheBytes: 1e6, heat: "auto" };
const answer = (runtime) => logitsOf(runtime, noiseTokens(16));

test("an idle model uses no processor time", async () => {
  await withRuntime(path, OPTIONS, async (runtime) => {
    await answer(runtime);
    await sleep(300);
    const before = process.cpuUsage();
    await sleep(700);
    const { user, system } = process.cpuUsage(before);
    // One spinning thread would use all 700 ms.
    expect((user + system) / 1000).toBeLessThan(100);
  });
});

test.skipIf(!existsSync("/proc/self/task"))(
  "loading and closing leaks no thread or file, nor does failing",
  async () => {
    const held = () => ["task", "fd"].map((kind) => readdirSync(`/proc/self/${kind}`).length);
    const cutShort = openCheckpoint(writeNoiseModel());
    truncateSync(cutShort.path, 100_000);
    await withRuntime(path, OPTIONS, answer);
    const before = held();
    // More rounds than the addon has pools and readers.
    for (let round = 0; round < 35; round++) {
      await withRuntime(path, OPTIONS, (runtime) => logitsOf(runtime, [round]));
      await expect(loadRuntime(cutShort, OPTIONS)).rejects.toThrow(/ends too soon|file ended/);
    }
    // A joined thread can stay listed for a moment.
    await expect.poll(held).toEqual(before);
  },
);
