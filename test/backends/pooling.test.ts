import { test } from "vitest";
import { POOLING_CASES } from "./cases/pooling.js";
import { expectLikeBaseline } from "./compare.js";

test.each(Object.keys(POOLING_CASES))("%s agrees with the baseline", (name) => {
  expectLikeBaseline(POOLING_CASES[name], { seeds: 4 });
});
