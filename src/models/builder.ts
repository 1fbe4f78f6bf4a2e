import { MAX_EXPERTS } from "../backends/expert-operands.js";
import type { Gate } from "../backends/operands.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import type { Layer, Step } from "../layers/layer.js";
import { Norm } from "../layers/norm.js";
import type { Network, PlacedStep } from "../pass/network.js";
import { Placed } from "../pass/placed-pass.js";
import type { PredictionHeadParts } from "../pass/prediction-head.js";
import { StateLayout } from "../pass/state.js";
import { MODULES_FILE } from "../platform/file-names.js";
import type { ComponentName } from "../policy/placement/layout.js";
import type { TrunkForm } from "../quant/encoders.js";
import { roomToRead } from "../store/disk.js";
import type { ExpertBank } from "../store/experts/bank.js";
import { type Placement, type Site, Sites } from "../store/sites.js";
import type { MatrixSource } from "../store/sources/source.js";
import { Trunk } from "../store/trunk.js";
import { type Name, Settings } from "./settings.js";
import { Weights } from "./weights.js";

export interface Architecture {
  /** `model_type` in `config.json`, and `general.architecture` in a GGUF. */
  readonly name: Name;
  build(model: Builder): Network;
  /** Gets a builder of its own, and only if the files have a prediction head. */
  buildHead?(model: Builder): PredictionHeadParts;
}

export type BankExtras = Pick<ExpertBank, "envelope" | "codebooks" | "biases">;

/** Where safetensors keep the text model. Releases with a vision part nest it, in one way or the other. */
const BODY_PREFIXES = ["model.", "model.language_model.", "language_model.model.", "model.text_model.", ""];
/** DeepSeek's own checkpoints have the second. */
const EMBEDDINGS: readonly Name[] = [
  ["embed_tokens", "token_embd"],
  ["embed", "token_embd"],
];
const MAX_LAYERS = 1024;

/** Slots are sized for a layer's first expert, so the others' scales may not take more room than its own. */
const isStoredAlike = (source: MatrixSource, first: MatrixSource): boolean =>
  source.encoding === first.encoding && roomToRead(source.extents) <= roomToRead(first.extents);

/** A model under construction: its files, the sizes that every architecture has, and what its layers have asked for. */
export class Builder {
  readonly settings: Settings;
  readonly trunk: Trunk;
  readonly sites: Sites;
  readonly state: StateLayout;
  readonly banks: ExpertBank[] = [];
  /** The text model's tensors, and those beside it, such as the head. */
  readonly body: Weights;
  readonly outer: Weights;
  readonly embeddings: Name;
  readonly hidden: number;
  readonly layers: number;
  readonly vocabulary: number;
  readonly epsilon: number;
  maxContext: number;
  expertsPerToken = 0;
  /** Added to each norm's weights, for releases that store their distance from 1. */
  normOffset = 0;
  /** Of every feed-forward network, where `hidden_act` does not give it. */
  activation?: Gate;
  private layerInHand = 0;

  constructor(
    private readonly checkpoint: Checkpoint,
    trunkForm?: TrunkForm,
    placement?: Placement,
  ) {
    this.sites = new Sites(placement);
    this.state = new StateLayout(this.sites);
    this.trunk = new Trunk(this.sites, trunkForm);
    const settings = new Settings(checkpoint);
    const root = new Weights(checkpoint, settings, this.trunk);
    const prefix =
      BODY_PREFIXES.find((text: string): boolean => EMBEDDINGS.some((name) => root.within([text, ""]).has(name))) ??
      BODY_PREFIXES[0];
    this.settings = settings;
    this.body = root.within([prefix, ""]);
    this.outer = root.within([prefix.startsWith("language_model.") ? "language_model." : "", ""]);
    this.hidden = settings.size(["hidden_size", "embedding_length"]);
    // A GGUF counts the layers that predict further tokens, which are built apart.
    this.layers = settings.size(["num_hidden_layers", "block_count"]) - settings.count(["", "nextn_predict_layers"]);
    if (this.layers < 1 || this.layers > MAX_LAYERS)
      settings.refuse(`it has ${this.layers} layers, and 1 to ${MAX_LAYERS} are supported`);
    this.embeddings = EMBEDDINGS.find((name: Name): boolean => this.body.has(name)) ?? EMBEDDINGS[0];
    this.vocabulary = this.body.shapeOf(this.embeddings)[0];
    this.epsilon = settings.positive(["rms_norm_eps", "attention.layer_norm_rms_epsilon"], 1e-6);
    this.maxContext = settings.size(
      ["max_position_embeddings", "context_length"],
      settings.size(["model_max_length", ""], 4096),
    );
  }

