import { storedBytes } from "../../backends/matrix.js";
import { Region, roundUp } from "../../backends/memory.js";
import type { Planes } from "../../backends/operands.js";
import { MAX_TABULATED_ROWS, Ops } from "../../backends/ops.js";
import { Tensor } from "../../backends/tensor.js";
import type { BuiltModel } from "../../models/registry.js";
import { choiceLogBytes } from "../../pass/choice-log.js";
import { KEPT_PROGRAMS } from "../../pass/compiler.js";
import { HEAD_ROWS } from "../../pass/head.js";
import { Network } from "../../pass/network.js";
import { Places } from "../../pass/places.js";
import { shortlistBytes } from "../../pass/shortlist.js";
import { SequenceState } from "../../pass/state.js";
import { HOST } from "../../policy/placement/layout.js";
import type { Needs } from "../../policy/plan.js";
import { type ExpertBank, expertStoredBytes, extentsOf, slotBytes } from "../../store/experts/bank.js";
import type { Extent } from "../../store/sources/source.js";
import { dryRun, endlessMemory } from "./dry-run.js";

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
export const EXPERT_ENTRY_BYTES = 1536;
/** A kernel call in a recording or a program. */
export const CALL_BYTES = 512;

/** Counts lookup tables, and what is kept of drafts, apart from the arena's peak. A layer has one lot of tables at a time. */
class MeasuringOps extends Ops {
  tableRowBytes = 0;
  lastingRowBytes = 0;

  override lastingTensor(rows: number, cols: number): Tensor {
    this.lastingRowBytes += roundUp(cols * 4, 64);
    return new Tensor(new Region(), 0, rows, cols);
  }

  protected override tableRoom(rows: number, cols: number): Tensor {
    this.tableRowBytes = Math.max(this.tableRowBytes, cols * 4);
    return new Tensor(new Region(), 0, rows, cols);
  }
}

/** The memory of a pass, in any one place. Each tensor is at most one token's size times the tokens. */
export function measurePass(
  model: Pick<BuiltModel, "network" | "parts">,
  { planes, valueBytes }: Arithmetic,
): Pick<Sizes, "arenaBytes" | "inputBytes"> & { calls: number } {
  const places = new Places(endlessMemory(model, planes), MeasuringOps);
  const ops = places.at(HOST) as MeasuringOps;
  let stepBytes = 0;
  const { head } = model.network.parts;
  const leave = (stream: Tensor): Tensor => {
    stepBytes = ops.peakBytes;
    return head.leave(stream, ops);
  };
  const network = new Network({ ...model.network.parts, head: { ...head, leave } });
  const { calls } = dryRun({ ...model, network }, valueBytes, places, (): number => HOST);
  // A card gets copies of the inputs in its arena. The input block also holds a position for each sequence.
  const inputRowBytes = places.inputBlock.peakBytes + 64;
  const { peakBytes, tableRowBytes } = ops;
  const exchangeBytes = choiceLogBytes(model.parts.banks) + shortlistBytes(model.network.parts.embeddings.rows);
  return {
    arenaBytes: (chunk: number): number =>
      chunk * (stepBytes + inputRowBytes) +
      HEAD_ROWS * peakBytes +
      Math.min(chunk, MAX_TABULATED_ROWS) * tableRowBytes +
      exchangeBytes,
    inputBytes: (chunk: number): number => chunk * inputRowBytes,
    calls: calls.length,
  };
}

/** What a pass of this many rows takes beside its activations, if all but one are drafts. */
function measureDrafts(model: BuiltModel, { planes, valueBytes }: Arithmetic): (rows: number) => number {
  const { tensors } = model.parts.state;
  if (tensors.length === 0) return (): number => 0;
  const places = new Places(endlessMemory(model, planes), MeasuringOps);
  dryRun(model, valueBytes, places, (): number => HOST, 1);
  const { lastingRowBytes } = places.at(HOST) as MeasuringOps;
  // Drafts run on a copy of one tensor of the state at a time, and a layer may join that with its rows.
  const copyBytes = 2 * Math.max(...tensors.map(({ rows, cols }): number => roundUp(rows * cols * 4, 64)));
  return (rows: number): number => (rows > 1 ? copyBytes + (rows - 1) * lastingRowBytes : 0);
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
  inputBytes(chunk: number): number;
  /** A chunk whose arena holds a pass of this many rows with drafts. */
  chunkToVerify(rows: number): number;
}

export function measureNeeds(
  model: BuiltModel,
  arithmetic: Arithmetic,
  threads: number,
  heldBytes: number,
  mostDrafts = 0,
): Sizes {
  const { trunk, banks, state, maxContext, expertsPerToken } = model.parts;
  const { valueBytes } = arithmetic;
  const expertsPerLayer = banks[0]?.experts ?? 0;
  const { arenaBytes: activationBytes, inputBytes, calls } = measurePass(model, arithmetic);
  const draftBytes = mostDrafts > 0 ? measureDrafts(model, arithmetic) : (): number => 0;
  const verifyBytes = (rows: number): number => activationBytes(rows) + draftBytes(rows);
  // Drafts never share a pass with a prompt, so they borrow its room.
  const arenaBytes = (chunk: number): number =>
    Math.max(activationBytes(chunk), verifyBytes(Math.min(chunk, mostDrafts + 1)));
  const { stagingBytes } = trunk;
  const embeddings = embeddingsWorthHolding(model);
  return {
    embeddings,
    optionalBytes: embeddings?.bytes ?? 0,
    runtimeBytes:
      NODE_BYTES +
      heldBytes +
      (KEPT_PROGRAMS + 1) * calls * CALL_BYTES +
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
    inputBytes,
    chunkToVerify(rows: number): number {
      const rowBytes = activationBytes(MAX_TABULATED_ROWS + 1) - activationBytes(MAX_TABULATED_ROWS);
      return rows <= mostDrafts + 1 ? rows : rows + Math.ceil(draftBytes(rows) / rowBytes);
    },
    // Loading ends before the arena is first touched, so the two never count together.
    scratchBytes: (chunk: number): number =>
      Math.max(arenaBytes(chunk) + inputBytes(chunk), stagingBytes) + (threads + 1) * THREAD_BYTES,
  };
}
