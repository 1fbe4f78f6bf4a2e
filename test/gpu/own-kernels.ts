// What the kernels that only a card has must compute, in the host's memory.
import { SHORTLIST, SHORTLIST_TOKENS } from "../../src/backends/gpu/card-kernels.js";
import { placeMatrix } from "../../src/backends/matrix.js";
import { advance } from "../../src/backends/memory.js";
import { operandRows } from "../../src/backends/operands.js";

/** `locate` gives the address of an expert that is there. */
export function multiplyChosen(kernels, locate, experts, products) {
  for (const [choice, expert] of experts.indices().entries()) {
    const start = locate(expert);
    for (const { shape, offset, input, out } of start ? products : []) {
      const row = operandRows(input, Math.floor((choice * input.values.rows) / experts.cols), 1);
      kernels.multiply([
        { matrix: placeMatrix(shape, advance(start, offset)), input: row, out: out.sliceRows(choice, 1) },
      ]);
    }
  }
}

export function shortlist(logits, out) {
  const { classes, depth } = SHORTLIST;
  for (let row = 0; row < logits.rows; row++) {
    const own = logits.floats(row);
    const rank = (token) => (Number.isNaN(own[token]) ? Infinity : own[token]);
    const tokens = Array.from({ length: classes }, (_, first) =>
      Array.from({ length: Math.ceil((own.length - first) / classes) }, (_, i) => first + i * classes)
        .sort((a, b) => rank(b) - rank(a) || a - b)
        .slice(0, depth),
    ).flat();
    out.floats(row).set(tokens.map((token) => own[token]));
    out.sliceRows(row, 1).indices().set(tokens, SHORTLIST_TOKENS);
  }
}