  /** Releases for embeddings may come without an output matrix. */
  needsOutputMatrix(isPresent: boolean): boolean {
    return !this.checkpoint.embedsOnly && (isPresent || !this.checkpoint.companion(MODULES_FILE));
  }

  layer(index: number): Weights {
    return this.body.within([`layers.${index}.`, `blk.${index}.`], this.checkpoint.expertRecords?.get(index));
  }

  /** The first layer that has this tensor. */
  findLayer(name: Name): Weights | undefined {
    const layers = Array.from({ length: this.layers }, (_: unknown, index: number): Weights => this.layer(index));
    return layers.find((layer: Weights): boolean => layer.has(name));
  }

  eachLayer<T>(make: (weights: Weights, index: number) => T[]): T[] {
    return Array.from({ length: this.layers }, (_: unknown, index: number): T[] =>
      this.inLayer(index, (): T[] => make(this.layer(index), index)),
    ).flat();
  }

  /** The sites and the bank that `make` adds belong to this layer. */
  inLayer<T>(index: number, make: () => T): T {
    this.layerInHand = index;
    return make();
  }

  /** A step that lets a token see earlier ones: attention, which has a KV cache, or a recurrence. */
  mixer(make: () => Step): PlacedStep {
    const before = this.state.caches.length;
    return this.step(make, (site: Site) =>
      site.sharesCache || this.state.caches.length > before ? "attnproj" : "dnproj",
    );
  }

  feedForward(make: () => Step): PlacedStep {
    const before = this.banks.length;
    return this.step(make, () => (this.banks.length > before ? "router" : "mlp"));
  }

  /** Whatever `make` asks for is placed together. Its name is asked for afterwards. */
  step(make: () => Step, name: (site: Site) => ComponentName): PlacedStep {
    return this.sites.add("mlp", this.layerInHand, (site: Site): PlacedStep => {
      const step = make();
      site.name = name(site);
      return { site, step };
    });
  }

  /** A part of a step that can be placed apart from it. */
  placed(name: ComponentName, make: () => Layer): Layer {
    return this.sites.add(name, this.layerInHand, (site: Site): Layer => new Placed(site, make()));
  }

  norm(weights: Weights, name: Name, size: number = this.hidden, gain = 1, width: number = size): Norm {
    const { normOffset } = this;
    const weight = weights.vector(name, size, (values) =>
      values.map((value: number): number => (value + normOffset) * gain),
    );
    return new Norm(weight, this.epsilon, width);
  }

  /** A norm without weights. */
  plainNorm(size: number): Norm {
    return new Norm(this.body.constant(new Float32Array(size).fill(1)), this.epsilon);
  }

  addBank(
    experts: number,
    perToken: number,
    sources: (expert: number) => MatrixSource[],
    extras: BankExtras = {},
  ): ExpertBank {
    const { settings } = this;
    if (perToken > experts) settings.refuse(`it routes each token to ${perToken} of only ${experts} experts`);
    if (experts > MAX_EXPERTS)
      settings.refuse(`it has ${experts} experts a layer, and up to ${MAX_EXPERTS} are supported`);
    const [index, layer, last] = [this.banks.length, this.layerInHand, this.banks.at(-1)];
    const firstId = last ? last.firstId + last.experts : 0;
    const bank = { index, layer, firstId, experts, perToken, shapes: sources(0), sources, ...extras };
    // Every expert is checked now, and not when a token first asks for it. Records all have one format.
    for (let expert = 1; expert < experts && !bank.envelope; expert++) {
      if (sources(expert).every((source, i): boolean => isStoredAlike(source, bank.shapes[i]))) continue;
      settings.refuse(`expert ${expert} is encoded unlike the others of its layer, which is unsupported`);
    }
    this.expertsPerToken = perToken;
    this.banks.push(bank);
    return bank;
  }
}
