// Top-k choices: of a token's experts, and of the largest logits.
import { type Routes, type Routing, SCORINGS } from "../../expert-operands.js";
import { SHORTLIST } from "../../gpu/card-kernels.js";
import type { Tensor } from "../../tensor.js";
import { MAX_WORKGROUPS } from "../flags.js";
import type { Launcher } from "../launcher.js";
import type { Shader } from "../shader.js";
import { entryPoint, FUNCTIONS } from "./common.js";

const THREADS = 64;
/** What workgroup memory has room for. */
const MAX_EXPERTS = 2048;

/**
 * A workgroup walks through `count` items from the highest order down, in which ties go to the lower index. The shader
 * defines `order_at`, which is 0 for an item that is left out. A place in the walk is an order and an index.
 */
const DESCENT = `
  const THREADS = ${THREADS}u;
  const START = vec2u(0xffffffff, 0);
  var<workgroup> found: array<atomic<u32>, 2>;

  // The bits of a number as an integer of the same order, above 0. NaN is the highest, and both zeros are one.
  fn order_of(bits: u32) -> u32 {
    if ((bits & 0x7fffffff) > 0x7f800000) { return 0xfffffffe; }
    return select(bits | 0x80000000, 0 - bits, bits >= 0x80000000);
  }

  fn descend(thread: u32, count: u32, last: vec2u) -> vec2u {
    var own = vec2u();
    for (var i = thread; i < count; i += THREADS) {
      let order = order_at(i);
      if (order > own.x && (order < last.x || (order == last.x && i > last.y))) { own = vec2u(order, i); }
    }
    workgroupBarrier();
    if (thread < 2) { atomicStore(&found[thread], 0); }
    workgroupBarrier();
    atomicMax(&found[0], own.x);
    workgroupBarrier();
    let best = atomicLoad(&found[0]);
    if (own.x == best) { atomicMax(&found[1], ~own.y); }
    workgroupBarrier();
    return vec2u(best, ~atomicLoad(&found[1]));
  }`;

const ROUTE: Shader = {
  operands: { logits: "read", bias: "read", scales: "read", given: "read", experts: "write", weights: "write" },
  numbers: { first: "u32", scoring: "u32", groups: "u32", kept: "u32", renormalize: "u32", scale: "f32" },
  body: `
    ${FUNCTIONS} ${DESCENT}
    // The bits of each expert's ranking, and later its order.
    var<workgroup> orders: array<u32, ${MAX_EXPERTS}>;
    var<workgroup> parts: array<f32, THREADS>;
    var<private> peak: f32;
    var<private> total: f32;
    fn order_at(i: u32) -> u32 { return orders[i]; }

    fn share(thread: u32, value: f32) {
      workgroupBarrier();
      parts[thread] = value;
      workgroupBarrier();
    }

    fn score(row: u32, expert: u32) -> f32 {
      let x = logits(row, expert);
      if (p.scoring == ${SCORINGS.indexOf("softmax")}) { return exp(max(x - peak, -80)) / total; }
      return select(sqrt(softplus(x)), sigmoid(x), p.scoring == ${SCORINGS.indexOf("sigmoid")});
    }

    ${entryPoint(THREADS)} {
      let row = p.first + workgroup.x;
      let count = p.logits.cols;
      let is_softmax = p.scoring == ${SCORINGS.indexOf("softmax")};
      if (is_softmax) {
        peak = logits(row, 0);
        for (var i = thread; i < count; i += THREADS) { peak = max(peak, logits(row, i)); }
        share(thread, peak);
        for (var i = 0u; i < THREADS + p.zero; i++) { peak = max(peak, parts[i]); }
        var own = 0.0;
        for (var i = thread; i < count; i += THREADS) { own += exp(max(logits(row, i) - peak, -80)); }
        share(thread, own);
        total = 0;
        for (var i = 0u; i < THREADS + p.zero; i++) { total += parts[i]; }
      }
      for (var i = thread; i < count; i += THREADS) {
        // A plain softmax ranks as its logits do, and they keep apart what it would round together.
        var ranking = select(score(row, i), logits(row, i), is_softmax && p.bias.cols == 0);
        if (p.bias.cols > 0) { ranking += bias(0, i); }
        orders[i] = bitcast<u32>(ranking);
      }
      workgroupBarrier();

      // Thread g rates group g.
      let size = count / p.groups;
      if (p.groups > 1) {
        let first = min(thread, p.groups - 1) * size;
        var best = bitcast<f32>(orders[first]);
        var second = 0.0;
        for (var i = 1u; i < size; i++) {
          let own = bitcast<f32>(orders[first + i]);
          second = select(max(min(own, best), second), min(own, best), i == 1);
          best = max(own, best);
        }
        share(thread, select(best + second, best, is_softmax));
      }
      for (var i = thread; i < count; i += THREADS) {
        var ahead = 0u;
        for (var group = 0u; group < select(0, p.groups, p.groups > 1); group++) {
          let own = order_of(bitcast<u32>(parts[i / size]));
          let other = order_of(bitcast<u32>(parts[group]));
          ahead += u32(other > own || (other == own && group < i / size));
        }
        orders[i] = select(0, order_of(orders[i]), ahead < p.kept);
      }

      // Every thread follows the choices, and each writes its own share of them.
      var place = START;
      var sum = 1e-20f;
      let chosen = p.experts.at + row * p.experts.stride;
      for (var n = 0u; n < p.experts.cols; n++) {
        place = descend(thread, count, place);
        if (p.given.cols > 0) { place.y = min(u32(given(row, n)), count - 1); }
        sum += score(row, place.y);
        if (n % THREADS == thread) { set_experts_word(chosen + n, place.y); }
      }
      for (var n = thread; n < p.experts.cols; n += THREADS) {
        let expert = experts_word(chosen + n);
        var weight = p.scale * score(row, expert) / select(1, sum, p.renormalize == 1);
        if (p.scales.cols > 0) { weight *= scales(0, expert); }
        set_weights(row, n, weight);
      }
    }`,
};

