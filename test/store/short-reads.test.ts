import { promisify } from "node:util";
import { expect, test, vi } from "vitest";
import { fixture } from "../support/files.js";
import { logitsOf, MODELS, sameBits, withRuntime } from "../support/runtime.js";

const fileSystem = vi.hoisted(() => ({ mostBytes: Infinity, shortReads: 0 }));

// As a network share may, this gives fewer bytes than were asked for.
vi.mock("node:fs", async (original) => {
  const fs = await original();
  const shorten = (length) => {
    if (length > fileSystem.mostBytes) fileSystem.shortReads++;
    return Math.min(length, fileSystem.mostBytes);
  };
  const read = () => {};
  read[promisify.custom] = (fd, into, at, length, position) =>
    promisify(fs.read)(fd, into, at, shorten(length), position);
  return { ...fs, read };
});

test("short reads of the trunk, the experts and the embeddings are finished", async () => {
  const { path, tokens } = MODELS.find((model) => model.path === fixture("models", "qwen3_moe"));
  const run = () =>
    withRuntime(path, { backend: "baseline", expertCacheBytes: 0 }, (runtime) => logitsOf(runtime, tokens.slice(0, 2)));
  const expected = await run();
  fileSystem.mostBytes = 101;
  expect(sameBits(await run(), expected)).toBe(true);
  expect(fileSystem.shortReads).toBeGreaterThan(1000);
});
