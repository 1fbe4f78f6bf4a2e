import { describe, expect, test } from "vitest";
import { usableBackends } from "../../src/backends/select.js";
import { sameBits } from "../support/runtime.js";
import { attending, attendOnce, SITUATIONS } from "./cases/attention.js";
import { expectLikeBaseline, expectSameBitsBothWays, NATIVE_BENCHES } from "./compare.js";
import { Workbench } from "./workbench.js";

describe.each([
  { numbers: "float16", valueBytes: 2 },
  { numbers: "float32", valueBytes: 4 },
])("attention over $numbers", ({ valueBytes }) => {
  test.each(Object.keys(SITUATIONS))("agrees with the baseline for %s", (name) => {
    expectLikeBaseline(attendOnce(SITUATIONS[name], valueBytes), { seeds: 4 });
  });

  test.each(Object.keys(SITUATIONS))("gives the same bits token by token for %s", (name) => {
    const bothWays = (bench) => {
      const { inputs, output } = attending(bench, SITUATIONS[name], valueBytes);
      const [together, alone] = [output(), output()];
      bench.kernels.attend(inputs, together);
      for (let t = 0; t < alone.rows; t++) {
        const token = { ...inputs, position: inputs.position + t, queries: inputs.queries.sliceRows(t, 1) };
        token.selection &&= { ...token.selection, groups: token.selection.groups.sliceRows(t, 1) };
        bench.kernels.attend(token, alone.sliceRows(t, 1));
      }
    };
    expectSameBitsBothWays(bothWays, { seeds: 2 });
  });
});

test("attention has the same bits when it is cut for 32 threads", () => {
  const [alone] = NATIVE_BENCHES;
  const crowd = new Workbench(usableBackends()[0], 32);
  for (const [seed, situation] of Object.values(SITUATIONS).entries()) {
    const [expected, actual] = [alone, crowd].map((bench) => bench.run(attendOnce(situation, 2), seed + 1));
    expect(actual.every(({ values }, i) => sameBits(values, expected[i].values))).toBe(true);
  }
  crowd.close();
});
