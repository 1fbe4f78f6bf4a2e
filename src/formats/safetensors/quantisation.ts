// What `config.json` says of how the weights are quantised. The tensors' own types and shapes say the rest.
import { TierwiseError } from "../../errors.js";
import { isRecord } from "../../platform/json.js";
import { quoted } from "../refusals.js";

type Settings = Record<string, unknown>;

export interface Quantisation {
  /** The rows and columns that share an FP8 scale, where that is stated. */
  readonly block: readonly unknown[];
  /** The columns that share a scale of integers, likewise. */
  readonly group: unknown;
  /** Whether the settings say that any zero points are zero. */
  readonly isSymmetric: boolean;
}

const METHODS = [
  ...["fp8", "mxfp8", "mxfp4", "modelopt", "modelopt_mixed"],
  // The formats of compressed-tensors.
  ...["float-quantized", "pack-quantized", "mxfp4-pack-quantized", "nvfp4-pack-quantized", "mixed-precision"],
];

/** How compressed-tensors treats the weights of each group of layers. */
const schemesOf = ({ config_groups: groups }: Settings): Settings[] =>
  Object.values(isRecord(groups) ? groups : {}).flatMap((group: unknown): Settings[] =>
    isRecord(group) && isRecord(group.weights) ? [group.weights] : [],
  );

function methodOf(config: Settings, settings: Settings): string | undefined {
  if (isRecord(config.quantization) && "group_size" in config.quantization) return "MLX";
  for (const { type = "int", num_bits: bits = 4, symmetric = true } of schemesOf(settings)) {
    if (!symmetric) return "zero points";
    if (type === "int" && bits !== 4) return `int${bits}`;
  }
  if (settings.quant_method === "compressed-tensors" && typeof settings.format === "string") return settings.format;
  if (typeof settings.quant_method === "string") return settings.quant_method;
  return settings.load_in_4bit || settings.load_in_8bit ? "bitsandbytes" : undefined;
}

/** Refuses a method that is unsupported. */
export function readQuantisation(folder: string, config: Settings): Quantisation {
  const settings = isRecord(config.quantization_config) ? config.quantization_config : {};
  const method = methodOf(config, settings);
  if (method !== undefined && !METHODS.includes(method)) {
    throw new TierwiseError(
      `${folder} is quantised with ${quoted(method)}, which is unsupported. Use the original release, or a GGUF.`,
    );
  }
  const schemes = schemesOf(settings);
  const blocks = [settings.weight_block_size, ...schemes.map(({ block_structure }: Settings) => block_structure)];
  return {
    block: blocks.find(Array.isArray) ?? [],
    group: schemes.find(({ type }) => type !== "float")?.group_size,
    isSymmetric: schemes.length > 0,
  };
}
