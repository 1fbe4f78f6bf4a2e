import type { KernelCall, Kernels } from "./kernels.js";
import type { Allocator, Span } from "./memory.js";
import type { Program } from "./program.js";
import type { ScreenKernels } from "./screen.js";

export interface FileRead {
  readonly file: number;
  readonly offset: number;
  /** `bytes` is rounded up for alignment and may pass the end of the file. The read is whole once it has `needed`. */
  readonly bytes: number;
  readonly needed: number;
  readonly into: Span;
}

/** Hears of a finished read: the bytes that it got, or a negative system error number. */
export type ReadListener = (ticket: number, result: number) => void;

/** Reads that run while the caller computes. */
export interface FileReader {
  /** Returns the file's number, or a negative system error number. */
  open(path: string, bypassCache: boolean): number;
  submit(ticket: number, read: FileRead): void;
  /** Reports the reads that have finished. */
  poll(listener: ReadListener): void;
  /** Does the same, after waiting for at least one. */
  wait(listener: ReadListener): Promise<void>;
  /** Waits for the reads under way, and closes the files. */
  close(): Promise<void>;
}

/** Memory, kernels that work on it, and a way to fill it from files. */
export interface Backend extends Allocator {
  /** Lists what runs, such as `avx512+vnni`. */
  readonly name: string;
  readonly kernels: Kernels;
  readonly screening?: ScreenKernels;
  /** Prepares calls to be replayed. What they name must stay allocated, except for the targets of aliases. */
  compile(calls: readonly KernelCall[]): Program;
  openReader(): FileReader;
  close(): void;
}
