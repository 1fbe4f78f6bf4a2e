import type { Matrix } from "../backends/matrix.js";
import type { Gate } from "../backends/operands.js";
import { HyperConnection, StreamMixer, widen } from "../layers/hyper-connection.js";
import type { Layer, Step } from "../layers/layer.js";
import { type Head, Network, type PlacedStep } from "../pass/network.js";
import type { PredictionHeadParts } from "../pass/prediction-head.js";
import type { Architecture, Builder } from "./builder.js";
import { attention } from "./parts/attention.js";
import { vocabularyParts } from "./parts/decoder.js";
import { gatedDeltaNet, hasFullAttention, hybridNormOffset } from "./parts/delta-net.js";
import { denseMlp, expertsWithGatedShared } from "./parts/feed-forward.js";
import { blockIndexer, indexGroupSize } from "./parts/indexer.js";
import { hasNgrams, NGRAM_SETTINGS, ngramEmbedding } from "./parts/ngram.js";
import { type HeadWeights, headEntry, headWeights } from "./parts/prediction-head.js";
import type { Name } from "./settings.js";
import type { Weights } from "./weights.js";

const DOWN: Name = ["input_mix_weight_down", "down"];

export const streamCount = ({ settings }: Builder): number => settings.size(["hc_count", "hyper_connection.count"], 4);
const mixerRank = ({ settings }: Builder): number => settings.size(["hc_lowrank", "hyper_connection.low_rank"], 320);

function streamMixer(model: Builder, weights: Weights, down: Matrix): StreamMixer {
  return new StreamMixer({
    streams: streamCount(model),
    norm: model.norm(weights, ["hc_norm", "norm"], down.cols, 1, model.hidden),
    down,
    up: weights.matrix(["input_mix_weight_up", "up"], down.cols, down.rows),
  });
}

function hyperConnection(model: Builder, weights: Weights, layer: Layer): HyperConnection {
  const streams = streamCount(model);
  const [down, inject] = weights.matrices(
    ["", "down_inject"],
    streams * model.hidden,
    [DOWN, mixerRank(model)],
    [["block_inject_weight", "inject"], streams],
  );
  return new HyperConnection(streamMixer(model, weights, down), inject, layer);
}

/** A GGUF has no key for it, and llama.cpp always takes the sigmoid. */
const deltaNetGate = ({ settings }: Builder): Gate =>
  settings.choice(["output_gate_type", ""], ["sigmoid", "silu"], settings.isGguf ? "sigmoid" : "silu");

type FeedForward = (model: Builder, layer: Weights) => Layer;

/** Reads the settings once, and returns a maker of each layer's steps. */
function layerSteps(model: Builder, feedForward: FeedForward): (layer: Weights, index: number) => PlacedStep[] {
  model.normOffset = hybridNormOffset(model);
  model.settings.ignore(...NGRAM_SETTINGS);
  const streams = streamCount(model);
  const sparseAttention = attention(model, {
    norm: "each head",
    gated: true,
    selector: indexGroupSize(model) > 0 ? (rope) => blockIndexer(model, rope) : undefined,
  });
  return (layer: Weights, index: number): PlacedStep[] => {
    const mixer = (): Layer =>
      hasFullAttention(model, index) ? sparseAttention(layer, index) : gatedDeltaNet(model, layer, deltaNetGate(model));
    const ngrams = (): Step => ngramEmbedding(model, layer, streams);
    return [
      ...(index < model.layers && hasNgrams(model, index) ? [model.step(ngrams, () => "ngram")] : []),
      model.mixer(() => hyperConnection(model, layer.within(["attn_hyper_connection.", "hc_attn_"]), mixer())),
      model.feedForward(() =>
        hyperConnection(model, layer.within(["mlp_hyper_connection.", "hc_ffn_"]), feedForward(model, layer)),
      ),
    ];
  };
}

/** Makes the output matrix's input from the streams. */
function lastMixer(model: Builder, weights: Weights): Head["leave"] {
  const mixer = streamMixer(model, weights, weights.matrix(DOWN, mixerRank(model), streamCount(model) * model.hidden));
  return (wide, ops) => mixer.mix(wide, ops)[0];
}

/** Qwen3.8-Flash-Next and Qwen4: Qwen3.6's layers on several residual streams, with sparse attention and n-grams. */
const architecture = (name: Name, feedForward: FeedForward): Architecture => ({
  name,
  build(model: Builder): Network {
    const steps = model.eachLayer(layerSteps(model, feedForward));
    return new Network({
      ...vocabularyParts(model, () => lastMixer(model, model.body.within(["hyper_connection_mixer.", "output_hc_"]))),
      enter: (embedded, ops) => widen(embedded, streamCount(model), ops),
      steps,
    });
  },
  buildHead(model: Builder): PredictionHeadParts {
    const weights = headWeights(model) as HeadWeights;
    const steps = model.inLayer(model.layers, () => layerSteps(model, feedForward)(weights.layer, model.layers));
    const leave = lastMixer(model, weights.own.within(["hyper_connection_mixer.", "hc_head_"]));
    return { ...headEntry(model, weights, streamCount(model)), form: "stream", steps, leave };
  },
});

export const qwen4Exp: Architecture = architecture(["qwen4_exp", "qwen4exp"], expertsWithGatedShared);
export const qwen4Moe: Architecture = architecture(["qwen4_moe", ""], expertsWithGatedShared);
export const qwen4: Architecture = architecture(["qwen4", ""], denseMlp);
