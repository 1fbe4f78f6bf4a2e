import type { Kernels } from "../../backends/kernels.js";
import type { Matrix } from "../../backends/matrix.js";
import { advance, bytesAt, type Span } from "../../backends/memory.js";
import { checkRecord, type ExpertRecords, type RecordShape, recordLayout } from "../../formats/expert-records.js";
import { isVq } from "../../quant/vq.js";
import type { Envelope } from "../experts/bank.js";
import { type Extent, type MatrixSource, storedRows } from "./source.js";

function vqSource(shape: RecordShape, cells: Extent, scales: Extent): MatrixSource {
  return {
    ...shape,
    extents: [cells, scales],
    pack: (addresses: readonly Span[], out: Matrix, kernels: Kernels): void =>
      kernels.packCells(addresses[0], addresses[1], out),
    sliceRows(): never {
      throw new RangeError("A vector-quantised matrix is only read whole.");
    },
  };
}

/** The matrices inside one expert's record. */
export function recordSources(records: ExpertRecords, expert: number): MatrixSource[] {
  const { file, shapes } = records;
  const start = records.offset + expert * records.recordBytes;
  const { places } = recordLayout(shapes);
  return shapes.map((shape: RecordShape, i: number): MatrixSource => {
    const { at, scalesAt, bytes } = places[i];
    if (!isVq(shape)) return storedRows(shape, file, start + at);
    const scales = { file, offset: start + scalesAt, bytes: 2 * shape.rows };
    return vqSource(shape, { file, offset: start + at, bytes }, scales);
  });
}

export function recordEnvelope(records: ExpertRecords, expert: number): Envelope {
  const { file, offset, recordBytes } = records;
  return {
    extent: { file, offset: offset + expert * recordBytes, bytes: recordBytes },
    check(address: Span, kernels: Kernels): void {
      const record = bytesAt(address, recordBytes);
      checkRecord(records, expert, record, (part: Uint8Array): number =>
        kernels.checksum(advance(address, part.byteOffset - record.byteOffset), part.length),
      );
    },
  };
}
