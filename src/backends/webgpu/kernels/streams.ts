// Several residual streams: their weights, and their weighted sums. baseline/streams.ts defines both.
import { MAX_STREAMS, type StreamWeighing } from "../../operands.js";
import type { Tensor } from "../../tensor.js";
import type { Launcher } from "../launcher.js";
import type { Shader } from "../shader.js";
import { FUNCTIONS, forElements, forRuns, runElements, runWorkgroups } from "./common.js";

const COMBINE: Shader = {
  operands: { x: "read", weights: "read", out: "write" },
  numbers: { width: "u32" },
  body: forElements(
    "p.out.rows",
    "p.out.cols",
    `let runs = p.x.cols / p.width;
    var sum = 0.0;
    for (var i = 0u; i < runs; i++) {
      sum += weights(row, column / p.width * runs + i) * x(row, i * p.width + column % p.width);
    }
    set_out(row, column, sum);`,
  ),
};

export function combine(launch: Launcher, x: Tensor, weights: Tensor, width: number, out: Tensor): void {
  runElements(launch.begin(COMBINE).tensor(x).tensor(weights).tensor(out).u32(width), out.rows * out.cols);
}

/** A workgroup takes a token, and has a thread for each entry of the mixing matrix. Spare threads repeat the last. */
const WEIGH_STREAMS: Shader = {
  operands: { logits: "read", scale: "read", bias: "read", out: "write" },
  numbers: { streams: "u32", rounds: "u32", epsilon: "f32" },
  body: `
    ${FUNCTIONS}
    var<workgroup> entries: array<f32, ${MAX_STREAMS ** 2}>;

    fn logit(row: u32, i: u32) -> f32 { return logits(row, i) * scale(0, i) + bias(0, i); }

    // Takes each thread's entry, and gives the sum and the peak of one row or column of the matrix.
    fn sum_and_peak(thread: u32, entry: f32, first: u32, step: u32) -> vec2f {
      workgroupBarrier();
      entries[thread] = entry;
      workgroupBarrier();
      var found = vec2f(0, entry);
      for (var i = 0u; i < p.streams; i++) {
        let other = entries[first + i * step];
        found = vec2f(found.x + other, max(found.y, other));
      }
      return found;
    }

    ${forRuns(
      "p.out.rows",
      "1",
      `let n = p.streams;
      if (thread < min(2 * n, p.out.cols)) {
        let share = sigmoid(logit(row, thread));
        set_out(row, thread, select(2 * share, share + p.epsilon, thread < n));
      }
      if (p.out.cols == n) { return; }
      let own = min(thread, n * n - 1);
      let row_start = own / n * n;
      var entry = logit(row, 2 * n + own);
      entry = exp(entry - sum_and_peak(thread, entry, row_start, 1).y);
      entry = entry / sum_and_peak(thread, entry, row_start, 1).x + p.epsilon;
      // Columns and rows are divided in turn, and the columns come first and last.
      for (var turn = 1u; turn < 2 * p.rounds; turn++) {
        let line = select(vec2u(row_start, 1), vec2u(own % n, n), turn % 2 == 1);
        entry /= sum_and_peak(thread, entry, line.x, line.y).x + p.epsilon;
      }
      if (own == thread) { set_out(row, 2 * n + own % n * n + own / n, entry); }`,
    )}`,
};

export function weighStreams(launch: Launcher, logits: Tensor, weighing: StreamWeighing, out: Tensor): void {
  const { streams, scale, bias, rounds, epsilon } = weighing;
  launch.begin(WEIGH_STREAMS).tensor(logits).tensor(scale).tensor(bias).tensor(out);
  runWorkgroups(launch.u32(streams).u32(rounds).f32(epsilon), out.rows);
}
