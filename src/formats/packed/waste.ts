// The .waste container, version 0. The format is WARP's (sqliteai/warp); docs/internals/file-formats.md has it.
import { basename, join } from "node:path";
import { isRecord } from "../../platform/json.js";
import type { Encoding } from "../../quant/encoding.js";
import { F32, U8 } from "../../quant/plain.js";
import { codeBytes, Q3G, Q4G, Q8G, scaleRowBytes } from "../../quant/scaled.js";
import type { Checkpoint, TensorLocation } from "../checkpoint.js";
import type { ExpertRecords } from "../expert-records.js";
import { fingerprintOf } from "../fingerprint.js";
import { damaged, quoted, unsupportedType } from "../refusals.js";
import { companionIn } from "../safetensors/open.js";
import { addTensors, byName, checkPlacement, tensorBytes } from "../tensor-table.js";
import { readExpertBanks, sizeOfPart } from "./waste-experts.js";
import { readManifest, type TrunkEntry } from "./waste-manifest.js";

export const WASTE_MANIFEST = "manifest.json";
export const WASTE_TRUNK = "trunk.bin";

const TRUNK_ENCODINGS = new Map<number, Encoding>([
  [0, F32],
  [2, Q8G],
  [3, Q4G],
  [7, Q3G],
]);

function locate(path: string, file: string, entry: TrunkEntry): TensorLocation {
  const { name, fmt, off: offset, shape, group = 0, scale_off } = entry;
  const encoding = TRUNK_ENCODINGS.get(fmt);
  if (!encoding) throw unsupportedType(path, name, String(fmt));
  const tensor = { name, file, offset, encoding, shape, bytes: tensorBytes(path, name, F32, shape) };
  if (!encoding.scaleBytes) return tensor;
  if (group === 0 || scale_off === undefined) throw damaged(path, `tensor ${quoted(name)} has no group or scale_off`);
  if (group % encoding.blockValues !== 0) throw unsupportedType(path, name, `${encoding.name} in groups of ${group}`);
  const cols = shape.at(-1) ?? 1;
  const rows = tensor.bytes / F32.blockBytes / cols;
  // A row of three-bit codes ends in a spare byte.
  const rowBytes = codeBytes(encoding, Math.ceil(cols / group) * group) + Number(encoding === Q3G);
  const scaleRow = { valueBytes: encoding.scaleBytes, blockCols: group };
  const scales = { ...scaleRow, file, offset: scale_off, bytes: rows * scaleRowBytes(scaleRow, cols), blockRows: 1 };
  return { ...tensor, bytes: rows * rowBytes, scales };
}

function readTrunk(path: string, file: string, entries: readonly TrunkEntry[]): Map<string, TensorLocation> {
  const located = entries.map((entry: TrunkEntry): TensorLocation => {
    const tensor = locate(path, file, entry);
    const bytes = tensor.bytes + (tensor.scales?.bytes ?? 0);
    if (bytes === entry.bytes) return tensor;
    throw damaged(path, `tensor ${quoted(entry.name)} is given ${entry.bytes} bytes, but its shape makes ${bytes}`);
  });
  const parts = located.flatMap((tensor) => (tensor.scales ? [tensor, { ...tensor, ...tensor.scales }] : tensor));
  checkPlacement(file, parts, sizeOfPart(file));
  const tensors = new Map<string, TensorLocation>();
  addTensors(tensors, located);
  return tensors;
}

/** Lets the fingerprint sample the experts, as it does tensors. */
function bankAsTensor({ layer, file, offset, experts, recordBytes }: ExpertRecords): TensorLocation {
  const name = `experts.${layer}`;
  // The middle of a bank is often a record's padding, and the middle of a record never is.
  return { name, file, offset, bytes: recordBytes, encoding: U8, shape: [experts, recordBytes] };
}

export function openWaste(folder: string): Checkpoint {
  const path = join(folder, WASTE_MANIFEST);
  const manifest = readManifest(path);
  const outer = isRecord(manifest.config._outer) ? manifest.config._outer : {};
  const config = { ...outer, ...manifest.config };
  const architecture = outer.model_type ?? config.model_type;
  if (typeof architecture !== "string") throw damaged(path, "its config has no model_type");
  const tensors = readTrunk(path, join(folder, WASTE_TRUNK), manifest.trunk);
  const expertRecords = readExpertBanks(path, manifest);
  return {
    format: "waste",
    path: folder,
    name: basename(folder),
    architecture,
    config,
    tensors,
    expertRecords,
    fingerprint: fingerprintOf(
      config,
      [...tensors.values(), ...Array.from(expertRecords.values(), bankAsTensor)].sort(byName),
    ),
    listLength: (): number => 0,
    readList: (): undefined => undefined,
    companion: companionIn(folder),
  };
}
