import type { Routing } from "../../backends/expert-operands.js";
import type { Layer } from "../../layers/layer.js";
import type { Router } from "../../layers/mixture-of-experts.js";
import { type Experts, MixtureOfExperts } from "../../layers/mixture-of-experts.js";
import type { Builder } from "../builder.js";
import type { Name } from "../settings.js";
import type { Weights } from "../weights.js";
import { denseMlp, EXPERT_WIDTH, expertCount, expertsPerToken, routedExperts, sharedExpert } from "./feed-forward.js";

/** By GGUF's number for each, from 1. */
const SCORINGS = ["softmax", "sigmoid"] as const;

function scoring({ settings }: Builder, biased: boolean): (typeof SCORINGS)[number] {
  const usual = biased ? "sigmoid" : "softmax";
  const code = settings.count(["", "expert_gating_func"]);
  if (code > SCORINGS.length) settings.refuse(`its expert_gating_func is ${code}, and only 1 and 2 are supported`);
  const name = settings.either(["scoring_func", "moe_router_activation_func"], "");
  return settings.choice(name, SCORINGS, code > 0 ? SCORINGS[code - 1] : usual);
}

function expertGroups(model: Builder): Routing["groups"] {
  const { settings } = model;
  const count = settings.count(settings.either(["n_group", "num_expert_group"], "expert_group_count"));
  const method = settings.choice(["topk_method", ""], ["noaux_tc", "group_limited_greedy", "greedy"], "noaux_tc");
  const keptName: Name = ["topk_group", "expert_group_used_count"];
  settings.ignore(...keptName);
  if (count <= 1 || method === "greedy") return undefined;
  const kept = settings.size(keptName);
  const [experts, perToken] = [expertCount(model), expertsPerToken(model)];
  if (experts % count !== 0 || kept > count || perToken > (kept * experts) / count) {
    settings.refuse(`it cannot choose ${perToken} of ${experts} experts from ${kept} of ${count} equal groups`);
  }
  return { count, kept };
}

export interface BalancedExpertsOptions {
  /** Begins the layer's names in safetensors. */
  readonly prefix?: string;
  /** Whether the chosen experts' weights sum to 1, where the settings do not say. */
  readonly renormalize?: boolean;
  /** In place of the usual routed experts. */
  readonly experts?: (width: number) => Experts;
}

/**
 * Experts whose router is balanced by a bias or by groups, beside shared ones that have no gate. The first few layers
 * of such models are dense, which shows in their having no router.
 */
export function balancedExperts(model: Builder, layer: Weights, options: BalancedExpertsOptions = {}): Layer {
  const { settings } = model;
  const { prefix = "mlp.", renormalize = true } = options;
  const scorer: Name = [`${prefix}gate`, "ffn_gate_inp"];
  if (!layer.has(scorer)) return denseMlp(model, layer);

  const bias: Name = [`${prefix}gate.e_score_correction_bias`, "exp_probs_b.bias"];
  const router: Router = {
    scorer: layer.scorer(scorer, expertCount(model), model.hidden),
    scoring: scoring(model, layer.has(bias)),
    bias: layer.has(bias) ? layer.vector(bias, expertCount(model)) : undefined,
    groups: expertGroups(model),
    renormalize: settings.flag(
      settings.either(["norm_topk_prob", "moe_renormalize"], "expert_weights_norm"),
      renormalize,
    ),
    scale: settings.positive(["routed_scaling_factor", "expert_weights_scale"], 1),
  };
  const width = settings.size(EXPERT_WIDTH);
  const shared = settings.count(settings.either(["n_shared_experts", "num_shared_experts"], "expert_shared_count"));
  return new MixtureOfExperts(
    router,
    options.experts?.(width) ?? routedExperts(model, layer, width),
    shared > 0 ? sharedExpert(model, layer, `${prefix}shared_experts.`, shared * width) : undefined,
  );
}
