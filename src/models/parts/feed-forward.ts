import { type Codebooks, codebooksShape, layOutCodebooks } from "../../backends/codebooks.js";
import type { Gate } from "../../backends/operands.js";
import type { ExpertRecords } from "../../formats/expert-records.js";
import type { Layer } from "../../layers/layer.js";
import type { Linear } from "../../layers/linear.js";
import type { Experts, Router } from "../../layers/mixture-of-experts.js";
import { expertsOf, MixtureOfExperts } from "../../layers/mixture-of-experts.js";
import { Mlp } from "../../layers/mlp.js";
import { isVq, type VqShape } from "../../quant/vq.js";
import type { Envelope, ExpertBank } from "../../store/experts/bank.js";
import { recordEnvelope, recordSources } from "../../store/sources/record-source.js";
import type { MatrixSource } from "../../store/sources/source.js";
import type { BankExtras, Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";

export const DENSE_WIDTH: Name = ["intermediate_size", "feed_forward_length"];
export const EXPERT_WIDTH: Name = ["moe_intermediate_size", "expert_feed_forward_length"];
export const SHARED_WIDTH: Name = ["shared_expert_intermediate_size", "expert_shared_feed_forward_length"];

function activation({ settings, activation: given }: Builder): Gate {
  if (given) return given;
  const gateBound: Name = ["activation_situ_beta", "activation.situ_beta"];
  const usual = settings.isGguf && settings.has(gateBound) ? "situ" : "silu";
  if (settings.choice(["hidden_act", ""], ["silu", "swish", "situ"], usual) !== "situ") return "silu";
  return {
    kind: "situ",
    gateBound: settings.positive(gateBound),
    valueBound: settings.positive(["activation_situ_linear_beta", "activation.situ_linear_beta"]),
  };
}

/** SwiGLU with the limit that the settings give. A GGUF lists it for each layer, for routed experts and for the rest. */
export function limitedSwiglu({ settings, layers }: Builder): Gate {
  settings.choice(["hidden_act", ""], ["silu", "swish"], "silu");
  const listed = ["swiglu_clamp_exp", "swiglu_clamp_shexp"].flatMap((key: string) =>
    [settings.value(["", key]) ?? []].flat().slice(0, layers),
  );
  const [limit = 0, ...others] = new Set(settings.isGguf ? listed : [settings.number(["swiglu_limit", ""], 10)]);
  if (others.length > 0 || typeof limit !== "number" || !(limit >= 0))
    settings.refuse(
      `its setting ${settings.pick(["swiglu_limit", "swiglu_clamp_exp"])} must give one limit for all layers`,
    );
  return Math.fround(Number(limit)) > 0 ? { kind: "limited", limit: Number(limit) } : "silu";
}

export function gatedMlp(
  model: Builder,
  width: number,
  linear: (part: string, rows: number, cols: number) => Linear,
  outputGate?: Linear,
): Mlp {
  const { hidden } = model;
  return new Mlp({
    gate: linear("gate", width, hidden),
    up: linear("up", width, hidden),
    down: linear("down", hidden, width),
    activation: activation(model),
    outputGate,
  });
}

export const denseMlp = (model: Builder, layer: Weights, width: number = model.settings.size(DENSE_WIDTH)): Mlp =>
  gatedMlp(model, width, (part, rows, cols) => layer.linear([`mlp.${part}_proj`, `ffn_${part}`], rows, cols));

/** `prefix` begins its tensors' names in safetensors. */
export const sharedExpert = (model: Builder, layer: Weights, prefix: string, width: number, outputGate?: Name): Layer =>
  model.placed("shexp", () =>
    gatedMlp(
      model,
      width,
      (part, rows, cols) => layer.linear([`${prefix}${part}_proj`, `ffn_${part}_shexp`], rows, cols),
      outputGate && layer.linear(outputGate, 1, model.hidden),
    ),
  );

export const expertCount = ({ settings }: Builder): number =>
  settings.size(settings.either(["num_experts", "num_local_experts", "n_routed_experts"], "expert_count"));

export const expertsPerToken = ({ settings }: Builder): number =>
  settings.size(
    settings.either(["num_experts_per_tok", "num_experts_per_token", "top_k_experts"], "expert_used_count"),
  );

export interface RouterOptions {
  /** In safetensors. */
  readonly name?: string;
  readonly renormalize: boolean;
}

export const hasRouter = (layer: Weights): boolean => layer.has(["mlp.gate", "ffn_gate_inp"]);

export function router(model: Builder, layer: Weights, { name = "mlp.gate", renormalize }: RouterOptions): Router {
  const scorer = layer.scorer([name, "ffn_gate_inp"], expertCount(model), model.hidden);
  return { scorer, renormalize };
}

/** The safetensors names of a layer's experts, in each of the forms that releases use. */
export interface ExpertNames {
  /** Followed by `N.` and a matrix's name, where each expert has tensors of its own. */
  readonly prefix: string;
  readonly matrices: readonly [gate: string, up: string, down: string];
  /** Stacks of all experts. The first has each expert's gate rows and then its up rows. */
  readonly stacks: readonly [gateUp: string, down: string];
}

export const USUAL_EXPERT_NAMES: ExpertNames = {
  prefix: "mlp.experts.",
  matrices: ["gate_proj", "up_proj", "down_proj"],
  stacks: ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"],
};

/** Mixtral's names, which other releases took over. */
export const NUMBERED_EXPERT_NAMES: ExpertNames = {
  prefix: "block_sparse_moe.experts.",
  matrices: ["w1", "w3", "w2"],
  stacks: ["block_sparse_moe.experts.gate_up_proj", "block_sparse_moe.experts.down_proj"],
};

/** An expert's gate, up and down matrices. */
export type ExpertSources = (expert: number) => MatrixSource[];

export function expertSources(
  layer: Weights,
  names: ExpertNames,
  experts: number,
  width: number,
  hidden: number,
): ExpertSources {
  const fused: Name = [names.stacks[0], "ffn_gate_up_exps"];
  const own = (expert: number, part: number): Name => [
    `${names.prefix}${expert}.${names.matrices[part]}`,
    `ffn_${["gate", "up", "down"][part]}.${expert}`,
  ];
  // MLX stacks each of the three matrices by itself, as a GGUF does.
  const stack = (part: string): Name => [
    names.prefix.replace(/experts\.$/, `switch_mlp.${part}_proj`),
    `ffn_${part}_exps`,
  ];
  // GGUFs from before April 2024 also have tensors for each expert.
  if (layer.settings.isGguf ? layer.has(own(0, 0)) : !layer.has(fused) && !layer.has(stack("down"))) {
    return (e) => [
      layer.source(own(e, 0), width, hidden),
      layer.source(own(e, 1), width, hidden),
      layer.source(own(e, 2), hidden, width),
    ];
  }
  if (layer.has(fused)) {
    const down = layer.source([names.stacks[1], "ffn_down_exps"], experts, hidden, width);
    const both = layer.source(fused, experts, 2 * width, hidden);
    return (e) => [
      both.sliceRows(2 * e * width, width),
      both.sliceRows((2 * e + 1) * width, width),
      down.sliceRows(e * hidden, hidden),
    ];
  }
  const [gate, up] = ["gate", "up"].map((part: string) => layer.source(stack(part), experts, width, hidden));
  const down = layer.source(stack("down"), experts, hidden, width);
  return (e) => [gate.sliceRows(e * width, width), up.sliceRows(e * width, width), down.sliceRows(e * hidden, hidden)];
}

function recordBank(
  model: Builder,
  records: ExpertRecords,
  width: number,
  hidden: number,
  extras: BankExtras,
): ExpertBank {
  const experts = expertCount(model);
  const stored = `${records.experts} experts of ${records.shapes.map(({ rows, cols }) => `${rows} x ${cols}`).join(", ")}`;
  const wanted = `${experts} experts of ${width} x ${hidden}, ${width} x ${hidden}, ${hidden} x ${width}`;
  if (stored !== wanted)
    model.settings.refuse(`its layer ${records.layer} has ${stored}, but its settings make that ${wanted}`);
  const codebooksOf = ({ encoding }: VqShape): Codebooks => ({
    codec: encoding.codec,
    entries: model.trunk.addTensor(...codebooksShape(encoding.codec), (): Int32Array => layOutCodebooks(encoding)),
  });
  return model.addBank(experts, expertsPerToken(model), (e: number): MatrixSource[] => recordSources(records, e), {
    ...extras,
    envelope: (e: number): Envelope => recordEnvelope(records, e),
    codebooks: records.shapes.every(isVq)
      ? model.sites.onHost(() => records.shapes.filter(isVq).map(codebooksOf))
      : undefined,
  });
}

/** A layer's experts, from its records if it has them, and otherwise from the tensors that `find` gives. */
export function expertBank(
  model: Builder,
  layer: Weights,
  width: number,
  hidden: number,
  find: (experts: number) => ExpertSources,
  extras: BankExtras = {},
): ExpertBank {
  if (layer.records) return recordBank(model, layer.records, width, hidden, extras);
  const experts = expertCount(model);
  return model.addBank(experts, expertsPerToken(model), find(experts), extras);
}

export function routedExperts(
  model: Builder,
  layer: Weights,
  width: number,
  names: ExpertNames = USUAL_EXPERT_NAMES,
  hidden: number = model.hidden,
): Experts {
  const bank = expertBank(model, layer, width, hidden, (experts) =>
    expertSources(layer, names, experts, width, hidden),
  );
  return expertsOf(bank, activation(model));
}

/** Softmax-routed experts beside a shared one whose weight is a sigmoid of the input. */
export function expertsWithGatedShared(model: Builder, layer: Weights): MixtureOfExperts {
  const { settings } = model;
  const sharedGate: Name = ["mlp.shared_expert_gate", "ffn_gate_inp_shexp"];
  return new MixtureOfExperts(
    router(model, layer, { renormalize: settings.flag(["norm_topk_prob", "expert_weights_norm"], true) }),
    routedExperts(model, layer, settings.size(EXPERT_WIDTH)),
    sharedExpert(model, layer, "mlp.shared_expert.", settings.size(SHARED_WIDTH), sharedGate),
  );
}
