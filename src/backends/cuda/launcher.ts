import type { Context } from "./context.js";
import { CONSTANTS } from "./driver.js";
import { Modules } from "./modules.js";
import { RecordWriter } from "./records.js";

/** A batch is described by words: this header, which says what its first launch fetches, and then its launches. */
export const Header = { FROM: 0, TO: 1, BYTES: 2, WORDS: 3 } as const;
export const Launch = { KERNEL: 0, X: 1, Y: 2, Z: 3, THREADS: 4, RECORDS: 5, COUNT: 6, WORDS: 7 } as const;

/** Making a graph costs as much as several plain runs of it. */
const SIGHTINGS_FOR_GRAPH = 2;
const MAX_SIGHTINGS = 4096;
const MAX_GRAPHS = 512;
/** `launch` in native/cuda/launch.cuh. */
const PARAMETER_BYTES = 32;

interface Graph {
  readonly description: Int32Array;
  readonly handle: number;
}

function isSame(description: Int32Array, words: Int32Array, length: number): boolean {
  if (description.length !== length) return false;
  for (let i = 0; i < length; i++) if (description[i] !== words[i]) return false;
  return true;
}

/** Starts batches on a stream. One whose kernels and grids keep coming back is replayed as a graph, with one call. */
export class Launcher {
  private readonly modules: Modules;
  private readonly parameter: RecordWriter;
  private readonly parameterList: number;
  /** Both by the hash of a description. */
  private readonly sightings = new Map<number, number>();
  private readonly graphs = new Map<number, Graph>();
  /** The last batch's graph. Where a token is one batch, it is also the next one's. */
  private latest?: Graph;

  /** Offsets in a description count from these addresses: of the host's slots, and of the card's copy of one. */
  constructor(
    private readonly context: Context,
    private readonly stream: number,
    private readonly slotsAddress: number,
    private readonly copyAddress: number,
  ) {
    this.modules = new Modules(context, stream);
    const { pointer } = context.pin(PARAMETER_BYTES + 8);
    this.parameter = new RecordWriter(context.driver.view(pointer, PARAMETER_BYTES + 8));
    this.parameter.at = PARAMETER_BYTES / 4;
    this.parameter.address(pointer);
    this.parameterList = pointer + PARAMETER_BYTES;
  }

  start(words: Int32Array, length: number): void {
    if (!(this.latest && isSame(this.latest.description, words, length))) this.latest = this.find(words, length);
    if (this.latest) this.context.call("cuGraphLaunch", this.latest.handle, this.stream);
    else this.launchEach(words, length);
  }

  close(): void {
    for (const { handle } of this.graphs.values()) this.context.attempt("cuGraphExecDestroy", handle);
    this.graphs.clear();
  }

  private find(words: Int32Array, length: number): Graph | undefined {
    let hash = 0;
    for (let i = 0; i < length; i++) hash = Math.imul(hash ^ (hash >>> 15) ^ words[i], 0x9e3779b1);
    // V8 boxes larger numbers.
    hash >>= 2;
    const graph = this.graphs.get(hash) ?? this.sight(hash, words, length);
    return graph && isSame(graph.description, words, length) ? graph : undefined;
  }

  private sight(hash: number, words: Int32Array, length: number): Graph | undefined {
    if (length === Header.WORDS + Launch.WORDS) return undefined;
    const before = this.sightings.get(hash) ?? 0;
    if (this.sightings.size >= MAX_SIGHTINGS) this.sightings.clear();
    this.sightings.set(hash, before + 1);
    if (before < SIGHTINGS_FOR_GRAPH) return undefined;
    if (this.graphs.size >= MAX_GRAPHS) {
      const [[oldest, { handle }]] = this.graphs;
      this.graphs.delete(oldest);
      this.sightings.delete(oldest);
      // The driver keeps a graph that is still running until it ends.
      this.context.call("cuGraphExecDestroy", handle);
    }
    const graph = { description: words.slice(0, length), handle: this.capture(words, length) };
    this.graphs.set(hash, graph);
    return graph;
  }

  private capture(words: Int32Array, length: number): number {
    const { context, stream } = this;
    // A module cannot be loaded during a capture.
    for (let at = Header.WORDS; at < length; at += Launch.WORDS) this.modules.functionOf(words[at + Launch.KERNEL]);
    const graph = [0];
    context.call("cuStreamBeginCapture_v2", stream, CONSTANTS.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    try {
      this.launchEach(words, length);
      context.call("cuStreamEndCapture", stream, graph);
      return context.make("cuGraphInstantiateWithFlags", graph[0], 0);
    } finally {
      // A capture that was left open would bar this thread from allocating on any card.
      if (!graph[0]) context.attempt("cuStreamEndCapture", stream, graph);
      if (graph[0]) context.attempt("cuGraphDestroy", graph[0]);
    }
  }

  private launchEach(words: Int32Array, length: number): void {
    const { context, parameter, parameterList, stream } = this;
    for (let at = Header.WORDS; at < length; at += Launch.WORDS) {
      const kernel = this.modules.functionOf(words[at + Launch.KERNEL]);
      parameter.at = 0;
      parameter.address(this.copyAddress + words[at + Launch.RECORDS]).whole(words[at + Launch.COUNT]);
      parameter.whole(at === Header.WORDS ? words[Header.BYTES] / 16 : 0);
      parameter.address(this.slotsAddress + words[Header.FROM]).address(this.copyAddress + words[Header.TO]);
      const [x, y, z, threads] = words.subarray(at + Launch.X, at + Launch.RECORDS);
      context.call("cuLaunchKernel", kernel, x, y, z, threads, 1, 1, 0, stream, parameterList, 0);
    }
  }
}
