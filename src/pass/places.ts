import type { DeviceKernels } from "../backends/gpu/device.js";
import type { CardLink } from "../backends/gpu/link.js";
import type { Region } from "../backends/memory.js";
import type { Planes } from "../backends/operands.js";
import { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import { HOST } from "../policy/placement/layout.js";
import type { ExpertDirectory } from "../store/experts/directory.js";
import type { VramTier } from "../store/experts/vram.js";
import { ChoiceLog } from "./choice-log.js";
import type { PassContext } from "./recording.js";
import { Recording } from "./recording.js";

/** Where experts may be computed, beside the CPU. */
export type ExpertHomes = Pick<VramTier, "homesOf" | "holdsAll">;

/** The memory that a pass is recorded for. */
export interface PassMemory {
  readonly planes: Planes;
  /** Scratch memory: the host's, and then each card's. */
  readonly arenas: readonly Region[];
  readonly inputBlock: Region;
  readonly directory: ExpertDirectory;
  readonly homes?: ExpertHomes;
  /** By card. */
  readonly maxRegionBytes?: readonly number[];
  /** Whether each layer guesses the next one's experts, so that they can be read early. */
  readonly readsAhead?: boolean;
}

/**
 * A place is the host or a card. This records work for each place of one pass, and the copies between them. Cards reach
 * each other only through RAM.
 */
export class Places {
  readonly recording = new Recording();
  /** Hands out the tensors of the input block. */
  readonly inputBlock: Ops;
  readonly choiceLog: ChoiceLog;
  private readonly ops: readonly Ops[];
  /** Cards with a download that nothing has waited for. */
  private readonly unawaited = new Set<number>();

  /** Sizing passes its own kind of `Ops`. */
  constructor(
    readonly memory: PassMemory,
    OpsClass: typeof Ops<DeviceKernels> = Ops,
  ) {
    const { recording } = this;
    const { arenas, inputBlock, planes } = memory;
    this.inputBlock = new Ops(recording.kernels, inputBlock, planes);
    this.ops = arenas.map(
      (arena: Region, i: number): Ops =>
        new OpsClass(i === 0 ? recording.kernels : recording.kernelsOn(i - 1), arena, planes),
    );
    this.choiceLog = new ChoiceLog(recording, memory.directory, (place: number): Ops => this.at(place));
  }

  at(place: number): Ops {
    return this.ops[place - HOST];
  }

  mark(): number[] {
    return this.ops.map((ops: Ops): number => ops.mark());
  }

  rewind(marks: readonly number[]): void {
    for (const [i, ops] of this.ops.entries()) ops.rewind(marks[i]);
  }

  /** Sets the cards to work on what they have been given. */
  flush(): void {
    if (this.ops.length > 1) this.recording.act(({ cards }: PassContext): void => flushAll(cards));
  }

  send(onHost: Tensor, card: number, out: Tensor = this.at(card).tensor(onHost.rows, onHost.cols)): Tensor {
    this.recording.act(({ cards }: PassContext): void => cards[card].send(onHost, out));
    return out;
  }

  /** Ends a pass. The host has then heard of every choice, and the cards are at work. */
  finish(): void {
    for (const card of new Set([...this.choiceLog.cards, ...this.unawaited])) this.fetch(card, [], []);
    this.flush();
  }

  /** Copies tensors from a card, with one wait for all, and for the choices that it has made since the last. */
  fetch(card: number, tensors: readonly Tensor[], onHost: readonly Tensor[]): void {
    this.unawaited.delete(card);
    const logged = this.choiceLog.take(card);
    this.recording.act(({ cards }: PassContext): Promise<void> => {
      for (let i = 0; i < tensors.length; i++) cards[card].startFetch(tensors[i], onHost[i]);
      if (logged) cards[card].startFetch(logged.onCard, logged.onHost);
      return cards[card].wait();
    });
    logged?.recordReading();
  }

  /** The same tensors in the host's memory. */
  toHost(from: number, ...tensors: Tensor[]): Tensor[] {
    if (from === HOST) return tensors;
    const onHost = tensors.map(({ rows, cols }: Tensor): Tensor => this.at(HOST).tensor(rows, cols));
    this.fetch(from, tensors, onHost);
    return onHost;
  }

  /** A copy on the host that is filled by the end of the pass, so that it can share a later wait. */
  toHostLater(from: number, x: Tensor): Tensor {
    if (from === HOST) return x;
    const onHost = this.at(HOST).tensor(x.rows, x.cols);
    this.recording.act(({ cards }: PassContext): void => cards[from].startFetch(x, onHost));
    this.unawaited.add(from);
    return onHost;
  }

  move(x: Tensor, from: number, to: number): Tensor {
    if (from === to) return x;
    const [onHost] = this.toHost(from, x);
    return to === HOST ? onHost : this.send(onHost, to);
  }
}

export function flushAll(cards: readonly CardLink[]): void {
  for (const { device } of cards) device.flush();
}
