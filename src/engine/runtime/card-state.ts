import type { CardLink } from "../../backends/gpu/link.js";
import { type Allocator, advance, bytesAt, Region, type Span } from "../../backends/memory.js";
import type { KvCache } from "../../backends/operands.js";
import { PlacedState } from "../../pass/placed-state.js";
import { cacheBytes, cacheRowBytes, type SequenceState, type StateLayout } from "../../pass/state.js";
import { HOST } from "../../policy/placement/layout.js";
import { placeOf } from "../../store/sites.js";

/** Drivers stage a copy in RAM, so a long KV cache crosses in rounds of this size. */
const ROUND_BYTES = 16 << 20;

/** Bytes that the host and a card both have a place for. */
interface Twin {
  readonly link: CardLink;
  readonly onHost: Span;
  readonly onCard: Span;
  readonly bytes: number;
}

/**
 * A sequence's state while cards are in use. The host owns it, and has all of it as of `homePosition`. The cards' copy is
 * current or ahead, and can always be made again from the host's and the tokens that were fed since.
 */
export class CardState extends PlacedState {
  private readonly fixedTwins: Twin[] = [];
  private readonly growing: { readonly twin: Twin; readonly cache: KvCache; readonly groupSize: number }[] = [];
  /** The fixed part at `homePosition`, since layers on the host change the original. */
  private readonly backup: Region;
  private isBackedUp = false;
  private isAllocated = false;
  private homePosition = 0;
  private tokens: number[] = [];
  /** How far the cards' KV caches are good, and whether their fixed part is. */
  private cardPosition = 0;
  private hasFixed = true;

  constructor(
    private readonly host: SequenceState,
    layout: StateLayout,
    private readonly links: readonly CardLink[],
    private readonly cpu: Allocator,
  ) {
    super(
      host,
      layout,
      links.map(({ device }: CardLink): number => device.maxRegionBytes),
    );
    this.backup = new Region(host.fixed.bytes);
    for (const [tensor, { rows, cols, site }] of layout.tensors.entries()) {
      if (placeOf(site) === HOST) continue;
      const [onHost, onCard] = [host.tensor({ tensor }), this.tensor({ tensor })];
      this.fixedTwins.push({ link: links[placeOf(site)], onHost, onCard, bytes: rows * cols * 4 });
    }
    for (const [index, { ringRows, groupSize = 1, site }] of layout.caches.entries()) {
      if (placeOf(site) === HOST) continue;
      const [cache, onCard] = [host.cache({ cache: index }), this.cache({ cache: index })];
      const twin = { link: links[placeOf(site)], onHost: cache, onCard, bytes: cacheBytes(cache) };
      if (ringRows) this.fixedTwins.push(twin);
      else this.growing.push({ twin, cache, groupSize });
    }
  }

  /** How many tokens the host's copy is behind. */
  get lead(): number {
    return this.tokens.length;
  }

  /** Brings the cards up to date. */
  async beforePass(): Promise<void> {
    if (!this.isAllocated) {
      this.backup.allocate(this.cpu);
      for (const { region, card } of this.onCards) region.allocate(this.links[card].device);
      this.isAllocated = true;
    }
    if (!this.isBackedUp) this.backupBytes().set(this.host.fixedBytes());
    this.isBackedUp = true;
    if (this.hasFixed && this.cardPosition >= this.homePosition) return;
    const twins = [
      ...(this.hasFixed ? [] : this.fixedTwins),
      ...this.rowsBetween(this.cardPosition, this.homePosition),
    ];
    await copy(twins, ({ link, onHost, onCard, bytes }) => link.upload(bytesAt(onHost, bytes), onCard));
    this.hasFixed = true;
    this.cardPosition = Math.max(this.cardPosition, this.homePosition);
  }

  afterPass(tokens: ArrayLike<number>): void {
    for (let i = 0; i < tokens.length; i++) this.tokens.push(tokens[i]);
    this.cardPosition = this.homePosition + this.tokens.length;
  }

  /** Brings the host up to date. */
  async pull(): Promise<void> {
    if (this.lead === 0) return;
    const twins = [...this.fixedTwins, ...this.rowsBetween(this.homePosition, this.cardPosition)];
    const busy = await copy(twins, ({ link, onHost, onCard, bytes }) => link.download(onCard, bytesAt(onHost, bytes)));
    for (const link of busy) await link.wait();
    this.homePosition = this.cardPosition;
    this.tokens = [];
    this.isBackedUp = false;
  }

  /** After a sequence with no fixed part was cut short. */
  truncated(position: number): void {
    this.homePosition = Math.min(this.homePosition, position);
    this.tokens.length = position - this.homePosition;
    this.cardPosition = Math.min(this.cardPosition, position);
  }

  /** After the host's state became that of `position`, with its KV caches unchanged before `keptPosition`. */
  replaced(position: number, keptPosition: number): void {
    this.homePosition = position;
    this.tokens = [];
    this.cardPosition = Math.min(this.cardPosition, keptPosition);
    this.hasFixed = this.isBackedUp = false;
  }

  /** Puts the host's state back to where it was whole, and gives the tokens that must be fed again from there. */
  abandon(): { position: number; tokens: number[] } {
    if (this.isBackedUp) this.host.fixedBytes().set(this.backupBytes());
    this.free();
    return { position: this.homePosition, tokens: this.tokens };
  }

  free(): void {
    this.backup.free();
    for (const { region } of this.onCards) region.free();
  }

  private backupBytes(): Uint8Array {
    return bytesAt({ region: this.backup, offset: 0 }, this.backup.bytes);
  }

  private rowsBetween(from: number, to: number): Twin[] {
    return this.growing.flatMap(({ twin, cache, groupSize }): Twin[] => {
      const [first, end] = [Math.floor(from / groupSize), Math.floor(to / groupSize)];
      const rowBytes = cacheRowBytes(cache);
      const heads = Array.from({ length: end > first ? cache.heads : 0 }, (_: unknown, head: number): number => head);
      return heads.map((head) => partOf(twin, (head * cache.capacity + first) * rowBytes, (end - first) * rowBytes));
    });
  }
}

const partOf = ({ link, onHost, onCard }: Twin, offset: number, bytes: number): Twin => ({
  link,
  onHost: advance(onHost, offset),
  onCard: advance(onCard, offset),
  bytes,
});

/** Gives the links that still have some of it queued. */
async function copy(twins: readonly Twin[], issue: (part: Twin) => void): Promise<CardLink[]> {
  const queued = new Map<CardLink, number>();
  for (const twin of twins) {
    for (let done = 0; done < twin.bytes; done += ROUND_BYTES) {
      const part = partOf(twin, done, Math.min(ROUND_BYTES, twin.bytes - done));
      issue(part);
      queued.set(twin.link, (queued.get(twin.link) ?? 0) + part.bytes);
      if ((queued.get(twin.link) as number) < ROUND_BYTES) continue;
      queued.delete(twin.link);
      await twin.link.wait();
    }
  }
  return [...queued.keys()];
}
