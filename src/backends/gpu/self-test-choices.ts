// The self-test's trials of kernels that choose. The CPU gets the same results from its general kernels.
import { F16 } from "../../quant/plain.js";
import { type Matrix, packedBytes } from "../matrix.js";
import type { Region } from "../memory.js";
import type { Planes } from "../operands.js";
import { ENTRY_WORDS, SHORTLIST, SHORTLIST_TOKENS, writeEntry } from "./card-kernels.js";
import type { CardCall } from "./device.js";
import type { NoiseLayout } from "./noise-layout.js";
import { FLOAT_BOUND, result, type Trial } from "./self-test-trials.js";

/** The weighted sum of the chosen rows shows both the choices and their weights. */
function routing(on: NoiseLayout): CardCall[] {
  const [tokens, experts, perToken] = [3, 96, 4];
  const routes = { experts: on.scratch(tokens, perToken), weights: on.scratch(tokens, perToken) };
  const chosen = routes.experts.reshape(tokens * perToken);
  return [
    { kernel: "route", args: [on.input(tokens, experts), { renormalize: true }, routes] },
    { kernel: "sumRows", args: [on.input(experts, 8), chosen, routes.weights, result(on, tokens, 8)] },
  ];
}

function chosenProducts(on: NoiseLayout, _: Planes, card: Region): CardCall[] {
  const matrices = [0, 1].map((): Matrix => on.matrix(F16, 40, 160));
  const words = new Uint32Array(matrices.length * ENTRY_WORDS);
  for (const [expert, { offset }] of matrices.entries()) writeEntry(words, expert, { region: card, offset });
  const [shape, experts] = [matrices[0], [1, 0]];
  const directory = {
    entries: on.indices(...words).reshape(ENTRY_WORDS),
    slabs: [card],
    slotBytes: packedBytes(shape),
  };
  const [chosen, out] = [on.indices(...experts), result(on, experts.length, shape.rows)];
  const input = { values: on.input(1, shape.cols), planes: 0 as const };
  if (out.region === card)
    return [{ kernel: "multiplyChosen", args: [directory, chosen, [{ shape, offset: 0, input, out }]] }];
  const products = experts.map((expert, row) => ({ matrix: matrices[expert], input, out: out.sliceRows(row, 1) }));
  return [{ kernel: "multiply", args: [products] }];
}

/** Each token's logit is its number, so a class's list is its last tokens. */
function shortlist(on: NoiseLayout, _: Planes, card: Region): CardCall[] {
  const { classes, depth } = SHORTLIST;
  const floats = (length: number, at: (i: number) => number) =>
    on.indices(...new Int32Array(Float32Array.from({ length }, (_: unknown, i: number) => at(i)).buffer));
  const logits = floats(classes * (depth + 1), (token) => token);
  const expected = floats(SHORTLIST_TOKENS, (i) => Math.floor(i / depth) + classes * (depth - (i % depth)));
  const list = on.scratch(1, 2 * SHORTLIST_TOKENS);
  const values = on.output(list.sliceColumns(0, SHORTLIST_TOKENS));
  if (list.region === card) return [{ kernel: "shortlist", args: [logits, list] }];
  return [{ kernel: "mix", args: [expected, 1, expected, 0, values] }];
}

export const CHOICE_TRIALS: readonly Trial[] = [
  { name: "route", bound: FLOAT_BOUND, calls: routing },
  { name: "products with chosen experts", bound: FLOAT_BOUND, calls: chosenProducts },
  { name: "the largest logits", bound: FLOAT_BOUND, calls: shortlist },
];
