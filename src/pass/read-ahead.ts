import type { KernelCall, Kernels } from "../backends/kernels.js";
import { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { RouterScores } from "../layers/layer.js";
import { HOST } from "../policy/placement/layout.js";
import type { ExpertBank } from "../store/experts/bank.js";
import type { Places } from "./places.js";
import type { NormCall, PassContext, RecordedRouter } from "./recording.js";

/** More tokens than this choose so many experts that a layer keeps the disk busy by itself. */
const MOST_GUESSED_ROWS = 8;
/** A norm comes at most this many calls before its router's choice. */
const NORM_DISTANCE = 16;

/** What a router would choose if it, and its norm, were given an earlier router's place in the residual stream. */
function guess(
  ops: Ops<Kernels>,
  bank: ExpertBank,
  earlier: RecordedRouter,
  { scores, norm }: RecordedRouter,
): Int32Array[] {
  let x: Tensor = earlier.scores.input;
  if (earlier.norm && norm) {
    const [, weight, width, epsilon] = norm.args;
    x = ops.tensor(x.rows, x.cols);
    ops.kernels.norm(earlier.norm.args[0], weight, width, epsilon, x);
  }
  const routes = { experts: ops.tensor(x.rows, bank.perToken), weights: ops.tensor(x.rows, bank.perToken) };
  ops.kernels.route(scores.score(x, ops), scores.routing, routes);
  return Array.from({ length: x.rows }, (_: unknown, row: number) => routes.experts.sliceRows(row, 1).indices());
}

/**
 * Follows the routing of the pass's `use`th bank. Where experts are streamed, JavaScript then runs the next bank's router
 * early, in scratch memory that this layer has not yet taken.
 */
export function recordGuess(places: Places, use: number, scores: RouterScores): void {
  const { recording, memory } = places;
  const { input, logits } = scores;
  if (!memory.readsAhead || input.rows > MOST_GUESSED_ROWS) return;
  const isItsNorm = (call: KernelCall): call is NormCall => call.kernel === "norm" && call.args[4] === input;
  const own = { scores, norm: recording.calls.slice(-NORM_DISTANCE).find(isItsNorm) };
  const { routers, banks } = recording;
  routers[use] = own;
  const [arena, mark] = [memory.arenas[0], places.at(HOST).mark()];
  // Two normed copies and a rounded one, the logits and the choices, with room for their alignment.
  const end = mark + 4 * input.rows * (3 * input.cols + 3 * logits.cols) + 4096;
  const host = places.at(HOST);
  recording.act(({ ram, kernels }: PassContext): void => {
    // Only the whole recording says how much of the arena's end holds the inputs of drafts.
    if (end > host.endBytes) return;
    const next = routers[use + 1]?.scores;
    if (next?.input.rows !== input.rows || next.input.cols !== input.cols || next.logits.cols !== logits.cols) return;
    ram.guessNext(use, (): Int32Array[] => {
      const ops = new Ops(kernels, arena, memory.planes);
      ops.rewind(mark);
      return guess(ops, banks[use + 1].bank, own, routers[use + 1]);
    });
  });
}
