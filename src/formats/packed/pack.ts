import { createHash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { readExactly, withFile } from "../../platform/files.js";
import { decode, type Encoding, encodedBytes } from "../../quant/encoding.js";
import { ENCODINGS } from "../../quant/encodings.js";
import { F16 } from "../../quant/plain.js";
import { CELL_COLS, isVq, type VqCodec, vqCodec, vqEncoding } from "../../quant/vq.js";
import type { Checkpoint, TensorLocation } from "../checkpoint.js";
import { type Checksummed, checkRange } from "../checksums.js";
import { type ExpertRecords, RECORD_ALIGNMENT, type RecordShape, recordLayout } from "../expert-records.js";
import { readGgufFile } from "../gguf/file.js";
import { ggufSettings } from "../gguf/open.js";
import { quoted, unsupportedType } from "../refusals.js";
import { addTensors } from "../tensor-table.js";
import {
  damagedPack,
  type LayerEntry,
  MANIFEST_FILE,
  type Manifest,
  METADATA_FILE,
  readManifest,
  type TensorEntry,
  UNFINISHED_FILE,
} from "./pack-manifest.js";

const TENSOR_ALIGNMENT = 64;

/** A tensor is rows of whole blocks. */
export const packedTensorBytes = (encoding: Encoding, shape: readonly number[]): number =>
  shape.slice(0, -1).reduce((a: number, b: number): number => a * b, encodedBytes(encoding, shape.at(-1) ?? 1));

/** With the zeros that follow it, which its checksum covers too. */
export const tensorRoom = (bytes: number): number => Math.ceil(bytes / TENSOR_ALIGNMENT) * TENSOR_ALIGNMENT;

/** The numbers in all the stages' codebooks for one matrix. */
export const bookValues = ({ stages, entries }: VqCodec): number => stages * entries * CELL_COLS;

/** A layer's file starts with the codebooks of its matrices, if they have any. */
function codebookRoom(shapes: readonly RecordShape[]): number {
  const [gate] = shapes;
  const bytes = isVq(gate) ? shapes.length * bookValues(gate.encoding.codec) * F16.blockBytes : 0;
  return Math.ceil(bytes / RECORD_ALIGNMENT) * RECORD_ALIGNMENT;
}

/** A layer's records, as a packed model lays them out in `file`. */
export const packedRecords = (file: string, layer: number, experts: number, shapes: RecordShape[]): ExpertRecords => ({
  file,
  layer,
  experts,
  shapes,
  codebookBase: 0,
  offset: codebookRoom(shapes),
  recordBytes: recordLayout(shapes).recordBytes,
});

export const recordsEnd = ({ offset, experts, recordBytes }: ExpertRecords): number => offset + experts * recordBytes;

function encodingNamed(name: string, file: string, user: string): Encoding {
  if (!Object.hasOwn(ENCODINGS, name)) throw unsupportedType(file, user, quoted(name));
  return ENCODINGS[name as keyof typeof ENCODINGS];
}

function readBooks(codebooks: Checksummed, codec: VqCodec, matrix: number): Float32Array {
  checkRange(codebooks);
  const values = new Float32Array(bookValues(codec));
  const stored = new Uint8Array(values.length * F16.blockBytes);
  withFile(codebooks.file, (fd: number): void => readExactly(fd, stored, matrix * stored.length, codebooks.file));
  decode(F16, new DataView(stored.buffer), 0, values);
  return values;
}

/** Collects what a manifest lists, and how long that makes each file. */
class Contents {
  readonly tensors = new Map<string, TensorLocation>();
  readonly expertRecords = new Map<number, ExpertRecords>();
  readonly checksums: Checksummed[] = [];
  private readonly fileBytes = new Map<string, number>();

  constructor(
    private readonly folder: string,
    { companions, tensors, layers }: Manifest,
  ) {
    for (const { file, bytes, checksum } of companions) {
      this.checksums.push({ what: "The content", file: join(folder, file), offset: 0, bytes, checksum });
      this.reach(join(folder, file), bytes);
    }
    for (const tensor of tensors) this.addTensor(tensor);
    for (const layer of layers) this.addLayer(layer);
    for (const [file, expected] of this.fileBytes) {
      const real = statSync(file, { throwIfNoEntry: false })?.size;
      if (real === undefined) throw damagedPack(folder, `it lacks ${basename(file)}`);
      if (real !== expected) throw damagedPack(file, `it has ${real} bytes, and the manifest describes ${expected}`);
    }
  }

  private reach(file: string, end: number): void {
    this.fileBytes.set(file, Math.max(end, this.fileBytes.get(file) ?? 0));
  }

  private addTensor(entry: TensorEntry): void {
    const { name, shape, offset, checksum } = entry;
    const file = join(this.folder, entry.file);
    const encoding = encodingNamed(entry.encoding, file, name);
    const bytes = packedTensorBytes(encoding, shape);
    addTensors(this.tensors, [{ name, file, offset, bytes, encoding, shape }]);
    this.checksums.push({ what: `Tensor ${quoted(name)}`, file, offset, bytes: tensorRoom(bytes), checksum });
    this.reach(file, offset + tensorRoom(bytes));
  }

  private addLayer(entry: LayerEntry): void {
    const { layer, experts, matrices } = entry;
    const file = join(this.folder, entry.file);
    const shapes = entry.codebooks
      ? this.vqShapes(file, entry, entry.codebooks)
      : matrices.map((m): RecordShape => ({ ...m, encoding: encodingNamed(m.encoding, file, `experts of ${layer}`) }));
    const records = packedRecords(file, layer, experts, shapes);
    this.expertRecords.set(layer, records);
    this.reach(file, recordsEnd(records));
  }

  private vqShapes(file: string, entry: LayerEntry, stated: NonNullable<LayerEntry["codebooks"]>): RecordShape[] {
    const codec = vqCodec(stated.stages, stated.entries, stated.indexBits);
    if (!codec || entry.matrices.some(({ cols }): boolean => cols % CELL_COLS !== 0)) {
      throw damagedPack(this.folder, `layer ${entry.layer} has an impossible codec`);
    }
    const shapes = entry.matrices.map(({ rows, cols }, matrix: number): RecordShape => {
      return { rows, cols, encoding: vqEncoding(codec, (): Float32Array => readBooks(range, codec, matrix)) };
    });
    const what = `A codebook of layer ${entry.layer}`;
    const range: Checksummed = { what, file, offset: 0, bytes: codebookRoom(shapes), checksum: stated.checksum };
    this.checksums.push(range);
    return shapes;
  }
}

export const isPack = (names: readonly string[]): boolean =>
  names.includes(MANIFEST_FILE) || names.includes(UNFINISHED_FILE);

/** Opens a packed model. It keeps the names and the settings of the format that it was converted from. */
export function openPack(folder: string): Checkpoint {
  if (!existsSync(join(folder, MANIFEST_FILE))) {
    throw new TierwiseError(`${folder} is an unfinished conversion. Run the same convert command again to finish it.`);
  }
  const manifest = readManifest(join(folder, MANIFEST_FILE));
  const { tensors, expertRecords, checksums } = new Contents(folder, manifest);
  const companions = checksums.slice(0, manifest.companions.length);
  const companion = (name: string): string | undefined => {
    const range = companions.find(({ file }: Checksummed): boolean => file === join(folder, name));
    if (range) checkRange(range);
    return range?.file;
  };
  const metadata = companion(METADATA_FILE);
  return {
    format: manifest.dialect,
    path: folder,
    name: basename(folder),
    architecture: manifest.architecture,
    config: manifest.config,
    tensors,
    expertRecords,
    checksums,
    fingerprint: createHash("sha256").update(JSON.stringify(manifest)).digest("hex").slice(0, 32),
    listLength: (): number => 0,
    readList: (): undefined => undefined,
    companion,
    ...(metadata && ggufSettings(metadata, readGgufFile(metadata))),
  };
}
