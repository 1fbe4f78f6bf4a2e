import type { Product } from "../operands.js";
import { operandRows } from "../operands.js";
import type { Screen, ScreenKernels } from "../screen.js";
import type { Addon } from "./addon.js";
import type { Call } from "./call.js";

/** The jobs of native/jobs/screen.c. */
export function screenKernels(addon: Addon, call: Call, processor: number): ScreenKernels {
  function begin({ matrix, spans, reference, referenceLogits, inputSum }: Screen): Call {
    call.with(processor).matrix(matrix);
    for (let i = 0; i < spans.length; i++) call.span(spans[i]);
    return call.span(reference).span(referenceLogits).span(inputSum);
  }

  function withTokens(screen: Screen, { input, out }: Product, first: number, count: number): Call {
    begin(screen)
      .operand(operandRows(input, first, count), screen.matrix)
      .optionalTensor(undefined);
    call.tensor(out.sliceRows(first, count)).tensor(screen.estimates.sliceRows(first, count));
    return call.span(screen.queries.sliceRows(first, count));
  }

  return {
    build: (screen, firstPanel, panels): void => begin(screen).count(firstPanel).count(panels).run(addon.build_screen),
    estimate: (screen, product): void => withTokens(screen, product, 0, product.out.rows).run(addon.estimate_logits),
    refine: (screen, product, token, k, hints): boolean =>
      withTokens(screen, product, token, 1)
        .count(k)
        .optionalTensor(hints)
        .tensor(screen.candidates)
        .run(addon.refine_logits),
  };
}
