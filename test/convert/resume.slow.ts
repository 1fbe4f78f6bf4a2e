import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, readdirSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { MAIN, start } from "../cli/support.js";
import { contentsOf, flipByte, gaussianModel, newFolder, pack } from "./support.js";

const source = gaussianModel({ experts: 16, layers: 4 });
const RECORD_BYTES = 4096;

const bytesIn = (folder) =>
  (existsSync(folder) ? readdirSync(folder) : []).reduce(
    (sum, name) => sum + (statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0),
    0,
  );

/** Stops a conversion once it has written `records` of the first layer's experts. Gives the path of that file. */
async function interrupt(out, records) {
  let steps = 0;
  const onProgress = ({ phase }) => {
    if (phase === "experts" && steps++ === records) throw new Error("interrupted");
  };
  await expect(pack(source, { experts: "vq4p", onProgress }, out)).rejects.toThrow("interrupted");
  return join(out, "experts-0.bin.part");
}

test.each(["keep", "vq3r"])(
  "a conversion with --experts %s that is killed at random points ends in the same bytes",
  async (experts) => {
    const clean = await pack(source, { experts });
    const [out, random] = [newFolder(), seededRandom(4)];
    const shares = [0, random(), random(), random(), random()].sort();
    let kills = 0;
    for (const [attempt, share] of [...shares, Infinity].entries()) {
      const child = start(["convert", source, out, "--experts", experts, "--threads", 1 + (attempt % 2)]);
      const exit = once(child, "exit");
      while (child.exitCode === null && bytesIn(out) <= share * bytesIn(clean)) await sleep(1);
      child.kill("SIGKILL");
      await exit;
      if (existsSync(join(out, "tierwise.json"))) break;
      kills++;
      expect(() => openCheckpoint(out)).toThrow(/unfinished conversion|holds no model/);
    }
    expect(kills).toBeGreaterThan(0);
    expect(contentsOf(out)).toEqual(contentsOf(clean));
  },
  120_000,
);

test.each([
  ["nothing", () => {}, 5],
  ["a record cut short", (part) => truncateSync(part, statSync(part).size - 100), 4],
  ["zeros past the end", (part) => appendFileSync(part, Buffer.alloc(2 * RECORD_BYTES)), 5],
  ["a wrong byte in an earlier record", (part) => flipByte(part, -3 * RECORD_BYTES + 100), 2],
  ["a wrong byte in the padding", (part) => flipByte(part, -1), 4],
  ["a wrong byte in the codebooks", (part) => flipByte(part, 10), -1],
])("resuming after %s redoes only what it must", async (_, harm, keptRecords) => {
  const out = newFolder();
  harm(await interrupt(out, 5));
  let steps = 0;
  await pack(source, { experts: "vq4p", onProgress: () => steps++ }, out);
  expect(steps).toBe(4 * 17 - 1 - keptRecords);
  expect(contentsOf(out)).toEqual(contentsOf(await pack(source, { experts: "vq4p" })));
});

test("an unfinished conversion is not mixed with another", async () => {
  const out = newFolder();
  await interrupt(out, 1);
  const before = contentsOf(out);
  const other = gaussianModel({ experts: 16, layers: 4, seed: 2 });
  await expect(pack(source, { experts: "vq3r" }, out)).rejects.toThrow(/unfinished conversion/);
  await expect(pack(other, { experts: "vq4p" }, out)).rejects.toThrow(/unfinished conversion/);
  expect(contentsOf(out)).toEqual(before);
});

test("two conversions into one folder do not write over each other", async () => {
  const out = newFolder();
  const results = await Promise.allSettled([pack(source, {}, out), pack(source, {}, out)]);
  expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected"]);
  expect(contentsOf(out)).toEqual(contentsOf(await pack(source)));
});

test.skipIf(process.platform === "win32")("a write that fails is explained, and the next try finishes", async () => {
  const out = newFolder();
  const limited = ["-c", 'ulimit -f 100; exec "$@"', "sh", process.execPath, MAIN, "convert", source, out];
  const { status, stderr } = spawnSync("sh", limited, { encoding: "utf8" });
  expect([status, stderr]).toEqual([1, expect.stringMatching(/^error: Cannot write .*\n$/)]);
  expect(() => openCheckpoint(out)).toThrow(/unfinished conversion/);
  expect(contentsOf(await pack(source, {}, out))).toEqual(contentsOf(await pack(source)));
});