export function lacksRouting(logits: Tensor, { groups }: Routing): string | undefined {
  if (logits.cols > MAX_EXPERTS) return `routing among more than ${MAX_EXPERTS} experts`;
  return groups && groups.count > THREADS ? `routing among more than ${THREADS} groups` : undefined;
}

export function route(launch: Launcher, logits: Tensor, routing: Routing, { experts, weights }: Routes): void {
  const { scoring = "softmax", groups = { count: 1, kept: 1 }, renormalize, scale = 1 } = routing;
  for (let first = 0; first < logits.rows; first += MAX_WORKGROUPS) {
    launch.begin(ROUTE).tensor(logits);
    for (const optional of [routing.bias, routing.expertScales, routing.given]) {
      if (optional) launch.tensor(optional);
      else launch.region(logits.region);
    }
    launch.tensor(experts).tensor(weights).u32(first).u32(SCORINGS.indexOf(scoring));
    launch.u32(groups.count).u32(groups.kept).u32(Number(renormalize)).f32(scale);
    launch.run(Math.min(logits.rows - first, MAX_WORKGROUPS));
  }
}

const LIST: Shader = {
  operands: { logits: "read", out: "write" },
  body: `
    ${DESCENT}
    const CLASSES = ${SHORTLIST.classes}u;
    const DEPTH = ${SHORTLIST.depth}u;
    var<private> start: u32;
    fn order_at(i: u32) -> u32 { return order_of(logits_word(start + i * CLASSES)); }

    ${entryPoint(THREADS)} {
      start = p.logits.at + workgroup.y * p.logits.stride + workgroup.x;
      var place = START;
      for (var n = 0u; n < DEPTH + p.zero; n++) {
        place = descend(thread, ceiling(p.logits.cols - workgroup.x, CLASSES), place);
        if (thread == 0) {
          let at = p.out.at + workgroup.y * p.out.stride + workgroup.x * DEPTH + n;
          set_out_word(at, logits_word(start + place.y * CLASSES));
          set_out_word(at + CLASSES * DEPTH, workgroup.x + place.y * CLASSES);
        }
      }
    }`,
};

export function shortlist(launch: Launcher, logits: Tensor, out: Tensor): void {
  launch.begin(LIST).tensor(logits).tensor(out).run(SHORTLIST.classes, logits.rows);
}
