const GATES = [
  "silu",
  "sigmoid",
  "gelu",
  { kind: "limited", limit: 1.5 },
  { kind: "situ", gateBound: 4, valueBound: 25 },
  { kind: "situ", gateBound: 0.5, valueBound: 1 },
  { kind: "clamped", limit: 1.5, sharpness: 1.702 },
];

/** By name: a function that makes arguments on the workbench and calls a kernel. */
export const ROWWISE_CASES = {
  norm(bench) {
    const [width, runs] = [bench.size(300), bench.size(4)];
    const x = bench.input(bench.size(40), width * runs);
    const weight = bench.input(1, bench.pick(width, width * runs));
    bench.kernels.norm(x, weight, width, bench.pick(1e-6, 0.5), bench.outputLike(x));
  },
  mix(bench) {
    const a = bench.input(bench.size(60), bench.size(1500));
    const b = bench.input(bench.pick(1, 2, a.rows), a.cols);
    bench.kernels.mix(a, bench.pick(1, -0.75), b, bench.pick(1, 0, 3), bench.outputLike(a));
  },
  gate(bench) {
    const x = bench.input(bench.size(60), bench.size(600));
    const gate = bench.input(x.rows, bench.pick(1, x.cols), -8, 8);
    bench.kernels.gate(bench.pick(...GATES), gate, x, bench.outputLike(x));
  },
  "gate, far beyond the range of exp"(bench) {
    const x = bench.input(3, 50);
    bench.kernels.gate(bench.pick(...GATES), bench.input(3, 50, -500, 500), x, bench.outputLike(x));
  },
  rotate(bench) {
    const pairs = bench.size(70);
    const headSize = 2 * pairs + bench.pick(0, bench.size(30));
    // The last head may end with its pairs, as where latent attention turns the end of each.
    const cols = headSize * (bench.size(5) - 1) + bench.pick(headSize, 2 * pairs);
    const x = bench.updated(bench.input(bench.size(40), cols));
    bench.kernels.rotate(x, bench.input(x.rows, 2 * pairs, -1, 1), headSize, bench.pick(true, false));
  },
  softCap(bench) {
    const x = bench.input(bench.size(20), bench.size(900), -40, bench.pick(1, 400));
    bench.kernels.softCap(x, bench.pick(0.5, 30), bench.outputLike(x));
  },
  combine(bench) {
    const [rows, width, from, to] = [bench.size(30), bench.size(300), bench.size(5), bench.size(5)];
    bench.kernels.combine(
      bench.input(rows, from * width),
      bench.input(rows, from * to),
      width,
      bench.output(rows, to * width),
    );
  },
  weighStreams(bench) {
    const streams = bench.pick(4, bench.size(16));
    const logits = bench.input(bench.size(20), bench.pick(streams, streams * (streams + 2)), -6, bench.pick(6, 200));
    const [scale, bias] = [bench.input(1, logits.cols), bench.input(1, logits.cols)];
    const weighing = { streams, scale, bias, rounds: bench.pick(1, 20), epsilon: bench.pick(1e-6, 0.1) };
    bench.kernels.weighStreams(logits, weighing, bench.output(logits.rows, logits.cols));
  },
  center(bench) {
    const x = bench.input(bench.size(20), bench.int(2, 200), -1, 5);
    bench.kernels.center(x, bench.outputLike(x));
  },
  agreement(bench) {
    const [rows, width, runs] = [bench.size(20), bench.size(300), bench.size(4)];
    bench.kernels.agreement(bench.input(rows, width * runs), bench.input(rows, width * runs), bench.output(rows, runs));
  },
  decay(bench) {
    const x = bench.input(bench.int(8, 60), bench.size(200), -6, bench.pick(6, 120));
    bench.kernels.decay(x, bench.input(1, x.cols), bench.input(1, x.cols, -0.2, 0), bench.outputLike(x));
  },
  "decay, with a floor"(bench) {
    const x = bench.input(bench.int(8, 60), bench.size(200), -6, bench.pick(6, 120));
    bench.kernels.decay(x, bench.input(1, x.cols), bench.input(1, x.cols, -3, 0), bench.outputLike(x), -5);
  },
  blend(bench) {
    const width = bench.size(500);
    const x = bench.input(bench.size(40), width * bench.size(9));
    bench.kernels.blend(x, bench.input(1, width, -0.3, 0.3), bench.pick(1e-5, 0.5), bench.output(x.rows, width));
  },
  sumRows(bench) {
    const x = bench.input(bench.size(50), bench.size(700));
    const weights = bench.input(bench.size(40), bench.size(10), 0, 1);
    const rows = bench.indices(weights.rows * weights.cols, x.rows);
    bench.kernels.sumRows(x, rows, weights, bench.output(weights.rows, x.cols));
  },
};
