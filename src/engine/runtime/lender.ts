import type { Region } from "../../backends/memory.js";
import { TierwiseError } from "../../errors.js";
import { SequenceState } from "../../pass/state.js";
import type { RamTier } from "../../store/experts/ram.js";
import type { Blueprint } from "../planning/blueprint.js";

/** Touching a byte of scratch memory may take a whole huge page. */
const SCRATCH_SLACK_BYTES = 4 << 20;
/** A prompt's scratch memory is given back after this many smaller passes, since one prompt's chunks come in a row. */
const IDLE_PASSES = 8;

interface Reaching {
  readonly state: SequenceState;
}

/**
 * The plan reserves memory for a full context and a whole chunk, and the system provides only the pages that are touched.
 * This lends the untouched rest to the expert cache, and takes it back before it is needed.
 */
export class Lender {
  /** Only for its layout. */
  private readonly state: SequenceState;
  /** The furthest position that each sequence has had. */
  private readonly reach = new Map<Reaching, number>();
  /** The most rows that scratch memory has held since it was last given back, and the most of the latest passes. */
  private touchedRows = 1;
  private recentRows: number[] = [];
  private hasStopped = false;
  private otherIdleBytes = 0;

  constructor(
    private readonly blueprint: Blueprint,
    private readonly arena: Region,
    private readonly ram: RamTier,
  ) {
    const { model, memory, arithmetic } = blueprint;
    this.state = new SequenceState(model.parts.state, { context: memory.context, valueBytes: arithmetic.valueBytes });
  }

  /** Must come before a sequence's state is written up to this position. */
  extend(sequence: Reaching, position: number): void {
    this.reach.set(sequence, Math.max(this.reach.get(sequence) ?? 0, position));
    this.balance();
  }

  /** Must come before each pass. */
  beginPass(rows: number): void {
    this.recentRows = [rows, ...this.recentRows.slice(0, IDLE_PASSES - 1)];
    const wantedRows = Math.max(...this.recentRows);
    const { needs } = this.blueprint;
    if (needs.arenaBytes(this.touchedRows) - needs.arenaBytes(wantedRows) > SCRATCH_SLACK_BYTES) {
      this.arena.discard();
      this.touchedRows = rows;
    }
    this.touchedRows = Math.max(this.touchedRows, rows);
    this.balance();
  }

  /** Planned memory of another kind that is now unused, such as a vision tower's. */
  setOtherIdle(bytes: number): void {
    this.otherIdleBytes = bytes;
    this.balance();
  }

  /** For when the system is short of memory. The loan ends with the next pass. */
  stop(): void {
    this.hasStopped = true;
  }

  balance(): void {
    try {
      this.ram.borrow(this.hasStopped ? 0 : this.idleBytes());
    } catch (error) {
      // A system that counts untouched memory too may refuse the loan, and the plan works without it.
      if (!(error instanceof TierwiseError)) throw error;
      this.stop();
    }
  }

  private idleBytes(): number {
    const { memory, needs } = this.blueprint;
    // A sequence that was freed has no memory.
    for (const sequence of this.reach.keys()) if (!sequence.state.fixed.allocator) this.reach.delete(sequence);
    let bytes = Math.max(this.arena.bytes - needs.arenaBytes(this.touchedRows) - SCRATCH_SLACK_BYTES, 0);
    bytes += Math.max(memory.sequences - this.reach.size, 0) * this.state.untouchedBytes(0);
    for (const position of this.reach.values()) bytes += this.state.untouchedBytes(position);
    return bytes + this.otherIdleBytes;
  }
}
