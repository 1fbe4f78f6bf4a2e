import type { ExpertFormat, ExpertWork, Routes, SortedChoices } from "../backends/expert-operands.js";
import type { DeviceKernels } from "../backends/gpu/device.js";
import type { MatrixShape } from "../backends/matrix.js";
import type { Gate } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import { readyOperand } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { PendingExperts, RouterScores } from "../layers/layer.js";
import { HOST } from "../policy/placement/layout.js";
import type { ExpertBank } from "../store/experts/bank.js";
import type { Places } from "./places.js";
import { recordGuess } from "./read-ahead.js";

/** One layer's routed experts, with their input. */
export interface RoutedLayer {
  readonly bank: ExpertBank;
  readonly activation: Gate;
  readonly x: Tensor /* [tokens, hidden] */;
  readonly scores: RouterScores;
}

/** A router's choices, sorted by expert on the host. */
export interface Choices extends SortedChoices {
  /** The bank's number among those of the pass. */
  readonly use: number;
}

/** Records the top-k choice in the place where the router ran. `experts` may give the room for its indices. */
export function recordRoute(places: Places, { bank, scores }: RoutedLayer, place: number, experts?: Tensor): Routes {
  const ops = places.at(place);
  const { logits, routing } = scores;
  const room = (): Tensor => ops.tensor(logits.rows, bank.perToken);
  const routes = { experts: experts ?? room(), weights: room() };
  ops.kernels.route(logits, routing, routes);
  return routes;
}

/** Records the sorting of choices that are on the host, [tokens, top-k]. */
export function recordSorting(places: Places, bank: ExpertBank, experts: Tensor): Choices {
  const { recording, memory } = places;
  const ops = places.at(HOST);
  const choices = experts.rows * experts.cols;
  const sorted = { tokens: ops.tensor(1, choices), resultRows: ops.tensor(1, choices) };
  recording.kernels.findExperts(experts, memory.directory.tables[bank.index], sorted);
  return { ...sorted, use: recording.banks.push({ bank, tokens: experts.rows }) - 1 };
}

/** Reserves one place's scratch memory for a layer's experts. `tokens` has a column for each choice. */
export function reserveWork(ops: Ops, format: ExpertFormat, activation: Gate, x: Tensor, tokens: Tensor): ExpertWork {
  const { shapes, codebooks } = format;
  const [gate, up = gate] = codebooks
    ? ops.lookupRoom(x, codebooks.slice(0, 2))
    : [ops.operandRoom(x, shapes.slice(0, 2))];
  const [gates, values, results] = shapes.map(({ rows }: MatrixShape): Tensor => ops.tensor(tokens.cols, rows));
  const hidden = codebooks
    ? { values, planes: ops.planes, codebooks: codebooks[2] }
    : ops.operandRoom(values, shapes.slice(2));
  return { format, activation, inputs: [gate, up], tokens, gates, hidden, results };
}

export function readyInputs(kernels: DeviceKernels, { inputs }: ExpertWork): void {
  for (const input of new Set(inputs)) readyOperand(kernels, input);
}

/** Experts that are in RAM or on disk, for a layer that runs on the CPU. JavaScript has a part only when one is missing. */
export function startOnCpu(places: Places, layer: RoutedLayer): PendingExperts {
  const { bank, activation, x, scores } = layer;
  const { recording, memory } = places;
  const ops = places.at(HOST);
  const { experts, weights } = recordRoute(places, layer, HOST);
  const { use, tokens, resultRows } = recordSorting(places, bank, experts);
  recording.trap({ kernel: "findExperts", use });
  recordGuess(places, use, scores);
  return {
    finish(): Tensor {
      const work = reserveWork(ops, bank, activation, x, tokens);
      readyInputs(ops.kernels, work);
      recording.kernels.experts(memory.directory.tables[bank.index], work);
      recording.trap({ kernel: "experts" });
      // Summed in the router's order, so the result does not depend on which expert was ready first.
      const y = ops.tensor(x.rows, work.results.cols);
      ops.kernels.sumRows(work.results, resultRows, weights, y);
      return y;
    },
  };
}
