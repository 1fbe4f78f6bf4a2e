import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import type { Network } from "../pass/network.js";
import type { TrunkForm } from "../quant/encoders.js";
import type { Placement } from "../store/sites.js";
import { type Architecture, Builder } from "./builder.js";
import { deepseekV3, glm4MoeLite, kimiK2, kimiK25 } from "./deepseek-v3.js";
import { deepseekV4 } from "./deepseek-v4.js";
import { deepseekV32 } from "./deepseek-v32.js";
import { flint } from "./flint.js";
import { gemma4, gemma4Unified } from "./gemma4.js";
import { glmMoeDsa } from "./glm-moe-dsa.js";
import { glm4Moe } from "./glm4-moe.js";
import { glm5Next } from "./glm5-next.js";
import { gptOss } from "./gpt-oss.js";
import { graniteMoe } from "./granitemoe.js";
import { kimiK3, kimiLinear } from "./kimi-linear.js";
import { reportLeftovers } from "./leftovers.js";
import { idefics3, llama, mixtral } from "./llama.js";
import { minimaxM2 } from "./minimax-m2.js";
import { olmoe } from "./olmoe.js";
import { qwen2 } from "./qwen2.js";
import { qwen3, qwen3Moe } from "./qwen3.js";
import { qwen4, qwen4Exp, qwen4Moe } from "./qwen4-exp.js";
import { qwen3Next, qwen35, qwen35Moe } from "./qwen35.js";

const ARCHITECTURES: readonly Architecture[] = [
  qwen4Moe,
  qwen4,
  qwen4Exp,
  qwen35Moe,
  qwen35,
  qwen3Next,
  qwen3Moe,
  qwen3,
  qwen2,
  kimiLinear,
  kimiK3,
  kimiK25,
  kimiK2,
  deepseekV4,
  deepseekV32,
  deepseekV3,
  glm5Next,
  glmMoeDsa,
  glm4MoeLite,
  glm4Moe,
  minimaxM2,
  flint,
  gemma4,
  gemma4Unified,
  gptOss,
  llama,
  idefics3,
  mixtral,
  graniteMoe,
  olmoe,
];

/** A model whose layers are built and whose weights are listed, but not read. */
export interface BuiltModel {
  readonly architecture: string;
  readonly network: Network;
  readonly parts: Builder;
  readonly tensorCount: number;
  /** Doubts about its files, for the user. */
  readonly notices: readonly string[];
}

/** Refuses an unsupported architecture. It needs the settings alone. */
export function architectureOf(checkpoint: Checkpoint): Architecture {
  const nameIn = ({ name }: Architecture): string => name[checkpoint.format === "gguf" ? 1 : 0];
  // A text model that was saved without its vision part has `_text` after its type.
  const wanted = checkpoint.architecture.replace(/_text$/, "");
  const architecture = ARCHITECTURES.find((candidate: Architecture): boolean => nameIn(candidate) === wanted);
  if (!architecture) {
    const supported = ARCHITECTURES.map(nameIn).filter(Boolean).join(", ");
    throw new TierwiseError(
      `${checkpoint.name} has the architecture ${JSON.stringify(checkpoint.architecture)}, which is unsupported. Supported: ${supported}.`,
    );
  }
  return architecture;
}

export function buildModel(checkpoint: Checkpoint, trunkForm?: TrunkForm, placement?: Placement): BuiltModel {
  const architecture = architectureOf(checkpoint);
  if (checkpoint.tensors.size === 0)
    throw new TierwiseError(
      `${checkpoint.name} holds no tensors, so it cannot be run. Use a file with the model's weights.`,
    );
  const parts = new Builder(checkpoint, trunkForm, placement);
  const network = architecture.build(parts);
  reportLeftovers(checkpoint, parts);
  return {
    architecture: architecture.name[0],
    network,
    parts,
    tensorCount: checkpoint.tensors.size,
    notices: [...parts.settings.notices],
  };
}
