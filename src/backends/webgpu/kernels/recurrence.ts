import type { DeltaRule } from "../../operands.js";
import type { Tensor } from "../../tensor.js";
import { MAX_WORK } from "../commands.js";
import type { Launcher } from "../launcher.js";
import { type Shader, variants } from "../shader.js";
import { bitsFor, entryPoint, FUNCTIONS, forElements, runElements, THREADS } from "./common.js";

const CONVOLVE: Shader = {
  operands: { x: "read", weight: "read", history: "write", out: "write" },
  numbers: { leading: "u32" },
  body: `
    fn input(time: u32, channel: u32) -> f32 {
      if (time < p.history.rows) { return history(time, channel); }
      return x(time - p.history.rows, channel);
    }
    ${forElements(
      "p.x.rows - p.leading + 1",
      "p.x.cols",
      `// The thread of row 0 takes all the tokens that see the history, so that it alone may then replace it.
      for (var t = select(p.leading + row - 1, 0, row == 0); t < p.leading + row; t++) {
        var sum = 0.0;
        for (var tap = 0u; tap < p.weight.rows; tap++) { sum += weight(tap, column) * input(t + tap, column); }
        set_out(t, column, sum * sigmoid(sum));
      }
      if (row > 0) { return; }
      for (var t = 0u; t < p.history.rows; t++) { set_history(t, column, input(p.x.rows + t, column)); }`,
    )}`,
};

export function convolve(launch: Launcher, x: Tensor, weight: Tensor, history: Tensor, out: Tensor): void {
  const leading = Math.min(Math.max(history.rows, 1), x.rows);
  launch.begin(CONVOLVE).tensor(x).tensor(weight).tensor(history).tensor(out).u32(leading);
  runElements(launch, (x.rows - leading + 1) * x.cols);
}

export const MAX_DELTA_KEY_SIZE = THREADS;
const COLUMNS = 32;
const SLICES = THREADS / COLUMNS;

/**
 * A workgroup keeps 32 columns of one head's state in registers, `held` numbers to a thread, while the tokens pass.
 * With S already decayed, the output is Sᵀq + (k · q) change, so one sum over the slices serves both halves of a step.
 */
const deltaShader = variants(
  (held: number): Shader => ({
    operands: {
      q: "read",
      k: "read",
      v: "read",
      decay: "read",
      beta: "read",
      key_heads: "read",
      state: "write",
      out: "write",
    },
    numbers: { key_size: "u32", first: "u32", end: "u32" },
    body: `
      ${FUNCTIONS}
      // Both have a half for even tokens and one for odd ones, which leaves one barrier for each token.
      var<workgroup> channels: array<vec4f, ${2 * held * SLICES}>;
      var<workgroup> parts: array<vec4f, ${2 * THREADS}>;

      // The key, the query and the decay of a channel.
      fn channel(t: u32, head: u32, key_at: u32, i: u32) -> vec4f {
        if (i >= p.key_size || t >= p.end) { return vec4f(); }
        let kept = decay(t, select(head * p.key_size + i, head, p.decay.cols == p.beta.cols));
        return vec4f(k(t, key_at + i), q(t, key_at + i), kept, 0);
      }

      ${entryPoint(THREADS)} {
        const CHANNELS = ${held * SLICES}u;
        let head = workgroup.y;
        let key_at = min(key_heads_index(0, head), p.k.cols / p.key_size - 1) * p.key_size;
        let lane = thread % ${COLUMNS};
        let slice = thread / ${COLUMNS};
        let inside = workgroup.x * ${COLUMNS} + lane < p.state.cols;
        let column = min(workgroup.x * ${COLUMNS} + lane, p.state.cols - 1);
        let first_row = head * p.key_size;
        var s: array<f32, ${held}>;
        unroll (n < ${held}) { s[n] = state(first_row + min(slice + n * ${SLICES}, p.key_size - 1), column); }
        if (thread < CHANNELS) { channels[p.first % 2 * CHANNELS + thread] = channel(p.first, head, key_at, thread); }
        workgroupBarrier();

        for (var t = p.first; t < p.end; t++) {
          let next = channel(t + 1, head, key_at, thread);
          let value = v(t, head * p.state.cols + column);
          let strength = sigmoid(beta(t, head));
          var part = vec3f();
          var keys: array<f32, ${held}>;
          unroll (n < ${held}) {
            let c = channels[t % 2 * CHANNELS + slice + n * ${SLICES}];
            keys[n] = c.x;
            s[n] *= c.z;
            part += vec3f(s[n], s[n], c.x) * c.xyy;
          }
          parts[t % 2 * ${THREADS} + thread] = vec4f(part, 0);
          if (thread < CHANNELS) { channels[(t + 1) % 2 * CHANNELS + thread] = next; }
          workgroupBarrier();
          var sums = vec4f();
          repeat (i < ${SLICES}) { sums += parts[t % 2 * ${THREADS} + i * ${COLUMNS} + lane]; }
          let change = strength * (value - sums.x);
          unroll (n < ${held}) { s[n] += keys[n] * change; }
          if (slice == 0 && inside) { set_out(t, head * p.state.cols + column, sums.y + sums.z * change); }
        }

        if (!inside) { return; }
        unroll (n < ${held}) {
          if (slice + n * ${SLICES} < p.key_size) { set_state(first_row + slice + n * ${SLICES}, column, s[n]); }
        }
      }`,
  }),
);

export function deltaRule(launch: Launcher, { q, k, v, decay, beta, keyHeads, state }: DeltaRule, out: Tensor): void {
  const heads = beta.cols;
  const keySize = state.rows / heads;
  const shader = deltaShader(2 ** Math.max(bitsFor(keySize) - bitsFor(SLICES), 2));
  const tokenWork = 8 * state.rows * state.cols;
  const step = Math.ceil(MAX_WORK / tokenWork);
  for (let first = 0; first < q.rows; first += step) {
    const end = Math.min(first + step, q.rows);
    launch.begin(shader).tensor(q).tensor(k).tensor(v).tensor(decay).tensor(beta).tensor(keyHeads);
    launch.tensor(state).tensor(out).u32(keySize).u32(first).u32(end);
    launch.run(Math.ceil(state.cols / COLUMNS), heads, 1, (end - first) * tokenWork);
  }
}
