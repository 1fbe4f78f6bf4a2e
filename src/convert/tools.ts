import type { Backend } from "../backends/backend.js";
import type { VqCodec } from "../quant/vq.js";
import { MatrixReader } from "./matrix-reader.js";
import { VqEncoder } from "./vq-encoder.js";

/** What the files of a conversion share, since they are written one after another. */
export class Tools {
  readonly reader: MatrixReader;
  /** Without one, experts keep their encoding. */
  readonly encoder?: VqEncoder;
  private memory = new Uint8Array();

  constructor(backend: Backend, codec: VqCodec | undefined) {
    this.reader = new MatrixReader(backend);
    this.encoder = codec && new VqEncoder(backend, codec);
  }

  /** Zeroed memory, valid until the next call. */
  buffer(bytes: number): Uint8Array {
    if (bytes > this.memory.length) this.memory = new Uint8Array(bytes);
    return this.memory.subarray(0, bytes).fill(0);
  }

  free(): void {
    this.reader.free();
    this.encoder?.free();
  }
}
