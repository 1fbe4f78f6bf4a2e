import { type Allocator, advance, bytesAt, Region, type Span } from "../backends/memory.js";
import { cacheRowValues, type KvCache, type KvShape } from "../backends/operands.js";
import { Tensor } from "../backends/tensor.js";
import type { CacheId, LayerState, TensorId } from "../layers/layer.js";
import type { Site, Sites } from "../store/sites.js";

export interface StateSize {
  readonly context: number;
  /** Of a number in a KV cache. */
  readonly valueBytes: number;
}

export interface CacheLayout extends KvShape {
  /** As in `KvCache`. */
  readonly groupSize?: number;
  /** For a cache that keeps only this many of the latest positions. It overwrites rows, so it is part of `fixed`. */
  readonly ringRows?: number;
  /** How many of a ring's rows a token sees, its own included. */
  readonly window?: number;
}

/** The rows of a ring that the next token does not see, and that can therefore be written without loss. */
const spareRows = ({ ringRows = Infinity, window = 1 }: CacheLayout): number => ringRows - window + 1;

/** What a model remembers of a sequence: KV caches, which grow with it, and tensors, which do not. */
export class StateLayout {
  readonly caches: (CacheLayout & { readonly site?: Site })[] = [];
  readonly tensors: { readonly rows: number; readonly cols: number; readonly site?: Site }[] = [];

  constructor(private readonly sites: Sites) {}

  /** The most drafts whose keys the rings can take, and still have every key that is needed if all are rejected. */
  get mostDrafts(): number {
    return Math.min(...this.caches.map(spareRows));
  }

  addCache(shape: CacheLayout): CacheId {
    return { cache: this.caches.push({ ...shape, site: this.sites.current }) - 1 };
  }

  addTensor(rows: number, cols: number): TensorId {
    return { tensor: this.tensors.push({ rows, cols, site: this.sites.current }) - 1 };
  }
}

export const cacheRowBytes = (cache: KvCache): number => cacheRowValues(cache) * cache.valueBytes;
export const cacheBytes = (cache: KvCache): number => cache.heads * cache.capacity * cacheRowBytes(cache);

/** Up to this many KV heads in all, huge pages waste at most 64 MiB on a short context. */
const HUGE_PAGE_HEADS = 32;
const HUGE_PAGE_BYTES = 2 << 20;
const LARGEST_SMALL_PAGE_BYTES = 64 << 10;

/** One sequence's state, laid out. It takes memory only once it is allocated. */
export class SequenceState implements LayerState {
  /** The part that cannot be rolled back by forgetting positions, and so is what a snapshot copies. */
  readonly fixed: Region;
  readonly regions: Region[];
  private readonly caches: (KvCache & CacheLayout)[];
  private readonly tensors: Tensor[];

  constructor(
    layout: StateLayout,
    { context, valueBytes }: StateSize,
    private readonly newRegion = (): Region => new Region(),
  ) {
    this.fixed = newRegion();
    this.regions = [this.fixed];
    this.tensors = layout.tensors.map(
      ({ rows, cols }): Tensor => Tensor.at(this.fixed.reserve(rows * cols * 4), rows, cols),
    );
    this.caches = layout.caches.map((shape: CacheLayout): KvCache & CacheLayout => {
      const capacity = shape.ringRows ?? Math.ceil(context / (shape.groupSize ?? 1));
      const bytes = shape.heads * capacity * cacheRowValues(shape) * valueBytes;
      const address = shape.ringRows ? this.fixed.reserve(bytes) : this.reserveGrowing(bytes);
      return { ...shape, ...address, capacity, valueBytes };
    });
  }

  get bytes(): number {
    return this.regions.reduce((sum: number, region: Region): number => sum + region.bytes, 0);
  }

  cache(id: CacheId): KvCache {
    return this.caches[id.cache];
  }

  tensor(id: TensorId): Tensor {
    return this.tensors[id.tensor];
  }

  allocate(allocator: Allocator): void {
    // Each head's rows start at an address of their own, which even the first token touches.
    for (const region of this.regions)
      region.allocate(allocator, region !== this.fixed && this.heads > HUGE_PAGE_HEADS);
  }

  /** At least this much of its KV caches has no memory behind it while the sequence is no longer than `positions`. */
  untouchedBytes(positions: number): number {
    // A head's first and last rows may each lie in a page that is otherwise unused.
    const slackBytes = 2 * (this.heads > HUGE_PAGE_HEADS ? LARGEST_SMALL_PAGE_BYTES : HUGE_PAGE_BYTES);
    let bytes = 0;
    for (const cache of this.caches) {
      const unusedRows = cache.ringRows ? 0 : cache.capacity - Math.ceil(positions / (cache.groupSize ?? 1));
      bytes += cache.heads * Math.max(unusedRows * cacheRowBytes(cache) - slackBytes, 0);
    }
    return bytes;
  }

  fixedBytes(): Uint8Array {
    return bytesAt({ region: this.fixed, offset: 0 }, this.fixed.bytes);
  }

  /** Zeroes the rings' spare rows. They may hold rejected drafts, and a saved state must depend on its tokens alone. */
  clearSpareRows(position: number): void {
    for (const cache of this.caches) {
      if (!cache.ringRows) continue;
      const [bytes, rowBytes] = [bytesAt(cache, cacheBytes(cache)), cacheRowBytes(cache)];
      for (let head = 0; head < cache.heads; head++) {
        for (let row = position; row < position + spareRows(cache); row++) {
          const start = (head * cache.capacity + (row % cache.capacity)) * rowBytes;
          bytes.fill(0, start, start + rowBytes);
        }
      }
    }
  }

  /** All that is remembered of the first `positions` tokens. The order and sizes do not depend on the context. */
  buffers(positions: number): Uint8Array[] {
    const heads = this.caches.flatMap((cache: KvCache & CacheLayout): Uint8Array[] => {
      if (cache.ringRows) return [];
      const rows = Math.floor(positions / (cache.groupSize ?? 1));
      const rowBytes = cacheRowBytes(cache);
      return Array.from(
        { length: cache.heads },
        (_: unknown, head: number): Uint8Array =>
          bytesAt(advance(cache, head * cache.capacity * rowBytes), rows * rowBytes),
      );
    });
    return [this.fixedBytes(), ...heads];
  }

  free(): void {
    for (const region of this.regions) region.free();
  }

  private get heads(): number {
    return this.caches.reduce((sum: number, cache: KvCache): number => sum + cache.heads, 0);
  }

  private reserveGrowing(bytes: number): Span {
    const last = this.regions[this.regions.length - 1];
    if (last === this.fixed || last.bytes + bytes > 2 ** 30) this.regions.push(this.newRegion());
    return this.regions[this.regions.length - 1].reserve(bytes);
  }
}
