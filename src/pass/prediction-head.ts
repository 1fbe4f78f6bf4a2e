import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { PassInput, PassTokens } from "../layers/layer.js";
import type { Head, NetworkParts } from "./network.js";
import { Network } from "./network.js";
import type { HiddenWish } from "./placed-pass.js";

/** A model's extra layer, which guesses the token after the next from the hidden state and the next token. */
export interface PredictionHeadParts extends Pick<NetworkParts, "steps" | "carriedCols">, Pick<Head, "leave"> {
  /** The hidden state that it takes from the model, and gives itself for a further draft. */
  readonly form: HiddenWish["form"];
  readonly width: number;
  /** Makes the head's residual stream. It may change its inputs. */
  enter(embedded: Tensor, hidden: Tensor /* [tokens, width] */, ops: Ops): Tensor;
}

/** The head as a network of its own, between the model's embeddings and the model's output matrix. */
export function predictionNetwork(parts: PredictionHeadParts, model: NetworkParts): Network {
  const { steps, carriedCols, leave, width } = parts;
  const { site } = steps[steps.length - 1];
  const hiddenInput: PassInput = {
    cols: width,
    fill: ({ hidden = new Float32Array() }: PassTokens, out: Tensor): void =>
      out
        .reshape(out.rows * width)
        .floats(0)
        .set(hidden),
  };
  return new Network({
    embeddings: model.embeddings,
    enter: (embedded, ops, pass) => parts.enter(embedded, pass.input(hiddenInput), ops),
    steps,
    carriedCols,
    head: { site, leave, matrices: model.head.matrices, matrixSite: model.head.site },
  });
}
