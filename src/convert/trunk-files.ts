// The trunk of a packed model: every tensor that the model asks for once its experts are records.

import { storedBytes } from "../backends/matrix.js";
import { TierwiseError } from "../errors.js";
import type { Checkpoint, TensorLocation } from "../formats/checkpoint.js";
import { packedTensorBytes, tensorRoom } from "../formats/packed/pack.js";
import { buildHead } from "../models/prediction-head.js";
import { buildModel } from "../models/registry.js";
import { buildTower, type TowerKind } from "../models/vision-tower.js";
import { readChunks } from "../platform/files.js";
import { ENCODERS, type TrunkForm } from "../quant/encoders.js";
import type { Encoding } from "../quant/encoding.js";
import { QuantizedSource } from "../store/sources/quantized.js";
import { type Extent, type MatrixSource, StoredRows, tensorRows } from "../store/sources/source.js";
import type { OutputFile } from "./output.js";
import type { Tools } from "./tools.js";

/** A file ends with the tensor that takes it past this, so that a kill loses little. */
const FILE_BYTES = 2 ** 30;
const PIECE_WEIGHTS = 2 ** 20;

interface Placed {
  readonly tensor: TensorLocation;
  /** Where the tensor's bytes cannot be copied as they are. */
  readonly rows?: MatrixSource;
  readonly encoding: Encoding;
  readonly offset: number;
  /** With its padding. */
  readonly bytes: number;
}

/** Notes which tensors are looked up. */
class WatchedTensors extends Map<string, TensorLocation> {
  readonly wanted = new Set<TensorLocation>();

  override get(name: string): TensorLocation | undefined {
    const tensor = super.get(name);
    if (tensor) this.wanted.add(tensor);
    return tensor;
  }
}

export class TrunkFile implements OutputFile {
  bytes = 0;
  readonly tensors: Placed[] = [];

  constructor(
    readonly name: string,
    private readonly tools: Tools,
  ) {}

  add(tensor: TensorLocation, rows: MatrixSource | undefined): void {
    const { encoding } = rows ?? tensor;
    const bytes = tensorRoom(packedTensorBytes(encoding, tensor.shape));
    this.tensors.push({ tensor, rows, encoding, offset: this.bytes, bytes });
    this.bytes += bytes;
  }

  *contents(): Iterable<Uint8Array> {
    for (const { tensor, rows, encoding, bytes } of this.tensors) {
      yield* rows ? this.piecesOf(rows) : readChunks(tensor.file, tensor.offset, tensor.bytes);
      yield new Uint8Array(bytes - packedTensorBytes(encoding, tensor.shape));
    }
  }

  private *piecesOf(source: MatrixSource): Iterable<Uint8Array> {
    const { tools } = this;
    const step = Math.ceil(PIECE_WEIGHTS / source.cols);
    for (let first = 0; first < source.rows; first += step) {
      const piece = source.sliceRows(first, Math.min(step, source.rows - first));
      if (piece instanceof QuantizedSource) yield tools.reader.quantize(piece);
      else {
        const rows = tools.buffer(storedBytes(piece));
        tools.reader.copyRows(piece, rows);
        yield rows;
      }
    }
  }
}

/** Whether loading would quantise all of a tensor, in its own rows. One that is transposed first is left to loading. */
function isQuantizedWhole(tensor: TensorLocation, sources: readonly MatrixSource[]): boolean {
  const inside = ({ file, offset }: Extent): boolean =>
    file === tensor.file && offset >= tensor.offset && offset < tensor.offset + tensor.bytes;
  const parts = sources.filter(
    (source: MatrixSource): boolean =>
      source instanceof QuantizedSource &&
      source.original instanceof StoredRows &&
      source.cols === tensor.shape.at(-1) &&
      inside(source.extents[0]),
  );
  return parts.reduce((sum: number, { extents }: MatrixSource): number => sum + extents[0].bytes, 0) >= tensor.bytes;
}

/** `model` is the source, with the records that it is going to have. A prediction head starts a file of its own. */
export function trunkFiles(
  model: Checkpoint,
  form: TrunkForm,
  tools: Tools,
  keepsHead: boolean,
  tower?: TowerKind,
): TrunkFile[] {
  const tensors = new WatchedTensors(model.tensors);
  const { trunk, hidden } = buildModel({ ...model, tensors }, form).parts;
  const { sources } = trunk;
  if (tower) buildTower({ ...model, tensors }, tower, hidden);
  const modelTensors = tensors.wanted.size;
  if (keepsHead) sources.push(...(buildHead({ ...model, tensors }, form)?.builder.trunk.sources ?? []));
  const quantized = new Set([...tensors.wanted].filter((tensor): boolean => isQuantizedWhole(tensor, sources)));
  if (form !== "keep" && quantized.size === 0) {
    throw new TierwiseError(
      `--trunk ${form} does not apply to ${model.name}: its trunk is already quantised, or has no matrix worth it. Use --trunk keep.`,
    );
  }
  const rowsOf = (tensor: TensorLocation): MatrixSource | undefined => {
    if (form !== "keep" && quantized.has(tensor)) return new QuantizedSource(tensorRows(tensor), ENCODERS[form]);
    return tensor.scales && tensorRows(tensor);
  };
  const files = [new TrunkFile("trunk-0.bin", tools)];
  for (const [index, tensor] of [...tensors.wanted].entries()) {
    if (files[files.length - 1].bytes >= FILE_BYTES || index === modelTensors)
      files.push(new TrunkFile(`trunk-${files.length}.bin`, tools));
    files[files.length - 1].add(tensor, rowsOf(tensor));
  }
  return files;
}
