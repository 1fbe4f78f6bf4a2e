import type { KeySelection } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import { type Pass, type Run, rowsOf } from "./layer.js";

/** Decides which earlier keys each token attends to. */
export interface KeySelector {
  /** `queryInput` is what the attention makes its queries from: x itself, or a latent of it. */
  select(x: Tensor /* [tokens, hidden] */, pass: Pass, queryInput: Tensor): KeySelection;
}

export const selectionOf = <T extends KeySelection | undefined>(selection: T, run: Run): T =>
  selection && { ...selection, groups: rowsOf(selection.groups, run) };
