import { IQ1_GRID, IQ2_S_GRID, IQ2_XS_GRID, IQ2_XXS_GRID, IQ3_S_GRID, IQ3_XXS_GRID } from "../../quant/iq-grids.js";
import type { Addon } from "./addon.js";
import type { Call } from "./call.js";

/** In the order of `grid_kind` in native/kernels/table.h, each with the number of values in a point. */
const GRIDS = [
  [IQ1_GRID, 8],
  [IQ2_XXS_GRID, 8],
  [IQ2_XS_GRID, 8],
  [IQ2_S_GRID, 8],
  [IQ3_XXS_GRID, 4],
  [IQ3_S_GRID, 4],
] as const;

/** For each grid, its points as the words that `point_grid` describes. */
export const gridWords = (): Int32Array[] =>
  GRIDS.map(([grid, width]): Int32Array => {
    const levels = Int8Array.from(new Set(grid)).sort();
    const words = new Int32Array(grid.length / width);
    for (let at = 0; at < grid.length; at++) {
      const i = at % width;
      words[(at - i) / width] |= levels.indexOf(grid[at]) << (8 * (i & 3) + 2 * (i >> 2));
    }
    return words;
  });

export function sendGrids(addon: Addon, call: Call, processor: number): void {
  for (const [kind, words] of gridWords().entries()) {
    call.with(processor).count(kind).count(words.length);
    for (const word of words) call.count(word);
    call.run(addon.set_grid);
  }
}
