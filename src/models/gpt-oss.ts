import type { Gate } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import { expertsOf, MixtureOfExperts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import { MXFP4_PAIRS } from "../quant/scaled.js";
import { storedColumns } from "../store/sources/stored-columns.js";
import type { Architecture, Builder } from "./builder.js";
import { attention, slides, slidingWindow } from "./parts/attention.js";
import { decoder } from "./parts/decoder.js";
import {
  DENSE_WIDTH,
  type ExpertSources,
  expertBank,
  expertCount,
  expertSources,
  router,
  USUAL_EXPERT_NAMES,
} from "./parts/feed-forward.js";
import type { Name } from "./settings.js";
import type { Weights } from "./weights.js";

const GATE_UP: Name = ["mlp.experts.gate_up_proj", "ffn_gate_up_exps"];
const GATE_UP_BIAS: Name = ["mlp.experts.gate_up_proj_bias", "ffn_gate_up_exps.bias"];
const DOWN: Name = ["mlp.experts.down_proj", "ffn_down_exps"];

/** Safetensors alternate the outputs of gate and up, and so do Ollama's first GGUFs. */
const isInterleaved = (layer: Weights): boolean => !layer.settings.isGguf || layer.has(GATE_UP_BIAS);

/** Experts are [out, in], except for plain numbers in safetensors, which are [in, out]. */
function interleavedExperts(layer: Weights, experts: number, width: number, hidden: number): ExpertSources {
  const { encoding } = layer.require(GATE_UP);
  const { isGguf } = layer.settings;
  if (!isGguf && (encoding !== layer.require(DOWN).encoding || (encoding.blockValues > 1 && encoding !== MXFP4_PAIRS)))
    layer.settings.refuse("its experts must be all MXFP4, or all plain floating-point numbers");
  if (isGguf || encoding === MXFP4_PAIRS) {
    const both = layer.source(GATE_UP, experts, 2 * width, hidden);
    const down = layer.source(DOWN, experts, hidden, width);
    return (e) => [...both.sliceRows(2 * e * width, 2 * width).deinterleave(), down.sliceRows(e * hidden, hidden)];
  }
  const both = layer.source(GATE_UP, experts, hidden, 2 * width);
  const down = layer.source(DOWN, experts, width, hidden);
  return (e) => {
    const own = both.sliceRows(e * hidden, hidden);
    return [storedColumns(own, 0, 2), storedColumns(own, 1, 2), storedColumns(down.sliceRows(e * width, width))];
  };
}

/** Of gate, up and down. They are small, so all stay in the trunk. */
function expertBiases(layer: Weights, experts: number, width: number, hidden: number): Tensor[] {
  const whole = (name: Name, cols: number): Tensor =>
    layer.trunk.addTensor(experts, cols, layer.values(name, experts, cols));
  const down = whole(["mlp.experts.down_proj_bias", "ffn_down_exps.bias"], hidden);
  if (!isInterleaved(layer))
    return [whole(["", "ffn_gate_exps.bias"], width), whole(["", "ffn_up_exps.bias"], width), down];
  const both = layer.values(GATE_UP_BIAS, experts, 2 * width);
  const half = (parity: number): Tensor =>
    layer.trunk.addTensor(experts, width, (): Float32Array => {
      const values = both();
      return values.subarray(0, experts * width).map((_: number, i: number): number => values[2 * i + parity]);
    });
  return [half(0), half(1), down];
}

/** Ollama's GGUFs may not state it. */
function expertWidth(layer: Weights): number {
  const { settings, records } = layer;
  if (!settings.isGguf || settings.has(DENSE_WIDTH)) return settings.size(DENSE_WIDTH);
  return settings.size(DENSE_WIDTH, records?.shapes[0].rows ?? layer.shapeOf(DOWN).at(-1));
}

function feedForward(model: Builder, layer: Weights): MixtureOfExperts {
  const { settings, hidden } = model;
  const width = expertWidth(layer);
  // The releases name "silu", and their code uses this in any case.
  settings.ignore("hidden_act");
  const activation: Gate = {
    kind: "clamped",
    limit: settings.positive(["swiglu_limit", ""], 7),
    sharpness: settings.positive(["swiglu_alpha", ""], 1.702),
  };
  const sources = (experts: number): ExpertSources =>
    isInterleaved(layer)
      ? interleavedExperts(layer, experts, width, hidden)
      : expertSources(layer, USUAL_EXPERT_NAMES, experts, width, hidden);
  const biases = model.sites.onHost(() => expertBiases(layer, expertCount(model), width, hidden));
  return new MixtureOfExperts(
    router(model, layer, { name: "mlp.router", renormalize: true }),
    expertsOf(expertBank(model, layer, width, hidden, sources, { biases }), activation),
  );
}

const build = (model: Builder): Network =>
  decoder(model, {
    mixer: attention(model, {
      sinks: "sinks",
      window: (index) => (slides(model, index, index % 2 === 0) ? slidingWindow(model) : undefined),
      // The releases set `truncate: false`, which older GGUFs have no key for.
      rope: { roundsRamp: !model.settings.isGguf },
    }),
    feedForward: (layer) => feedForward(model, layer),
  });

export const gptOss: Architecture = { name: ["gpt_oss", "gpt-oss"], build };
