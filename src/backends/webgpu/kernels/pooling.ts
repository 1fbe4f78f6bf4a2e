import type { Pooling } from "../../operands.js";
import type { Tensor } from "../../tensor.js";
import type { Launcher } from "../launcher.js";
import type { Shader } from "../shader.js";
import { addCache, CACHE_ROW, CACHED_VALUE } from "./cache.js";
import { forElements, runElements } from "./common.js";

/** A thread takes one column of a group through a running softmax. */
const POOL_KEYS: Shader = {
  operands: { cache: "read", bias: "read", out: "write" },
  numbers: { position: "u32", value_at: "u32" },
  body: `
    ${CACHE_ROW} ${CACHED_VALUE}
    ${forElements(
      "p.out.rows",
      "p.out.cols",
      `let end = p.position + row + 1;
      let group_size = p.bias.rows;
      if (end % group_size != 0) {
        set_out(row, column, 0);
        return;
      }
      // Where rows are twice as wide as the result, the previous group's first halves count too.
      let own_at = p.bias.cols - p.out.cols;
      let own_first = end - group_size;
      var peak = -1e30f;
      var sums = vec2f();
      for (var position = own_first - select(0, group_size, own_at > 0 && own_first > 0); position < end; position++) {
        let i = column + select(own_at, 0, position < own_first);
        let at = cache_row(0, position) + i;
        let score = cached_value(at + p.value_at) + bias(position % group_size, i);
        let top = max(peak, score);
        sums = sums * exp(peak - top) + vec2f(cached_value(at), 1) * exp(score - top);
        peak = top;
      }
      set_out(row, column, sums.x / sums.y);`,
    )}`,
};

export function poolKeys(launch: Launcher, { cache, position, bias }: Pooling, out: Tensor): void {
  addCache(launch.begin(POOL_KEYS), cache).tensor(bias).tensor(out);
  runElements(launch.u32(position).u32(cache.valueAt), out.rows * out.cols);
}
