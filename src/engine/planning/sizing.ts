import type { Kernels, Planes } from "../../backends/kernels.js";
import { storedBytes } from "../../backends/matrix.js";
import { Region } from "../../backends/memory.js";
import { MAX_TABULATED_ROWS, Ops } from "../../backends/ops.js";
import { Tensor } from "../../backends/tensor.js";
import type { Pass } from "../../layers/layer.js";
import { SequenceState } from "../../layers/state.js";
import type { BuiltModel } from "../../models/registry.js";
import { HEAD_ROWS, Network } from "../../pass/network.js";
import { Places } from "../../pass/places.js";
import type { Needs } from "../../policy/plan.js";
import { type ExpertBank, expertStoredBytes, extentsOf, slotBytes } from "../../store/experts/bank.js";
import type { Extent } from "../../store/sources/source.js";
import { dryRun, emptyPass, idleKernels } from "./dry-run.js";

export interface Arithmetic {
  readonly planes: Planes;
  /** Of a number in the KV cache. */
  readonly valueBytes: number;
}

const MIB = 2 ** 20;
/** Node itself, the addon, and the heaps of the calling thread and the engine's. */
const NODE_BYTES = 128 * MIB;
/** A thread's tiles and stack. The pool has one more set, which its threads share. */
const THREAD_BYTES = 1.25 * MIB;
/** JavaScript objects: what describes a tensor in the file, and what describes an expert in the cache. */
const TENSOR_ENTRY_BYTES = 1024;
const EXPERT_ENTRY_BYTES = 1536;

/** Counts lookup tables apart from the arena's peak. A layer has one lot of them at a time. */
class MeasuringOps extends Ops<Kernels> {
  tableRowBytes = 0;

  protected override tableRoom(rows: number, cols: number): Tensor {
    this.tableRowBytes = Math.max(this.tableRowBytes, cols * 4);
    return new Tensor(new Region(), 0, rows, cols);
  }
}

class OnePlace extends Places {
  override of(): Pass {
    return this.host;
  }
}

/** The scratch memory of a pass, in any one place. Each tensor is at most one token's size times the tokens. */
async function measureArena(model: BuiltModel, { planes, valueBytes }: Arithmetic): Promise<(chunk: number) => number> {
  const ops = new MeasuringOps(idleKernels(), new Region(Infinity), planes);
  let stepBytes = 0;
  const { head } = model.network.parts;
  const leave = (stream: Tensor): Tensor => {
    stepBytes = ops.peakBytes;
    return head.leave(stream, ops);
  };
  await dryRun(
    new Network({ ...model.network.parts, head: { ...head, leave } }),
    new OnePlace(emptyPass(model, valueBytes), ops),
  );
  return (chunk: number): number =>
    chunk * stepBytes + HEAD_ROWS * ops.peakBytes + Math.min(chunk, MAX_TABULATED_ROWS) * ops.tableRowBytes;
}

/** Tied embeddings were just read as the head, so the page cache has them. */
function embeddingsWorthHolding({ network, parts }: BuiltModel): Extent | undefined {
  const { embeddings } = network.parts;
  const { file, offset, scales } = embeddings.locate(0);
  const bytes = storedBytes(embeddings);
  const tied = extentsOf(parts.trunk.sources).some((extent) => extent.file === file && extent.offset === offset);
  return tied || scales || bytes >= 2 ** 31 ? undefined : { file, offset, bytes };
}

export interface Sizes extends Needs {
  readonly embeddings?: Extent;
  arenaBytes(chunk: number): number;
}

export async function measureNeeds(
  model: BuiltModel,
  arithmetic: Arithmetic,
  threads: number,
  heldBytes: number,
): Promise<Sizes> {
  const { trunk, banks, state, maxContext, expertsPerToken } = model.parts;
  const { valueBytes } = arithmetic;
  const expertsPerLayer = banks[0]?.experts ?? 0;
  const arenaBytes = await measureArena(model, arithmetic);
  const { stagingBytes } = trunk;
  const embeddings = embeddingsWorthHolding(model);
  return {
    embeddings,
    optionalBytes: embeddings?.bytes ?? 0,
    runtimeBytes:
      NODE_BYTES +
      heldBytes +
      model.tensorCount * TENSOR_ENTRY_BYTES +
      banks.length * expertsPerLayer * EXPERT_ENTRY_BYTES,
    trunkBytes: trunk.bytes,
    trunkBytesPerToken: trunk.sources.reduce((sum: number, source) => sum + storedBytes(source), 0),
    expertLayers: banks.map((bank: ExpertBank) => ({
      slotBytes: slotBytes(bank),
      storedBytes: expertStoredBytes(bank),
    })),
    expertsPerLayer,
    expertsPerToken,
    maxContext,
    snapshotBytes: new SequenceState(state, { context: maxContext, valueBytes }).fixed.bytes,
    sequenceBytes: (context: number): number => new SequenceState(state, { context, valueBytes }).bytes,
    arenaBytes,
    // Loading ends before the arena is first touched, so the two never count together.
    scratchBytes: (chunk: number): number => Math.max(arenaBytes(chunk), stagingBytes) + (threads + 1) * THREAD_BYTES,
  };
}
