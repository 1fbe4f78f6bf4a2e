// What a model's files hold that its architecture never asked for. A file that is misread nearly always leaves some.
import type { Checkpoint } from "../formats/checkpoint.js";
import { quoted, quotedValue } from "../formats/refusals.js";
import { withoutExpertNumber } from "../formats/tensor-table.js";
import { isRecord } from "../platform/json.js";
import type { Builder } from "./builder.js";
import { isInertSetting, isInertTensor } from "./inert.js";
import type { Settings } from "./settings.js";

const MAX_NAMED = 4;
/** A tensor with one of these endings changes the numbers of the tensor that it is named after. */
const MODIFIER = /\.(bias|scale|pre_quant_scale|weight_\w+)$/;
const LAYER_NUMBER = /(?:^|\.)(?:layers|blk)\.(\d+)\./;
/** The weights of a file with such settings are stored in a rotated basis. */
const ROTATED_WEIGHTS = /hadamard|^quantization_config\.transform_config\./;

function listed(items: readonly string[]): string {
  const more = items.length - MAX_NAMED;
  return items.slice(0, MAX_NAMED).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** Layers that predict further tokens follow the model's own, and are known by the matrix that joins their inputs. */
const isPredictionInput = (name: string): boolean => name.includes(".eh_proj");

/** One name of each kind, since what one layer has the others usually have too. */
function unreadTensors({ tensors }: Checkpoint, { settings, layers }: Builder): string[] {
  const { tensors: read } = settings.asked;
  const kinds = new Map<string, string>();
  const laterLayers: string[] = [];
  for (const name of tensors.keys()) {
    if (read.has(withoutExpertNumber(name)) || isInertTensor(name)) continue;
    const kind = name.replace(/\d+/g, "");
    if (Number(LAYER_NUMBER.exec(name)?.[1]) >= layers) laterLayers.push(name);
    else if (!kinds.has(kind)) kinds.set(kind, name);
  }
  const predicts = settings.count(["num_nextn_predict_layers", "nextn_predict_layers"]) > 0;
  return [...kinds.values(), ...(predicts || laterLayers.some(isPredictionInput) ? [] : laterLayers.slice(0, 1))];
}

/** The settings that nothing read, by their dotted names. Reading an object counts for all that is in it. */
function* unreadSettings(values: object, settings: Settings, prefix = ""): Generator<[name: string, value: unknown]> {
  for (const [key, value] of Object.entries(values)) {
    const name = prefix + key;
    if (settings.asked.settings.has(name) || isInertSetting(name, value)) continue;
    if (isRecord(value)) yield* unreadSettings(value, settings, `${name}.`);
    else yield [name, value];
  }
}

/** Refuses a built model whose leftovers are sure to change its answers, and adds a notice of any others. */
export function reportLeftovers(checkpoint: Checkpoint, model: Builder): void {
  const { settings } = model;
  const tensors = unreadTensors(checkpoint, model);
  for (const name of tensors.filter((name: string): boolean => MODIFIER.test(name))) {
    const stem = withoutExpertNumber(name).replace(MODIFIER, "");
    if (!settings.asked.tensors.has(`${stem}.weight`) && !settings.asked.tensors.has(stem)) continue;
    settings.refuse(`its tensor ${quoted(name)} changes a weight in a way that is unsupported. Use another file`);
  }
  const unread = [...unreadSettings(checkpoint.config, settings)];
  const rotated = unread.find(([name]): boolean => ROTATED_WEIGHTS.test(name));
  if (rotated)
    settings.refuse(`its weights are rotated (${quoted(rotated[0])}), which is unsupported. Use another file`);

  if (tensors.length > 0) settings.warn(`it has tensors that tierwise does not use: ${listed(tensors.map(quoted))}`);
  if (unread.length === 0) return;
  const shown = unread.map(([name, value]): string => `${quoted(name)} = ${quotedValue(value)}`);
  settings.warn(`it has settings that tierwise does not understand: ${listed(shown)}`);
}
