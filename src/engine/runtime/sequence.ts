import { type Allocator, bytesAt, Region } from "../../backends/memory.js";
import type { PictureSpan } from "../../formats/pictures/views.js";
import type { SequenceState } from "../../pass/state.js";
import type { CardState } from "./card-state.js";
import type { Sequence, Snapshot } from "./types.js";

export interface SequenceOwner {
  /** Frees the memory for state that is about to be written up to this position. */
  extend(sequence: LiveSequence, position: number): void;
  /** Runs work on the cards. If one fails, every sequence is brought to where it was, on the CPU. */
  guard(work: () => Promise<void>): Promise<unknown>;
  release(sequence: LiveSequence): void;
}

/** A sequence's state in memory, and how far it has come. */
export class LiveSequence implements Sequence {
  position = 0;
  /** How often its state was replaced with one from elsewhere. */
  loads = 0;
  readonly canTruncate: boolean;
  /** Set while cards are in use. */
  onCards?: CardState;
  /** Those of its latest pass on cards, for feeding it again after their failure. */
  pictures?: readonly PictureSpan[];
  private readonly snapshots = new Set<Region>();

  constructor(
    readonly state: SequenceState,
    private readonly context: number,
    private readonly allocator: Allocator,
    private readonly owner: SequenceOwner,
  ) {
    this.canTruncate = state.fixed.bytes === 0;
    state.allocate(allocator);
  }

  truncate(position: number): void {
    if (position === this.position) return;
    if (!(position >= 0 && position < this.position && (this.canTruncate || position === 0))) {
      throw new RangeError(`A sequence at ${this.position} cannot go back to ${position}.`);
    }
    this.state.fixedBytes().fill(0);
    this.position = position;
    if (this.canTruncate) this.onCards?.truncated(position);
    else this.onCards?.replaced(0, 0);
  }

  advance(tokens: ArrayLike<number>): void {
    this.position += tokens.length;
    this.onCards?.afterPass(tokens);
  }

  /** Goes back to where the host's state was whole, and gives the tokens from there to where it was. */
  leaveCards(): number[] {
    const { position, tokens } = this.onCards?.abandon() ?? { position: this.position, tokens: [] };
    this.position = position;
    this.onCards = undefined;
    return tokens;
  }

  /** After a pass that ended half-way, when some layers have seen its tokens and others have not. */
  discardPass(): void {
    if (this.canTruncate) return;
    this.state.fixedBytes().fill(0);
    this.position = 0;
    this.onCards?.replaced(0, 0);
  }

  async settle(): Promise<void> {
    const { onCards } = this;
    if (onCards?.lead) await this.owner.guard((): Promise<void> => onCards.pull());
  }

  buffers(position: number): Uint8Array[] {
    this.prepareToBeRead();
    return this.state.buffers(position);
  }

  snapshot(): Snapshot {
    this.prepareToBeRead();
    const current = this.state.fixedBytes();
    const region = new Region(current.length).allocate(this.allocator);
    const buffers = (): Uint8Array[] => [bytesAt({ region, offset: 0 }, region.bytes)];
    buffers()[0].set(current);
    this.snapshots.add(region);
    const free = (): void => {
      region.free();
      this.snapshots.delete(region);
    };
    return { position: this.position, buffers, free };
  }

  restore(snapshot: Snapshot): void {
    this.state.fixedBytes().set(snapshot.buffers()[0]);
    this.position = snapshot.position;
    this.onCards?.replaced(this.position, this.position);
  }

  buffersAt(position: number): Uint8Array[] {
    if (!(Number.isInteger(position) && position >= 0 && position <= this.context)) {
      throw new RangeError(`Position ${position} is outside a context of ${this.context}.`);
    }
    this.owner.extend(this, position);
    this.position = position;
    this.loads++;
    this.onCards?.replaced(position, 0);
    return this.state.buffers(position);
  }

  free(): void {
    for (const region of this.snapshots) region.free();
    this.state.free();
    this.onCards?.free();
    this.owner.release(this);
  }

  private prepareToBeRead(): void {
    if (this.onCards?.lead) throw new Error("A card holds part of this sequence, so it must be settled first.");
    this.state.clearSpareRows(this.position);
  }
}
