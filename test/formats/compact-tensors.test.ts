import fc from "fast-check";
import { expect, test } from "vitest";
import { CompactTensors } from "../../src/formats/safetensors/table.js";
import { byName } from "../../src/formats/tensor-table.js";
import { BF16, U8 } from "../../src/quant/plain.js";

const part = fc.constantFrom(
  "a",
  "a-",
  ".w",
  ".experts.",
  ".experts.0.",
  ".experts.1.",
  ".experts.10.",
  ".experts.01.",
);
const name = fc.array(part, { minLength: 1, maxLength: 3 }).map((parts) => parts.join(""));
const place = { file: fc.constantFrom("x", "y"), offset: fc.nat(), bytes: fc.nat(1) };
const scales = fc.record({
  ...place,
  valueBytes: fc.nat(1),
  blockRows: fc.constant(1),
  blockCols: fc.nat(1),
  factor: fc.option(fc.nat(), { nil: undefined }),
});
const tensor = fc.record({
  name,
  ...place,
  encoding: fc.constantFrom(BF16, U8),
  shape: fc.array(fc.nat(1), { maxLength: 1 }),
  scales: fc.option(scales, { nil: undefined, freq: 2 }),
});

test("the compact table is a map, whatever is put in and taken out", () => {
  fc.assert(
    fc.property(fc.array(fc.oneof(tensor, tensor, name), { size: "large" }), (steps) => {
      const [table, map] = [new CompactTensors(), new Map()];
      for (const step of steps) {
        if (typeof step === "string") {
          expect(table.take(step)).toEqual(map.get(step));
          map.delete(step);
        } else for (const into of [table, map]) into.set(step.name, step);
      }
      table.compact();
      expect(table.size).toBe(map.size);
      expect([...table.inNameOrder()]).toEqual([...map.values()].sort(byName));
      expect([...table.keys()].sort()).toEqual([...map.keys()].sort());
    }),
    { numRuns: 30 },
  );
});
