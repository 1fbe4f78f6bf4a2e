import { MAX_SINKHORN_ROUNDS, MAX_STREAMS } from "../../backends/operands.js";
import type { Ops } from "../../backends/ops.js";
import type { Tensor } from "../../backends/tensor.js";
import { BalancedConnection, StreamReader } from "../../layers/balanced-connection.js";
import { streamsOf, widen } from "../../layers/hyper-connection.js";
import type { Norm } from "../../layers/norm.js";
import { type Head, Network, type PlacedStep } from "../../pass/network.js";
import type { Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";
import { type DecoderLayers, vocabularyParts } from "./decoder.js";

export interface StreamDecoderLayers extends Pick<DecoderLayers, "mixer" | "feedForward" | "carriedCols"> {
  readonly norms: readonly [mixer: Name, feedForward: Name];
  /** Begins the names of the weights with which the head reads the streams. Without it, the head takes their mean. */
  readonly headReader?: Name;
}

/** A transformer with several residual streams, which manifold-constrained hyper-connections (mHC) join. */
export function streamDecoder(model: Builder, layers: StreamDecoderLayers): Network {
  const { settings, hidden, body } = model;
  const streams = settings.size(["hc_mult", "hyper_connection.count"], 4);
  const rounds = settings.size(["hc_sinkhorn_iters", "hyper_connection.sinkhorn_iterations"], 20);
  const epsilon = settings.positive(["hc_eps", "hyper_connection.epsilon"], 1e-6);
  if (streams > MAX_STREAMS)
    settings.refuse(`it has ${streams} residual streams, and up to ${MAX_STREAMS} are supported`);
  if (rounds > MAX_SINKHORN_ROUNDS)
    settings.refuse(`it asks for ${rounds} Sinkhorn iterations, and up to ${MAX_SINKHORN_ROUNDS} are supported`);

  /** `sizes` count the logits that share each of the stored scales. */
  function reader(weights: Weights, sizes: readonly number[], inputNorm: Norm): StreamReader {
    const owners = sizes.flatMap((size: number, group: number): number[] => new Array(size).fill(group));
    const scales = weights.values(["scale", "scale"], sizes.length);
    return new StreamReader({
      streams,
      rounds,
      epsilon,
      inputNorm,
      // Never quantised: each of its few results weighs a whole stream.
      logits: model.trunk.addAsStored(weights.source(["fn", "fn"], owners.length, streams * hidden)),
      wideNorm: model.plainNorm(streams * hidden),
      bias: weights.vector(["base", "base"], owners.length),
      scale: model.trunk.addTensor(1, owners.length, (): Float32Array => {
        const stored = scales();
        return Float32Array.from(owners, (group: number): number => stored[group]);
      }),
    });
  }

  const steps = model.eachLayer((weights: Weights, index: number): PlacedStep[] => {
    const connect = (prefix: string, norm: Name, layer: DecoderLayers["mixer"]): BalancedConnection =>
      new BalancedConnection(
        reader(weights.within([prefix, prefix]), [streams, streams, streams * streams], model.norm(weights, norm)),
        layer(weights, index),
      );
    return [
      model.mixer(() => connect("hc_attn_", layers.norms[0], layers.mixer)),
      model.feedForward(() => connect("hc_ffn_", layers.norms[1], layers.feedForward)),
    ];
  });

  function leave(): Head["leave"] {
    const norm = model.norm(body, ["norm", "output_norm"]);
    const last = layers.headReader && reader(body.within(layers.headReader), [streams], norm);
    return (wide: Tensor, ops: Ops): Tensor =>
      last?.read(wide, ops).x ?? norm.apply(ops.mean(streamsOf(wide, streams)), ops);
  }
  return new Network({
    ...vocabularyParts(model, leave),
    enter: (embedded: Tensor, ops: Ops): Tensor => widen(embedded, streams, ops),
    carriedCols: layers.carriedCols,
    steps,
  });
}
