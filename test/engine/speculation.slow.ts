import { describe, test } from "vitest";
import { expectPlainAnswers, MODELS } from "./drafting.js";

describe.each(MODELS)("$name answers as with plain decoding", (model) => {
  test("with its experts on the disk", () => expectPlainAnswers(model, 1, { expertCacheBytes: 0 }));
  test("on three threads, at another precision", () => expectPlainAnswers(model, 2, { threads: 3, precision: "fast" }));
});
