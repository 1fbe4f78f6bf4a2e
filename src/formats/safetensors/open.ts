import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { SAFETENSORS_INDEX, safetensorsNames, staysInFolder } from "../../platform/file-names.js";
import { readJson } from "../../platform/files.js";
import { isRecord } from "../../platform/json.js";
import type { Checkpoint, OpenOptions, TensorLocation } from "../checkpoint.js";
import { fingerprintOf } from "../fingerprint.js";
import { damaged, missingPart, quoted } from "../refusals.js";
import { addTensors } from "../tensor-table.js";
import { readSafetensorsFile } from "./file.js";
import { joinScales } from "./scales.js";

const QUANTISATION_METHODS = ["fp8", "mxfp4", "mxfp4-pack-quantized", "float-quantized"];

function quantisationMethod(config: Record<string, unknown>): string | undefined {
  const settings = config.quantization_config;
  if (isRecord(config.quantization) && "group_size" in config.quantization) return "MLX";
  if (!isRecord(settings)) return undefined;
  if (settings.quant_method === "compressed-tensors" && typeof settings.format === "string") return settings.format;
  if (typeof settings.quant_method === "string") return settings.quant_method;
  return settings.load_in_4bit || settings.load_in_8bit ? "bitsandbytes" : undefined;
}

function readConfig(folder: string): { architecture: string; config: Record<string, unknown> } {
  const path = join(folder, "config.json");
  if (!existsSync(path)) {
    throw new TierwiseError(`${folder} has no config.json. Download it from where the weights came from.`);
  }
  const outer = readJson(path);
  const config = isRecord(outer.text_config) ? { ...outer, ...outer.text_config } : outer;
  const architecture = outer.model_type ?? config.model_type;
  if (typeof architecture !== "string") throw damaged(path, "it has no model_type");
  const method = quantisationMethod(config);
  if (method !== undefined && !QUANTISATION_METHODS.includes(method)) {
    throw new TierwiseError(
      `${folder} is quantised with ${quoted(method)}, which is unsupported. Use the original release, or a GGUF.`,
    );
  }
  return { architecture, config };
}

function readShards(folder: string, names: Iterable<string>, options: OpenOptions): Map<string, TensorLocation> {
  const tensors = new Map<string, TensorLocation>();
  for (const name of names) {
    const path = join(folder, name);
    if (!existsSync(path)) throw missingPart(path);
    addTensors(tensors, readSafetensorsFile(path, options.headersOnly?.(path)));
  }
  return tensors;
}

function readIndexedShards(folder: string, options: OpenOptions): Map<string, TensorLocation> {
  const path = join(folder, SAFETENSORS_INDEX);
  const shardOf = readJson(path).weight_map;
  if (!isRecord(shardOf)) throw damaged(path, "it has no weight_map");
  const shards = new Set<string>();
  for (const shard of new Set(Object.values(shardOf))) {
    if (typeof shard !== "string") throw damaged(path, "its weight_map holds something other than file names");
    if (!staysInFolder(shard)) throw damaged(path, `${quoted(shard)} is not a file inside the model's folder`);
    shards.add(shard);
  }
  const tensors = readShards(folder, shards, options);
  const absent = Object.keys(shardOf).find((name: string): boolean => !tensors.has(name));
  if (absent !== undefined) {
    throw damaged(join(folder, String(shardOf[absent])), `it lacks tensor ${quoted(absent)}, which the index lists`);
  }
  return tensors;
}

export function companionIn(folder: string): Checkpoint["companion"] {
  return (name: string): string | undefined => {
    const path = join(folder, name);
    return existsSync(path) ? path : undefined;
  };
}

/** Opens the model in `folder`, whose entries are `names`. */
export function openSafetensors(folder: string, names: readonly string[], options: OpenOptions = {}): Checkpoint {
  const { architecture, config } = readConfig(folder);
  const tensors = names.includes(SAFETENSORS_INDEX)
    ? readIndexedShards(folder, options)
    : readShards(folder, safetensorsNames(names), options);
  const fingerprint = options.headersOnly ? "" : fingerprintOf(config, tensors);
  joinScales(tensors, config.quantization_config);
  return {
    format: "safetensors",
    path: folder,
    name: basename(folder),
    architecture,
    config,
    tensors,
    fingerprint,
    listLength: (): number => 0,
    readList: (): undefined => undefined,
    companion: companionIn(folder),
  };
}
