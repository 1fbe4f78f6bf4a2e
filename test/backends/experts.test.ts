import { test } from "vitest";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { expertsOnce } from "./cases/experts.js";
import { expectLikeBaseline } from "./compare.js";

test.each([
  { name: "F16", planes: 0, bound: 1e-5 },
  { name: "Q8_0", planes: 0, bound: 1e-5 },
  { name: "Q4_0", planes: 2, bound: 5e-4 },
  { name: "MXFP4", planes: 2, bound: 5e-4 },
])("experts in $name with $planes planes agree with the baseline, in any order of arrival", ({ name, planes, bound }) =>
  expectLikeBaseline(expertsOnce(ENCODINGS[name], planes), { seeds: 12, bound }),
);

test("so do those of a prompt that fills several batches", () =>
  expectLikeBaseline(expertsOnce(ENCODINGS.F16, 0, 1500), { seeds: 6 }));
