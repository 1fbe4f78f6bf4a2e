import { test } from "vitest";
import { expectLikeBaseline, expectSameBitsBothWays } from "./compare.js";

function convolutionInputs(bench) {
  const [channels, taps] = [bench.size(900), bench.int(2, 5)];
  const history = bench.input(taps - 1, channels);
  return { x: bench.input(bench.size(40), channels), weight: bench.input(taps, channels), history };
}

function deltaRuleInputs(bench, decayPerChannel) {
  const [tokens, heads, keyHeads] = [bench.size(80), bench.size(5), bench.size(3)];
  const [keySize, valueSize] = [bench.pick(128, bench.size(70)), bench.pick(128, bench.size(150))];
  // The rule is stable only for keys no longer than 1.
  const keyBound = keySize ** -0.5;
  return {
    q: bench.input(tokens, keyHeads * keySize),
    k: bench.input(tokens, keyHeads * keySize, -keyBound, keyBound),
    v: bench.input(tokens, heads * valueSize),
    decay: bench.input(tokens, decayPerChannel ? heads * keySize : heads, bench.pick(0, 0.9), 1),
    beta: bench.input(tokens, heads),
    keyHeads: bench.indices(heads, keyHeads),
    state: bench.input(heads * keySize, valueSize),
  };
}

/** A twin of a tensor that kernels update, so that both ways start from the same state. */
function copyOf(bench, x) {
  const copy = bench.output(x.rows, x.cols);
  bench.kernels.mix(x, 1, x, 0, copy);
  return copy;
}

test("convolve agrees with the baseline, and leaves the same history", () => {
  expectLikeBaseline((bench) => {
    const { x, weight, history } = convolutionInputs(bench);
    bench.kernels.convolve(x, weight, bench.updated(history), bench.output(x.rows, x.cols));
  });
});

test("convolve gives the same bits token by token", () => {
  expectSameBitsBothWays((bench) => {
    const { x, weight, history } = convolutionInputs(bench);
    const [together, alone] = [bench.output(x.rows, x.cols), bench.output(x.rows, x.cols)];
    bench.kernels.convolve(x, weight, copyOf(bench, history), together);
    bench.updated(history);
    for (let t = 0; t < x.rows; t++) bench.kernels.convolve(x.sliceRows(t, 1), weight, history, alone.sliceRows(t, 1));
  });
});

test.each(["head", "channel"])("deltaRule with a decay per %s agrees with the baseline, state included", (per) => {
  const oneCall = (bench) => {
    const inputs = deltaRuleInputs(bench, per === "channel");
    bench.updated(inputs.state);
    bench.kernels.deltaRule(inputs, bench.output(inputs.v.rows, inputs.v.cols));
  };
  expectLikeBaseline(oneCall, { seeds: 14 });
});

test.each(["head", "channel"])("deltaRule with a decay per %s gives the same bits token by token", (per) => {
  expectSameBitsBothWays((bench) => {
    const { keyHeads, state, ...byToken } = deltaRuleInputs(bench, per === "channel");
    const { rows, cols } = byToken.v;
    const [together, alone] = [bench.output(rows, cols), bench.output(rows, cols)];
    bench.kernels.deltaRule({ ...byToken, keyHeads, state: copyOf(bench, state) }, together);
    bench.updated(state);
    for (let t = 0; t < rows; t++) {
      const token = Object.fromEntries(Object.entries(byToken).map(([name, x]) => [name, x.sliceRows(t, 1)]));
      bench.kernels.deltaRule({ ...token, keyHeads, state }, alone.sliceRows(t, 1));
    }
  });
});
