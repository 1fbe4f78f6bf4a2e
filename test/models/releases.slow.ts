import { describe, expect, test } from "vitest";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { RELEASES } from "../support/releases.js";

const GIB = 2 ** 30;
const MACHINE = { totalBytes: 64 * GIB, availableBytes: 64 * GIB };

/** The billions of parameters that the makers state, which count what is not listed here, such as prediction heads. */
const STATED_BILLIONS = {
  "deepseek-v3.2": 671,
  "deepseek-v4-flash": 284,
  "gemma-4-26b-a4b": 26,
  "gemma-4-31b": 31,
  "glm-4.7-flash": 30,
  "minimax-m2.5": 229,
  "mixtral-8x7b": 46.7,
  "qwen2.5-7b": 7.6,
  "qwen3-next-80b-a3b": 80,
};

async function plan(checkpoint, trunk) {
  const notices = [];
  const options = { machine: MACHINE, heat: "off", context: 4096, threads: 8, trunk };
  const planned = await planRuntime(checkpoint, options, (notice) => notices.push(notice));
  expect(notices).toEqual([]);
  return planned;
}

describe.each(RELEASES)("$name in $format", ({ name, format, write }) => {
  test("is planned from a sparse file, and the same from its header alone", async () => {
    const { path, bytes } = write();
    const sparse = openCheckpoint(path);
    const { facts, plan: memory } = await plan(sparse, "keep");
    if (name in STATED_BILLIONS)
      expect(Math.abs(facts.parameters / 1e9 / STATED_BILLIONS[name] - 1)).toBeLessThan(0.04);
    expect(memory.totalBytes).toBeLessThanOrEqual(MACHINE.totalBytes);

    const header = openCheckpoint(write(false).path, { headersOnly: () => bytes });
    expect((await plan(header, "keep")).plan.minimumBytes).toBe(memory.minimumBytes);

    // The figures of docs/models.md.
    const sizes = [bytes, memory.minimumBytes, (await plan(sparse, "q4")).plan.minimumBytes];
    console.log(`| ${[name, format, ...sizes.map((size) => (size / GIB).toFixed(1))].join(" | ")} |`);
  });
});
