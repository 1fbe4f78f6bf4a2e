import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { SAFETENSORS_INDEX, safetensorsNames } from "../../platform/file-names.js";
import { readJson } from "../../platform/files.js";
import { isRecord } from "../../platform/json.js";
import type { Checkpoint, OpenOptions } from "../checkpoint.js";
import { fingerprintOf } from "../fingerprint.js";
import { damaged, missingPart, quoted } from "../refusals.js";
import { addTensors } from "../tensor-table.js";
import { readSafetensorsFile } from "./file.js";
import { readQuantisation } from "./quantisation.js";
import { joinScales } from "./scales.js";
import { indexEntries } from "./shard-index.js";
import { CompactTensors } from "./table.js";

function readConfig(folder: string): { architecture: string; config: Record<string, unknown> } {
  const path = join(folder, "config.json");
  if (!existsSync(path)) {
    throw new TierwiseError(`${folder} has no config.json. Download it from where the weights came from.`);
  }
  const outer = readJson(path);
  const config = isRecord(outer.text_config) ? { ...outer, ...outer.text_config } : outer;
  const architecture = outer.model_type ?? config.model_type;
  if (typeof architecture !== "string") throw damaged(path, "it has no model_type");
  return { architecture, config };
}

function readShards(folder: string, names: readonly string[], options: OpenOptions): CompactTensors {
  const tensors = new CompactTensors();
  const opened = new Set<string>();
  const open = (name: string): void => {
    if (opened.has(name)) return;
    opened.add(name);
    const path = join(folder, name);
    if (!existsSync(path)) throw missingPart(path);
    addTensors(tensors, readSafetensorsFile(path, options.headersOnly?.(path)));
  };
  if (!names.includes(SAFETENSORS_INDEX)) {
    for (const name of safetensorsNames(names)) open(name);
    return tensors;
  }
  // A tensor that is not in the shard that the index names may still be in a later one.
  const elsewhere: [string, string][] = [];
  for (const [name, shard] of indexEntries(join(folder, SAFETENSORS_INDEX))) {
    open(shard);
    if (!tensors.has(name)) elsewhere.push([name, shard]);
  }
  const absent = elsewhere.find(([name]): boolean => !tensors.has(name));
  if (absent) throw damaged(join(folder, absent[1]), `it lacks tensor ${quoted(absent[0])}, which the index lists`);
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
  const quantisation = readQuantisation(folder, config);
  const tensors = readShards(folder, names, options);
  const fingerprint = options.headersOnly ? "" : fingerprintOf(config, tensors.inNameOrder());
  joinScales(tensors, quantisation, !options.headersOnly);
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
