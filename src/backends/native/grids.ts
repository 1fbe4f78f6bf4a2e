import { IQ1_GRID, IQ2_S_GRID, IQ2_XS_GRID, IQ2_XXS_GRID, IQ3_S_GRID, IQ3_XXS_GRID } from "../../quant/iq-grids.js";
import type { Addon, Call } from "./addon.js";

/** In the order of `grid_kind` in native/kernels/table.h, each with the number of values in a point. */
const GRIDS = [
  [IQ1_GRID, 8],
  [IQ2_XXS_GRID, 8],
  [IQ2_XS_GRID, 8],
  [IQ2_S_GRID, 8],
  [IQ3_XXS_GRID, 4],
  [IQ3_S_GRID, 4],
] as const;

/** Hands the addon each point as the word that `point_grid` describes. */
export function sendGrids(addon: Addon, call: Call, processor: number): void {
  for (const [kind, [grid, width]] of GRIDS.entries()) {
    const levels = Int8Array.from(new Set(grid)).sort();
    call
      .with(processor)
      .number(kind)
      .number(grid.length / width);
    for (let at = 0; at < grid.length; at += width) {
      let word = 0;
      for (let i = 0; i < width; i++) word |= levels.indexOf(grid[at + i]) << (8 * (i & 3) + 2 * (i >> 2));
      call.number(word);
    }
    call.run(addon.set_grid);
  }
}
