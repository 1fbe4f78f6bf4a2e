import { expertMatrices, packedExpertBytes } from "../../../src/backends/expert-operands.js";
import { packedBytes } from "../../../src/backends/matrix.js";
import { bytesAt } from "../../../src/backends/memory.js";
import { quantizedWords } from "../../../src/backends/operands.js";
import { Tensor } from "../../../src/backends/tensor.js";

const routeOnce = (routing) => (bench) => {
  const [groups, size] = [routing.grouped ? bench.int(2, 6) : 1, bench.int(2, 50)];
  const kept = bench.int(1, groups);
  const logits = bench.input(bench.size(40), groups * size, -6, 6);
  const perToken = bench.size(Math.min(kept * size, 10));
  const bias = routing.biased ? bench.input(1, logits.cols, -0.1, 0.1) : undefined;
  const out = { experts: bench.bits(bench.blank(logits.rows, perToken)), weights: bench.output(logits.rows, perToken) };
  // Expert 0 alone would make an output of zeros, against which no error can be measured.
  bench.put(logits.offset, Float32Array.of(-9));
  const options = { renormalize: bench.pick(true, false), scale: bench.pick(undefined, 2.5) };
  if (routing.scaled) options.expertScales = bench.input(1, logits.cols, 0.5, 2);
  if (routing.byToken) {
    options.given = bench.blank(logits.rows, perToken);
    for (let t = 0; t < logits.rows; t++) {
      const ids = Float32Array.from({ length: perToken }, () => bench.int(1, logits.cols - 1));
      bench.put(options.given.offset + t * options.given.stride * 4, ids);
    }
  }
  bench.kernels.route(logits, { ...routing, ...options, bias, groups: { count: groups, kept } }, out);
};

export const ROUTING_CASES = {
  "a softmax": routeOnce({}),
  "a softmax with a bias and groups": routeOnce({ biased: true, grouped: true }),
  sigmoids: routeOnce({ scoring: "sigmoid" }),
  "sigmoids with a bias and groups": routeOnce({ scoring: "sigmoid", biased: true, grouped: true }),
  "roots of softplus with a bias": routeOnce({ scoring: "sqrtsoftplus", biased: true }),
  "a scale for each expert": routeOnce({ scaled: true }),
  "experts that are given": routeOnce({ scoring: "sqrtsoftplus", byToken: true }),
};

const scratchTensor = (bench, rows, cols) => Tensor.at(bench.scratch(rows * cols * 4), rows, cols);

/** A directory's table. `arrive` puts an expert into it. */
function tableOf(bench, experts) {
  const [spans, addresses] = [[], scratchTensor(bench, 1, 2 * experts)];
  addresses.indices().fill(0);
  const [chosen, rows, starts] = [experts + 1, experts, experts].map((cols) => scratchTensor(bench, 1, cols));
  const arrive = (expert, span) => {
    spans[expert] = span;
    bench.put(addresses.offset + 8 * expert, Float64Array.of(span.region.base + span.offset));
  };
  return { table: { locate: (expert) => spans[expert], addresses, chosen, rows, starts }, arrive };
}

/** A layer whose experts arrive in a random order, some before it starts. Its output is their weighted sum. */
export const expertsOnce =
  (encoding, planes, mostTokens = 12) =>
  (bench) => {
    const { kernels } = bench;
    const [experts, perToken, tokens] = [bench.int(2, 5), bench.size(3), bench.size(mostTokens)];
    const [hidden, width] = [1, 2].map(() => bench.size(2) * Math.max(encoding.blockValues, 24));
    const shapes = [
      [width, hidden],
      [width, hidden],
      [hidden, width],
    ].map(([rows, cols]) => ({ encoding, rows, cols }));
    const biases = bench.pick(true, false) ? shapes.map(({ rows }) => bench.input(experts, rows)) : undefined;
    const format = { shapes, biases };
    const packed = Array.from({ length: experts }, () => {
      const start = bench.scratch(packedExpertBytes(format));
      for (const to of expertMatrices(format, start)) {
        bytesAt(to, packedBytes(to)).set(bytesAt(bench.matrix(encoding, to.rows, to.cols), packedBytes(to)));
      }
      return start;
    });
    const { table, arrive } = tableOf(bench, experts);
    const absent = [...packed.keys()].filter(
      (expert) => bench.pick(true, false) || void arrive(expert, packed[expert]),
    );

    const choices = tokens * perToken;
    const ids = bench.indices(choices, experts).reshape(perToken);
    const sorted = { tokens: scratchTensor(bench, 1, choices), resultRows: scratchTensor(bench, 1, choices) };
    const isMissing = () => absent.some((expert) => ids.reshape(choices).indices().includes(expert));
    const expectMiss = (found) => {
      if (found === isMissing()) throw new Error(`${bench.name} is wrong about a miss`);
    };
    expectMiss(kernels.findExperts(ids, table, sorted));

    const input = bench.operand(bench.input(tokens, hidden), planes);
    const [gates, values, results] = shapes.map(({ rows }) => scratchTensor(bench, choices, rows));
    const quantized = planes ? scratchTensor(bench, choices, quantizedWords(width, planes)) : undefined;
    const work = { format, activation: "silu", inputs: [input, input], tokens: sorted.tokens, gates, results };
    for (;;) {
      expectMiss(kernels.experts(table, { ...work, hidden: { values, planes, quantized } }));
      if (!isMissing()) break;
      const [expert] = absent.splice(bench.int(0, absent.length - 1), 1);
      arrive(expert, packed[expert]);
    }
    kernels.sumRows(results, sorted.resultRows, bench.input(tokens, perToken, 0, 1), bench.output(tokens, hidden));
  };
