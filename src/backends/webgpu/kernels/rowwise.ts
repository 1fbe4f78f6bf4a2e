import type { Span } from "../../memory.js";
import { GATE_KINDS, type Gate, gateNumbers } from "../../operands.js";
import type { Tensor } from "../../tensor.js";
import type { Launcher } from "../launcher.js";
import type { Shader } from "../shader.js";
import { forElements, runElements } from "./common.js";

const forOutputs = (statements: string): string => forElements("p.out.rows", "p.out.cols", statements);
const runOutputs = (launch: Launcher, out: Tensor): void => runElements(launch, out.rows * out.cols);

const COPY: Shader = {
  operands: { inbox: "read", out: "write" },
  body: forOutputs("set_out_word(p.out.at + column, inbox_index(0, column));"),
};

/** A dispatch costs less than a copy command, which would end the compute pass. */
export function copyFromInbox(launch: Launcher, at: number, words: number, to: Span): void {
  launch.begin(COPY).region(launch.commands.inbox, at);
  runElements(launch.region(to.region, to.offset / 4, words, 1, words), words);
}

const MIX: Shader = {
  operands: { a: "read", b: "read", out: "write" },
  numbers: { a_scale: "f32", b_scale: "f32" },
  body: forOutputs("set_out(row, column, a(row, column) * p.a_scale + b(row % p.b.rows, column) * p.b_scale);"),
};

export function mix(launch: Launcher, a: Tensor, aScale: number, b: Tensor, bScale: number, out: Tensor): void {
  runOutputs(launch.begin(MIX).tensor(a).tensor(b).tensor(out).f32(aScale).f32(bScale), out);
}

const GATE: Shader = {
  operands: { gates: "read", x: "read", out: "write" },
  numbers: { kind: "u32", first: "f32", second: "f32" },
  body: `
    fn gated(g: f32, u: f32) -> f32 {
      switch (p.kind) {
        case ${GATE_KINDS.silu}: { return g * sigmoid(g) * u; }
        case ${GATE_KINDS.sigmoid}: { return sigmoid(g) * u; }
        case ${GATE_KINDS.situ}: { return soft_bound(g, p.first) * sigmoid(g) * soft_bound(u, p.second); }
        case ${GATE_KINDS.limited}: {
          let held = min(g, p.first);
          return held * sigmoid(held) * clamp(u, -p.first, p.first);
        }
        case ${GATE_KINDS.gelu}: { return g * sigmoid(g * (1.5957691 + 0.071354816 * g * g)) * u; }
        default: {
          let held = min(g, p.first);
          return held * sigmoid(p.second * held) * (clamp(u, -p.first, p.first) + 1);
        }
      }
    }
    ${forOutputs("set_out(row, column, gated(gates(row, column % p.gates.cols), x(row, column)));")}`,
};

export function gate(launch: Launcher, kind: Gate, gates: Tensor, x: Tensor, out: Tensor): void {
  const [number, first, second] = gateNumbers(kind);
  runOutputs(launch.begin(GATE).tensor(gates).tensor(x).tensor(out).u32(number).f32(first).f32(second), out);
}

const ROTATE: Shader = {
  operands: { x: "write", angles: "read" },
  numbers: { head_size: "u32", pairs: "u32", adjacent: "u32" },
  body: forElements(
    "p.x.rows",
    "(p.x.cols + p.head_size - 1) / p.head_size * p.pairs",
    `let pair = column % p.pairs;
    let first = column / p.pairs * p.head_size + (pair << p.adjacent);
    let second = first + select(p.pairs, 1, p.adjacent == 1);
    let turn = vec2f(angles(row, pair), angles(row, p.pairs + pair));
    let a = x(row, first);
    let b = x(row, second);
    set_x(row, first, a * turn.x - b * turn.y);
    set_x(row, second, b * turn.x + a * turn.y);`,
  ),
};

export function rotate(launch: Launcher, x: Tensor, angles: Tensor, headSize: number, adjacent: boolean): void {
  const pairs = angles.cols / 2;
  launch.begin(ROTATE).tensor(x).tensor(angles).u32(headSize).u32(pairs).u32(Number(adjacent));
  runElements(launch, x.rows * Math.ceil(x.cols / headSize) * pairs);
}

const SOFT_CAP: Shader = {
  operands: { x: "read", out: "write" },
  numbers: { bound: "f32" },
  body: forOutputs("set_out(row, column, soft_bound(x(row, column), p.bound));"),
};

export function softCap(launch: Launcher, x: Tensor, bound: number, out: Tensor): void {
  runOutputs(launch.begin(SOFT_CAP).tensor(x).tensor(out).f32(bound), out);
}

const DECAY: Shader = {
  operands: { x: "read", bias: "read", rate: "read", out: "write" },
  numbers: { lowest: "f32" },
  body: forOutputs(`
    let z = x(row, column) + bias(0, column);
    let factor = rate(0, column);
    set_out(row, column, exp(select(factor * softplus(z), p.lowest * sigmoid(-factor * z), p.lowest < 0)));`),
};

export function decay(launch: Launcher, x: Tensor, bias: Tensor, rate: Tensor, out: Tensor, floor = 0): void {
  runOutputs(launch.begin(DECAY).tensor(x).tensor(bias).tensor(rate).tensor(out).f32(floor), out);
}

const SUM_ROWS: Shader = {
  operands: { x: "read", rows: "read", weights: "read", out: "write" },
  body: forOutputs(`
    var sum = 0.0;
    for (var i = 0u; i < p.weights.cols; i++) {
      sum += weights(row, i) * x(min(rows_index(0, row * p.weights.cols + i), p.x.rows - 1), column);
    }
    set_out(row, column, sum);`),
};

export function sumRows(launch: Launcher, x: Tensor, rows: Tensor, weights: Tensor, out: Tensor): void {
  runOutputs(launch.begin(SUM_ROWS).tensor(x).tensor(rows).tensor(weights).tensor(out), out);
}
