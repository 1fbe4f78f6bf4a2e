import { requireAddon } from "../../platform/addon.js";

export interface InstructionSet {
  readonly name: string;
  readonly usable: boolean;
  /** The encodings that it has kernels for. A matrix names one by its index here. */
  readonly encodings: readonly string[];
}

/** Every export takes the number of entries that were written to `argument_list`, and throws if one is wrong. */
export type Export<Result = void> = (count: number) => Result;

/** The exports of native/addon.c. */
export interface Addon {
  readonly argument_list: ArrayBuffer;
  readonly allocate: Export<number>;
  readonly view: Export<ArrayBuffer>;
  readonly toggle_census: Export<[name: string, ranges: number, nanoseconds: number][]>;
  readonly discard: Export;
  readonly release: Export;
  readonly instruction_sets: Export<InstructionSet[]>;
  readonly start_processor: Export<number>;
  readonly stop_processor: Export;
  readonly start_reader: Export<number>;
  readonly stop_reader: Export;
  readonly open_path: (count: number, path: string) => number;
  readonly close_file: Export;
  readonly submit_read: Export;
  readonly collect_reads: Export<number>;
  readonly set_grid: Export;
  readonly pack: Export;
  readonly pack_columns: Export;
  readonly encode: Export;
  readonly pack_cells: Export;
  readonly checksum: Export<number>;
  readonly scan: Export;
  readonly search_codebooks: Export;
  readonly build_screen: Export;
  readonly estimate_logits: Export;
  readonly refine_logits: Export<boolean>;
  /** The jobs of the kernels that a pass calls. A program names one by its index here. */
  readonly pass_jobs: Export<string[]>;
  /** Runs one of those, and gives false if it missed. */
  readonly run_job: Export<boolean>;
  readonly run_program: (count: number, program: Float64Array) => number;
}

/** A region's address is its handle times this. */
export const REGION_SPACING = 2 ** 40;

/** The addon, or why it cannot be had. */
export const loadAddon = (): Addon | Error => requireAddon<Addon>();
