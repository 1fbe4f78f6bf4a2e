import type { Encoding } from "../quant/encoding.js";
import type { ScaleRow } from "../quant/scaled.js";
import type { Checksummed } from "./checksums.js";
import type { ExpertRecords } from "./expert-records.js";

/**
 * Scales that lie apart from their codes. Each matrix of a stack has a grid of them, row after row, with one for each
 * block of `blockRows` x `blockCols`. The last blocks may be partial.
 */
export interface Scales extends ScaleRow {
  readonly file: string;
  readonly offset: number;
  readonly bytes: number;
  readonly blockRows: number;
}

/** Where a tensor's bytes lie. The reader has checked that they are inside the file. */
export interface TensorLocation {
  readonly name: string;
  readonly file: string;
  readonly offset: number;
  readonly bytes: number;
  readonly encoding: Encoding;
  /** Outermost first, as PyTorch lists it, so a matrix is [out, in]. */
  readonly shape: readonly number[];
  /** With these, `offset` and `bytes` are those of the codes alone, whose rows may be padded to any one length. */
  readonly scales?: Scales;
}

/** A map from names. It may make a tensor's object anew at each look-up, so compare tensors by name. */
export interface Tensors extends Iterable<[string, TensorLocation]> {
  readonly size: number;
  has(name: string): boolean;
  get(name: string): TensorLocation | undefined;
  keys(): Iterable<string>;
  values(): Iterable<TensorLocation>;
}

export interface OpenOptions {
  /** What to call the model, where its path does not say. */
  readonly name?: string;
  /**
   * Reads nothing past the headers of GGUF and safetensors files, which may therefore end there. The function gives a
   * file's whole size. Such a checkpoint has an empty fingerprint, and can be planned but not loaded.
   */
  readonly headersOnly?: (path: string) => number;
}

/** A model on disk: its settings and the place of each tensor. It holds no weights and no open file. */
export interface Checkpoint {
  /** Decides the names of settings and tensors. A packed model has the format that it was converted from. */
  readonly format: "gguf" | "safetensors" | "waste";
  /** The first part of a GGUF, or the folder. */
  readonly path: string;
  /** A short name for messages. */
  readonly name: string;
  /** `general.architecture` or `model_type`. Here and below, Ollama's own names have become llama.cpp's. */
  readonly architecture: string;
  /**
   * Safetensors: `config.json` with `text_config` laid over it. GGUF: the metadata, with the architecture's prefix
   * taken off (`attention.head_count`, `tokenizer.ggml.model`) and without the tokenizer's lists.
   */
  readonly config: Readonly<Record<string, unknown>>;
  /** By the file's own names. */
  readonly tensors: Tensors;
  /** By layer: routed experts that are stored as records, and so are not among the tensors. */
  readonly expertRecords?: ReadonlyMap<number, ExpertRecords>;
  /** Only a packed model has these: the checksums of everything but its records. */
  readonly checksums?: readonly Checksummed[];
  /** It is to give embeddings alone, so its output matrix is left out. */
  readonly embedsOnly?: boolean;
  /** Tells models apart, fine-tunes of one shape included, wherever their files are moved. Hexadecimal. */
  readonly fingerprint: string;
  /** The length of a `tokenizer.*` list of a GGUF, without reading it; 0 when there is none. */
  listLength(key: string): number;
  /** Reads a `tokenizer.*` list of a GGUF. They are large, so only the thread with the tokenizer asks. */
  readList(key: string): readonly string[] | readonly number[] | undefined;
  /** The path of a file that comes with the weights, such as `tokenizer.json`, if it exists. */
  companion(name: string): string | undefined;
}
