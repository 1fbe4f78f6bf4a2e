import { expect, test } from "vitest";
import { convertModel } from "../../src/convert/convert.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { buildModel } from "../../src/models/registry.js";
import { scratchFolder } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { QUANTIZED_FORMS } from "../support/quantized-forms.js";
import { BACKEND_NAMES, logitsOf, MODELS, sameBits, withRuntime } from "../support/runtime.js";

const tokens = MODELS[0].tokens.slice(0, 12);
const run = (path, options = {}, step = undefined, own = tokens) =>
  withRuntime(path, { precision: "exact", ...options }, (runtime) => logitsOf(runtime, own, step));

test.each(QUANTIZED_FORMS)("$title is as a float32 copy on every backend, streamed or converted", async (form) => {
  const [path, copy] = form.write();
  const checkpoint = openCheckpoint(path);
  const { parts, notices } = buildModel(checkpoint);
  expect([parts.banks[0].shapes[0].encoding.name, notices]).toEqual([form.encoding, []]);

  const expected = await run(copy);
  for (const backend of BACKEND_NAMES) {
    const actual = await run(path, { backend }, undefined, backend === "baseline" ? tokens.slice(0, 2) : tokens);
    expect(relativeError(actual, expected.subarray(0, actual.length)), backend).toBeLessThan(1e-4);
  }
  const rounded = await run(path, { precision: "high", threads: 1 });
  expect(sameBits(await run(path, { precision: "high", expertCacheBytes: 0 }, 1), rounded)).toBe(true);
  const converted = await convertModel(checkpoint, scratchFolder(), { experts: "keep", trunk: "keep" });
  expect(sameBits(await run(converted.path, { precision: "high" }), rounded)).toBe(true);
});
