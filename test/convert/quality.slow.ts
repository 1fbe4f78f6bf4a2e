// What the 3-bit codecs lose, on matrices that are large enough to train codebooks well.
import { describe, expect, test } from "vitest";
import { errorsOf, gaussianModel, logitsAt, pack } from "./support.js";

describe.each(["vq3r", "vq4p"])("--experts %s", (experts) => {
  test("leaves at most 17 % of Gaussian weights, in matrices of a million", async () => {
    const source = gaussianModel({ hidden: 1024, width: 1024, experts: 2 });
    const [error] = await errorsOf(await pack(source, { experts }), source);
    expect(error).toBeGreaterThan(0.15);
    expect(error).toBeLessThanOrEqual(0.17);
  });

  test("copes with outliers, rows of very different sizes, and zeros", async () => {
    const change = (name, data, [, cols]) => {
      if (!name.includes("experts")) return;
      for (let i = 0; i < data.length; i++) data[i] *= 10 ** ((Math.floor(i / cols) % 7) - 4) * (i % 97 ? 1 : 8);
      data.fill(0, 0, name.includes("up_proj") ? data.length : cols);
    };
    const source = gaussianModel({ hidden: 256, width: 128, experts: 4, change });
    const packed = await pack(source, { experts });
    expect((await errorsOf(packed, source))[0]).toBeLessThan(0.15);
    expect((await logitsAt(packed)).every(Number.isFinite)).toBe(true);
  });
});
