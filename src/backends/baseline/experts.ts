import type { ExpertTable, ExpertWork, SortedChoices } from "../expert-operands.js";
import { multiplyExperts } from "../expert-products.js";
import type { PassKernels } from "../kernels.js";
import type { Tensor } from "../tensor.js";

export function findExperts(experts: Tensor, table: ExpertTable, sorted: SortedChoices): boolean {
  const choices = Array.from({ length: experts.rows }, (_, t: number) => [...experts.sliceRows(t, 1).indices()]).flat();
  const [rows, starts] = [table.rows.indices().fill(0), table.starts.indices().fill(-1)];
  const inOrder = [...choices.keys()].sort((a: number, b: number): number => choices[a] - choices[b]);
  const chosen: number[] = [];
  for (const [row, choice] of inOrder.entries()) {
    const expert = choices[choice];
    if (rows[expert]++ === 0) {
      starts[expert] = row;
      chosen.push(expert);
    }
    sorted.tokens.indices()[row] = Math.floor(choice / experts.cols);
    sorted.resultRows.indices()[choice] = row;
  }
  table.chosen.indices().set([chosen.length, ...chosen]);
  return chosen.every((expert: number): boolean => table.locate(expert) !== undefined);
}

/** It is made of other kernels, so it also serves a native backend for an encoding that has no native kernel. */
export function experts(kernels: PassKernels, table: ExpertTable, work: ExpertWork): boolean {
  const [rows, starts] = [table.rows.indices(), table.starts.indices()];
  for (let expert = 0; expert < starts.length; expert++) {
    const start = starts[expert] < 0 ? undefined : table.locate(expert);
    if (!start) continue;
    multiplyExperts(kernels, work, [{ expert, start, rows: rows[expert] }], starts[expert]);
    starts[expert] = -1;
  }
  return starts.every((first: number): boolean => first < 0);
}
