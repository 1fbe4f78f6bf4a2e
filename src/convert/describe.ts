// The manifest of the files that a conversion wrote. Checksums are taken from the files, whichever run wrote them.
import { join } from "node:path";
import type { Checkpoint } from "../formats/checkpoint.js";
import { checksumOfRange } from "../formats/checksums.js";
import {
  type CompanionEntry,
  type LayerEntry,
  type Manifest,
  PACK_VERSION,
  type TensorEntry,
} from "../formats/packed/pack-manifest.js";
import { isVq } from "../quant/vq.js";
import type { ExpertFile } from "./expert-file.js";
import type { OutputFile } from "./output.js";
import type { TrunkFile } from "./trunk-files.js";

export interface PackFiles {
  readonly companions: readonly OutputFile[];
  readonly trunk: readonly TrunkFile[];
  readonly experts: readonly ExpertFile[];
}

function layerEntry(folder: string, { name: file, records }: ExpertFile): LayerEntry {
  const { layer, experts, shapes, offset } = records;
  const matrices = shapes.map(({ encoding, rows, cols }) => ({ encoding: encoding.name, rows, cols }));
  if (!isVq(shapes[0])) return { layer, file, experts, matrices };
  const { stages, entries, indexBits } = shapes[0].encoding.codec;
  const checksum = checksumOfRange(join(folder, file), 0, offset);
  return { layer, file, experts, matrices, codebooks: { stages, entries, indexBits, checksum } };
}

const tensorEntries = (folder: string, { name: file, tensors }: TrunkFile): TensorEntry[] =>
  tensors.map(({ tensor: { name, shape }, encoding, offset, bytes }): TensorEntry => {
    const checksum = checksumOfRange(join(folder, file), offset, bytes);
    return { name, encoding: encoding.name, shape: [...shape], file, offset, checksum };
  });

const companionEntry = (folder: string, { name: file, bytes }: OutputFile): CompanionEntry => ({
  file,
  bytes,
  checksum: checksumOfRange(join(folder, file), 0, bytes),
});

export function describePack(
  folder: string,
  files: PackFiles,
  source: Checkpoint,
  origin: Manifest["origin"],
): Manifest {
  return {
    version: PACK_VERSION,
    origin,
    dialect: source.format,
    architecture: source.architecture,
    // A GGUF's settings are in its metadata, whose integers JSON cannot hold.
    config: source.format === "gguf" ? {} : source.config,
    companions: files.companions.map((file: OutputFile): CompanionEntry => companionEntry(folder, file)),
    tensors: files.trunk.flatMap((file: TrunkFile): TensorEntry[] => tensorEntries(folder, file)),
    layers: files.experts.map((file: ExpertFile): LayerEntry => layerEntry(folder, file)),
  };
}
