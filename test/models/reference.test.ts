import { afterAll, describe, expect, test } from "vitest";
import { relativeError } from "../support/numbers.js";
import { BACKEND_NAMES, indexOfLargest, logitsOf, MODELS, reportBackends, withRuntime } from "../support/runtime.js";

afterAll(reportBackends);

describe.each(BACKEND_NAMES)("the %s backend", (backend) => {
  test.each(MODELS)("gives the reference's logits and greedy tokens for $name", async (model) => {
    await withRuntime(model.path, { backend, precision: "exact" }, async (runtime) => {
      const state = runtime.createSequence();
      let logits = await logitsOf(runtime, model.tokens, model.tokens.length, state);
      expect(relativeError(logits, model.logits())).toBeLessThan(1e-4);

      // The baseline decodes every weight again for each token.
      const expected = model.greedy.slice(0, backend === "baseline" ? 4 : undefined);
      const greedy = [];
      while (greedy.length < expected.length) {
        greedy.push(indexOfLargest(logits.subarray(-model.vocab)));
        logits = await logitsOf(runtime, greedy.slice(-1), 1, state);
      }
      expect(greedy).toEqual(expected);
    });
  });
});
